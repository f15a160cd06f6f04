"""What came of a case, and the file in which that is kept so that an evaluation can resume."""

from __future__ import annotations

import functools
import hashlib
import inspect
import json
import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from treadle import Agent, Tool, UsageError
from treadle.evaluation.cases import Case
from treadle.jsonl import Record, read_records

_LINE_START = b'{"fingerprint": "'


@dataclass(frozen=True)
class Outcome:
    model: str
    case: str  # its id
    kind: str
    passed: bool
    problems: list[str]
    answer: str
    calls: list[str]
    seconds: float
    input_tokens: int
    output_tokens: int
    cost: float | None
    unanswered: bool  # the provider failed, so this says nothing about the model, and is not kept
    resumed: bool = field(default=False, compare=False)  # it comes from an earlier, kept run


class OutcomeFile:
    """One outcome a line, each under the fingerprint of all that it depended on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._outcomes: dict[str, Outcome] = {}
        self._superseded: set[str] = set()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+b") as file:
                file.seek(0)
                whole, newline, rest = file.read().rpartition(b"\n")
                if rest and _LINE_START.startswith(rest[: len(_LINE_START)]):
                    file.truncate(len(whole + newline))  # Cut short by a crash.
            for record in self._records():
                key = record.value.pop("fingerprint")
                self._outcomes[key] = replace(Outcome(**record.value), resumed=True)
        except OSError as error:
            raise UsageError(f"Cannot keep outcomes in {path}: {error.strerror}.") from None
        except (UsageError, ValueError, LookupError, TypeError, AttributeError):
            raise UsageError(f"{path} holds something other than outcomes. Name another file.") from None

    def get(self, key: str) -> Outcome | None:
        return self._outcomes.get(key)

    def supersede(self, keys: Iterable[str]) -> None:
        """Set these outcomes aside. They leave the file only once there is a new one to keep."""
        self._superseded = {key for key in keys if self._outcomes.pop(key, None)}

    def add(self, key: str, outcome: Outcome) -> None:
        if self._superseded:
            self._drop_superseded()
        fields = {"fingerprint": key} | asdict(outcome)
        del fields["resumed"]
        with self._path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(fields) + "\n")

    def _records(self) -> list[Record]:
        """Lines are added to this file, so it may hold nothing else, though the reader would allow it."""
        with self._path.open(encoding="utf-8") as file:
            lines = [line for line in file if line.strip()]
        records = list(read_records(lines, str(self._path)))
        if len(records) != len(lines) or any(record.in_array for record in records):
            raise ValueError("not one record to a line")
        return records

    def _drop_superseded(self) -> None:
        path = self._path.resolve()
        kept = [record for record in self._records() if record.value["fingerprint"] not in self._superseded]
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
            draft.writelines(json.dumps(record.value) + "\n" for record in kept)
        shutil.copymode(path, draft.name)
        Path(draft.name).replace(path)
        self._superseded.clear()


def fingerprint(agent: Agent[Any], case: Case) -> str:
    """Changes with the case, the model, the agent's options, and its tools' definitions and source files."""
    instructions = _source(agent.instructions) if callable(agent.instructions) else agent.instructions
    facts = [
        case.model_dump(),
        [getattr(model, "identity", model.name) for model in agent.models],
        [instructions, agent.output_schema, dict(agent.settings), agent.limits, agent.approve is None],
        [_tool_facts(tool) for tool in agent.list_tools()],
    ]
    return hashlib.sha256(json.dumps(facts, default=repr).encode()).hexdigest()[:32]


def _tool_facts(tool: Tool[..., Any]) -> list[Any]:
    code = _source(tool.function)[1]
    return [tool.name, tool.description, tool.parameters, tool.read_only, bool(tool.approval), code]


def _source(function: Any) -> tuple[str, str | None]:
    """Its name, and a digest of the file that it is in."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        function = function.func
    source = Path(getattr(inspect.getmodule(function), "__file__", None) or "")
    digest = _digest(source, source.stat().st_mtime_ns) if source.is_file() else None
    return getattr(function, "__qualname__", ""), digest


@functools.lru_cache(maxsize=256)
def _digest(source: Path, modified: int) -> str:
    return hashlib.sha256(source.read_bytes()).hexdigest()
