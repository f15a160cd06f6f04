"""What came of a case, and the file in which that is kept so that an evaluation can resume."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from treadle import UsageError
from treadle.jsonl import read_records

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
    unanswered: bool  # the provider failed
    resumed: bool = field(default=False, compare=False)  # it comes from an earlier, kept run
    error: str = ""  # why it has no verdict. It then says nothing about the agent, and is not kept.
    transient: bool = False  # It has no verdict, but may get one if it is just run again.
    denied: int = 0  # calls that the case expects or allows, and that were not run for want of approval
    unjudged: bool = False  # The case has a reference, and there was no judge.
    name: str = ""  # of the agent, in tables; by default its model's
    repeat: int = 1
    output: Any = None  # a typed answer, as JSON
    scores: dict[str, float] = field(default_factory=dict)  # from 0 to 1, by scorer
    judge_tokens: int = 0
    judge_cost: float | None = 0.0
    started: str = ""  # in ISO 8601
    case_digest: str = ""
    setup: dict[str, Any] = field(default_factory=dict, repr=False)  # what produced it
    transcript: list[dict[str, Any]] = field(default_factory=list, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or self.model)


def read_outcomes(path: str | os.PathLike[str]) -> list[Outcome]:
    """Those that `--out` or `keep=` wrote to this file."""
    try:
        return list(_read(Path(path)).values())
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _read(path: Path) -> dict[str, Outcome]:
    try:
        with path.open(encoding="utf-8") as file:
            lines = [line for line in file if line.strip()]
        if lines and _is_cut_short(lines[-1].encode()):
            lines.pop()
        records = list(read_records(lines, str(path)))
        # Lines are added to this file, so it may hold nothing else, though the reader would allow it.
        if len(records) != len(lines) or any(record.in_array for record in records):
            raise ValueError("not one record to a line")
        keys = [record.value.pop("fingerprint") for record in records]
        return {key: Outcome(**record.value, resumed=True) for key, record in zip(keys, records, strict=True)}
    except (UsageError, ValueError, LookupError, TypeError, AttributeError):
        raise UsageError(f"{path} holds something other than outcomes. Name another file.") from None


def _is_cut_short(last_line: bytes) -> bool:
    return not last_line.endswith(b"\n") and _LINE_START.startswith(last_line[: len(_LINE_START)])


def _line(key: str, outcome: Outcome) -> str:
    fields = {"fingerprint": key} | vars(outcome)
    del fields["resumed"]
    return json.dumps(fields) + "\n"


class OutcomeFile:
    """One outcome a line, each under the fingerprint of all that it depended on. Threads may share it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._superseded: set[str] = set()
        self._turn = threading.Lock()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a+b") as file:
                self._outcomes = _read(path)
                file.seek(0)
                whole, newline, rest = file.read().rpartition(b"\n")
                if rest and _is_cut_short(rest):  # By a crash.
                    file.truncate(len(whole + newline))
        except OSError as error:
            raise UsageError(f"Cannot keep outcomes in {path}: {error.strerror}.") from None

    def get(self, key: str) -> Outcome | None:
        return self._outcomes.get(key)

    def supersede(self, keys: Iterable[str]) -> None:
        """Set these outcomes aside. They leave the file only once there is a new one to keep."""
        self._superseded = {key for key in keys if self._outcomes.pop(key, None)}

    def add(self, key: str, outcome: Outcome) -> None:
        with self._turn:
            if self._superseded:
                self._drop_superseded()
            with self._path.open("a", encoding="utf-8") as file:
                file.write(_line(key, outcome))

    def _drop_superseded(self) -> None:
        path = self._path.resolve()
        kept = [_line(key, outcome) for key, outcome in _read(path).items() if key not in self._superseded]
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
            draft.writelines(kept)
        shutil.copymode(path, draft.name)
        Path(draft.name).replace(path)
        self._superseded.clear()
