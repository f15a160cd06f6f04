"""A row's outcome, and the file that holds them in input order."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from treadle import Call, Result, Usage, UsageError
from treadle.batch.formats import Delimited, JsonLines

_SEPARATORS = {".csv": ",", ".tsv": "\t"}


class RowResult(NamedTuple):
    stop_reason: str
    final: bool  # if not, the row is taken up again when the batch is next run
    result: str  # a JSON object of the fields that the row gains

    @classmethod
    def of(cls, result: Result[Any], usage: Usage) -> RowResult:
        fields = _fields(result.stop_reason, usage, None if result.ok else result.text)
        fields["text"] = result.text
        if result.ok:
            fields["output"] = _plain(result.output)
        if result.pending:
            fields["pending"] = [_pending(call) for call in result.pending]
        return cls(str(result.stop_reason), result.ok, _json(fields))

    @classmethod
    def failed(cls, error: str, usage: Usage | None = None, stop_reason: str = "error") -> RowResult:
        """With no `usage`, the row can never be run."""
        return cls(stop_reason, usage is None, _json(_fields(stop_reason, usage or Usage(billed=0), error)))


class ResultsFile:
    """Only ever holds the first lines of what the ledger has, which is how its own lines are known."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._form: JsonLines | Delimited = JsonLines()
        if str(path) == "-" or (self.path.exists() and not self.path.is_file()):
            raise UsageError(f"The results need a file, and {path} is not one.")
        if self.path.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise UsageError(f"The results are JSON Lines or CSV. Call them {self.path.with_suffix('.csv')}.")
        if not self.path.parent.is_dir():
            raise UsageError(f"There is no folder {self.path.parent} to write the results in.")

    def intact(self, rows: Callable[[], Iterable[tuple[str, str | None, bool]]]) -> tuple[int, int]:
        """How many rows, and bytes, can stay. Raises `UsageError` if anything is not the batch's own.

        Each of the `rows` is its fields, its result and whether that is final.
        """
        kept = size = 0
        if not self.path.exists():
            return kept, size
        form = self._form_for(fields for fields, _, _ in rows())
        with self._open("rb") as file:
            for number, (fields, result, final) in enumerate(chain(rows(), [("", None, False)]), 1):
                expected = form.header * (number == 1) + form.line(fields, result) if result else b""
                if not (found := file.read(len(expected) or 1)):
                    break
                if not expected.startswith(found):  # A kill can cut a row short.
                    raise UsageError(
                        f"{self.path} holds something that this batch did not write, "
                        f"{'in row' if form.header else 'on line'} {number}. "
                        "Move it or choose another name. --restart replaces it, and runs every row again."
                    )
                if final and found == expected and kept == number - 1:
                    kept, size = number, size + len(found)
        return kept, size

    def begin(self, size: int, rows: Iterable[str]) -> None:
        """Keeps this many bytes. `rows` are the fields of all the batch's rows."""
        self._form = self._form_for(rows)
        with self._open("ab") as file:
            file.truncate(size)

    def add(self, rows: Iterable[tuple[str, str]]) -> None:
        with self._open("ab") as file:
            file.write(b"" if file.tell() else self._form.header)
            file.writelines(self._form.line(fields, result) for fields, result in rows)

    def _form_for(self, rows: Iterable[str]) -> JsonLines | Delimited:
        separator = _SEPARATORS.get(self.path.suffix.lower())
        return Delimited(separator, rows) if separator else JsonLines()

    @contextmanager
    def _open(self, mode: str) -> Iterator[Any]:
        try:
            with self.path.open(mode) as file:
                yield file
        except OSError as error:
            raise UsageError(f"Cannot use {self.path}: {error.strerror}. No finished row is lost.") from None


def escape(json_text: str) -> str:
    """The same JSON, without the lone surrogates that UTF-8 cannot hold."""
    return json_text.encode(errors="backslashreplace").decode()


def _fields(stop_reason: str, usage: Usage, error: str | None) -> dict[str, Any]:
    spent = {
        name: getattr(usage, name) for name in ("input_tokens", "output_tokens", "cached_tokens", "cost")
    }
    return {"text": "", "output": None, "stop_reason": stop_reason, "usage": spent, "error": error}


def _pending(call: Call) -> dict[str, Any]:
    warning = {"warning": call.warning} if call.warning else {}
    return {"name": call.name, "arguments": call.arguments, **warning}


def _plain(output: object) -> object:
    from pydantic_core import to_json

    return (
        output if isinstance(output, str) else json.loads(to_json(output, inf_nan_mode="null", fallback=str))
    )


def _json(fields: dict[str, Any]) -> str:
    return escape(json.dumps(fields, ensure_ascii=False, default=str))
