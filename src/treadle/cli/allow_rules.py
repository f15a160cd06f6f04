"""Rules that let commands with a given start run unasked. Those that are kept lie outside any project."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from treadle import Tool, UsageError, toolbox
from treadle.code import ToolOfTools
from treadle.folders import data_folder
from treadle.secrets import mask

Words = tuple[str, ...]

# Not even in quotes: some commands, such as `test -v`, evaluate their arguments.
_MORE_THAN_A_COMMAND = r"[;&|<>`$]|[^\S ]"
_WORDS = r"""(?:[\w@%+=:,./^*?\[\]~ -]|'[^']*'|"[^"\\]*")+"""
# These run whatever follows them, so their name alone would cover everything.
_RUNNERS = r"(?:python|node|ruby|perl|php|lua)[\d.]*|(?:ba|da|z)?sh|sudo|env|xargs|time|nice|nohup|npx|uvx"


class Rule(NamedTuple):
    directory: str
    words: Words

    def __str__(self) -> str:
        return shlex.join(self.words)

    def keep(self) -> None:
        if mask(str(self), labelled=True) != str(self):
            raise UsageError("That holds a secret, so it cannot be kept.")
        self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file.write_text(json.dumps(self._asdict()), encoding="utf-8")

    def remove(self) -> None:
        self._file.unlink(missing_ok=True)

    @property
    def _file(self) -> Path:
        """One for each, so that two terminals cannot undo each other's changes."""
        return _folder() / f"{hashlib.sha256(json.dumps(self).encode()).hexdigest()[:24]}.json"


def kept(everywhere: bool = False) -> list[Rule]:
    """Read afresh each time, so that a rule which is removed stops at once in every terminal."""
    rules = []
    for file in _folder().glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # A damaged rule allows nothing.
            saved = json.loads(file.read_bytes())
            if (rule := Rule(saved["directory"], tuple(saved["words"])))._file == file:
                rules.append(rule)
    return sorted(rule for rule in rules if everywhere or rule.directory == os.getcwd())


def listed() -> list[tuple[str, Callable[[], object]]]:
    """This directory's rules in words, each with what removes it."""
    return [(f"{rule} … (in this directory)", rule.remove) for rule in kept()]


def words_of(command: str) -> Words:
    """None, unless it is one plain command, which a shell would split just so."""
    command = command.strip(" \n")
    if re.search(_MORE_THAN_A_COMMAND, command) or not (
        command.isprintable() and re.fullmatch(_WORDS, command)
    ):
        return ()
    return tuple(shlex.split(command))


def covers(prefixes: Iterable[Words], words: Words) -> bool:
    return any(prefix and words[: len(prefix)] == prefix for prefix in prefixes)


def suggested(words: Words) -> Words:
    """The program and its subcommands, as in `git status`, `npm run test` and `python -m pytest`."""
    end = 1
    while end < len(words):
        last = words[end - 1]
        runs_next = last.startswith("-") or "=" in last or re.fullmatch(_RUNNERS, os.path.basename(last))
        if not runs_next and not (end < 3 and re.fullmatch(r"[a-z][a-z\d:-]*", words[end])):
            break
        end += 1
    return words[:end]


def is_shell(tool: object) -> bool:
    """Not the sandbox's: a confined command can plant what `pytest` would then run outside."""
    return isinstance(tool, Tool) and tool.unwrapped == (toolbox.run_shell.function, {})


def obeying_rules(tools: Iterable[Any]) -> list[Any]:
    """For a run with nobody to ask."""

    def asks(command: str) -> bool:
        return not covers((rule.words for rule in kept()), words_of(command))

    def obeying(tool: Any) -> Any:
        if isinstance(tool, ToolOfTools):
            return tool.with_tools(map(obeying, tool.sources.given))
        is_covered = getattr(tool, "name", "") == "run_shell" and is_shell(tool)
        return tool.replace(approval=asks) if is_covered else tool

    return list(map(obeying, tools))


def _folder() -> Path:
    return data_folder() / "allowed"
