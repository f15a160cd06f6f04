"""The agents, judge and functions that the options of `treadle eval` name."""

from __future__ import annotations

import hashlib
import inspect
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import click

from treadle import Agent, UsageError
from treadle.cli.config import Settings, layered, read_config
from treadle.cli.options import LIMITS, build_agent, load_agent, model_from
from treadle.cli.python_files import load_file

_NOT_GIVEN: Sequence[str | None] = [None]
_ADDRESS = ("base_url", "key_from", "key_command")


class Variant(NamedTuple):
    name: str
    agent: Agent[Any]
    file: Path | None
    version: str  # a digest of that
    options: Settings


def variants(
    targets: Sequence[str], models: Sequence[str], systems: Sequence[str], options: Settings
) -> list[Variant]:
    """One for each agent with each model and each prompt."""
    models, systems = list(dict.fromkeys(models)), list(dict.fromkeys(systems))
    shipped = {target: load_agent(target) for target in dict.fromkeys(targets)}
    found = []
    for target, model, system in product([*shipped] or [""], models or _NOT_GIVEN, systems or _NOT_GIVEN):
        own: Settings = options | {"model": model, "system": system}
        agent = _changed(shipped[target], own) if target else build_agent(**own)
        parts = [target, model if target else agent.models[0].name]
        if system is not None and len(systems) > 1:
            parts.append(f"prompt {systems.index(system) + 1}")
        file = Path(_split(target)[0]).expanduser().absolute() if target else None
        version = hashlib.sha256(file.read_bytes()).hexdigest()[:16] if file else ""
        found.append(Variant(", ".join(filter(None, parts)), agent, file, version, own))
    return found


def _split(target: str) -> tuple[str, str]:
    path, _, name = (target, "", "") if target.endswith(".py") else target.rpartition(":")
    return path or target, name


def _changed(agent: Agent[Any], options: Settings) -> Agent[Any]:
    for name in ("tools", "mcp", "code", "sandbox"):
        if options[name] not in (None, ()):
            raise click.UsageError(f"--{name} cannot go with --agent. Set it in the file.")
    changes = {limit: options[limit] for limit in LIMITS if options[limit]}
    if options["model"]:
        changes |= model_from(layered(read_config(), options))
    if options["system"] is not None:
        changes["instructions"] = options["system"]
    if options["option"]:
        changes["settings"] = {**agent.settings, **layered({}, options)["options"]}
    if options["yes"] and not agent.approve:
        changes["approve"] = True
    return agent.replace(**changes)


def judge_from(name: str, models: Sequence[str], options: Settings) -> Agent[Any]:
    """An address and key go with it only if they are not for another vendor's model."""
    if _split(name)[0].endswith(".py"):
        return load_agent(name)
    address = {key: options[key] for key in _ADDRESS}
    return Agent(
        **model_from(
            layered(layered(read_config(), address | {"model": [*models, name][0]}), {"model": name})
        )
    )


def functions(target: str) -> list[Callable[..., Any]]:
    """The one that `file.py:name` stands for, or all the public functions that the file defines."""
    path, name = _split(target)
    module = load_file(path)
    if name:
        found = [getattr(module, name)] if callable(getattr(module, name, None)) else []
    else:
        found = [
            value
            for key, value in vars(module).items()
            if not key.startswith("_") and inspect.isfunction(value) and value.__module__ == module.__name__
        ]
    if not found:
        raise UsageError(f"{path} has no {f'function called {name}' if name else 'public function'}.")
    return found
