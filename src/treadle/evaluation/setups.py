"""What produced an outcome: a record for people to read, and a digest that changes with any of it."""

from __future__ import annotations

import functools
import hashlib
import inspect
import json
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from treadle import Agent, Model, Tool, redact
from treadle.evaluation.cases import Case

# Without a value these are left out of a digest, so that outcomes from before they existed still match.
_LATER_FIELDS = ("output", "context", "rubric", "reference", "metadata")


@dataclass(frozen=True)
class Conditions:
    """What is the same for every case, beside the agent."""

    name: str
    version: str
    scorers: Sequence[Callable[..., Any]]
    judge: Agent[Any] | None
    context: Callable[[Case], object] | None
    cautious: bool
    other_tools: Collection[str]


def describe(agent: Agent[Any], members: Sequence[Any], conditions: Conditions) -> dict[str, Any]:
    """Its `id` is the same for two outcomes only if all but their cases is."""
    judge, instructions = conditions.judge, agent.instructions
    models = [model for member in members for model in member.models]
    addresses = [model.address for model in models if isinstance(model, Model) and model.address]
    record = {
        "id": digest(facts(agent, members, conditions)),
        "treadle": _version(),
        "version": conditions.version,
        "models": [model.name for model in models],
        "addresses": list(dict.fromkeys(addresses)),
        "instructions": f"{name_of(instructions)}()" if callable(instructions) else instructions,
        "tools": [tool.name for member in members for tool in member.tools],
        "output": agent.output and getattr(agent.output, "__name__", str(agent.output)),
        "settings": dict(agent.settings),
        "limits": {name: limit for name, limit in agent.limits._asdict().items() if limit},
        "approvals": ("given" if agent.approve is True else "asked of the agent")
        if agent.approve and not conditions.cautious
        else "denied",
        "scorers": [name_of(scorer) for scorer in conditions.scorers],
        "judge": judge and judge.models[0].name,
    }
    return {key: fit_to_keep(value) for key, value in record.items() if value}


def facts(agent: Agent[Any], members: Sequence[Any], conditions: Conditions) -> list[Any]:
    first, *others = members
    further = {
        "name": conditions.name != agent.models[0].name and conditions.name,
        "version": conditions.version,
        "code": _code_facts(first),
        "agents": [[*_agent_facts(member), _code_facts(member)] for member in others],
        "scorers": [_source(scorer) for scorer in conditions.scorers],
        "judge": conditions.judge and [_agent_facts(member) for member in conditions.judge.members()],
        "context": conditions.context and _source(conditions.context),
        "cautious": conditions.cautious,
    }
    return [*_agent_facts(first), *([name, value] for name, value in further.items() if value)]


def case_facts(case: Case) -> dict[str, Any]:
    unused = {name for name in _LATER_FIELDS if getattr(case, name) is Case.model_fields[name].default}
    return case.model_dump(exclude=unused if case.rubric else unused | {"rubric"})


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:32]


def fit_to_keep(value: Any) -> Any:
    """As JSON, with no secrets."""
    match value:
        case str():
            return redact(value)
        case dict():
            return {redact(str(key)): fit_to_keep(item) for key, item in value.items()}
        case list() | tuple():
            return [fit_to_keep(item) for item in value]
        case None | int() | float():
            return value
    return fit_to_keep(as_json(value))


def as_json(value: Any) -> Any:
    return to_jsonable_python(value, fallback=repr, bytes_mode="base64")


def name_of(function: Any) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    return str(getattr(function, "__name__", type(function).__name__))


def _agent_facts(member: Any) -> list[Any]:
    instructions = _source(member.instructions) if callable(member.instructions) else member.instructions
    return [
        [getattr(model, "identity", model.name) for model in member.models],
        [instructions, member.output_schema, dict(member.settings), member.limits, member.approve is None],
        [_tool_facts(tool) for tool in member.tools],
    ]


def _code_facts(member: Any) -> list[Any]:
    functions = [*member.hooks, *(step.function for step in member.steps), member.approve]
    return [_source(function) for function in functions if callable(function)]


def _tool_facts(tool: Tool[..., Any]) -> list[Any]:
    code = _source(tool.function)[1:]
    return [tool.name, tool.description, tool.parameters, tool.read_only, bool(tool.approval), *code]


def _source(function: Any) -> list[Any]:
    """Its name, a digest of the file that it is in, and the plain values that it was made with."""
    function, held = inspect.unwrap(function), []
    if isinstance(function, functools.partial):
        function, held = function.func, [*function.args, *function.keywords.values()]
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # It is empty.
            held.append(cell.cell_contents)
    # Two files that were loaded by path may have the same module name.
    names = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    source = Path(names.get("__file__") or "")
    code = _file_digest(source, source.stat().st_mtime_ns) if source.is_file() else None
    plain = [value for value in held if isinstance(value, str | int | float)]
    return [getattr(function, "__qualname__", ""), code, *plain]


@functools.lru_cache(maxsize=256)
def _file_digest(source: Path, modified: int) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()


@functools.cache
def _version() -> str:
    return metadata.version("treadle")
