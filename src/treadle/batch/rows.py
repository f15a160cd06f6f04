"""A batch's input as rows: from JSON Lines, from CSV or a workbook, or from Python objects."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from treadle import UsageError
from treadle.batch.header import find_header
from treadle.batch.template import Template
from treadle.jsonl import Record, is_filler, read_records
from treadle.secrets import find
from treadle.tables.grid import MAX_ROW, NO_SEPARATOR, SEPARATORS, records
from treadle.tables.lines import holds_cells, read_lines

Source = str | os.PathLike[str] | Iterable[str | Mapping[str, Any]]

RESULT_FIELDS = ("text", "output", "stop_reason", "usage", "error", "pending")
_HEADER_WITHIN = 50  # lines
_STRING = r'("(?:[^"\\]++|\\.)*+")'
_JSON_TOKEN = re.compile(_STRING + r"(\s*:)?|[{}]")  # a string, perhaps a key; or a brace
_NOT_FINITE = re.compile(_STRING + "|NaN|-?Infinity")  # matches strings, so as to pass over them
_AS_JSON = {"NaN": "null", "Infinity": '"Infinity"', "-Infinity": '"-Infinity"'}  # NaN is pandas's empty cell


class Row(NamedTuple):
    fields: str  # a JSON object
    prompt: str = ""
    problem: str | None = None  # why there is no prompt


class Reader:
    """Iterate for the rows. One that cannot be used has a `problem`; a file that cannot is a `UsageError`."""

    def __init__(self, source: Source, template: str | None = None, encoding: str | None = None) -> None:
        self.source, self.encoding = source, encoding
        self.template = Template("{prompt}" if template is None else template)
        self.name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The input"
        self.notes: dict[str, None] = {}  # what the user should know about how it was read, in order

    def __iter__(self) -> Iterator[Row]:
        if not isinstance(self.source, str | os.PathLike):
            return (self._row(item, f"Item {number}") for number, item in enumerate(self.source, 1))
        lines = read_lines(self.name, self.encoding, self.notes.setdefault)
        start = list(islice(lines, _HEADER_WITHIN))
        lines = chain(start, lines)
        suffix = Path(self.name).suffix.lower()
        text = "".join(line for line in start if not is_filler(line)).strip()
        if holds_cells(self.name) or not (suffix in (".jsonl", ".ndjson") or text.startswith(("{", "["))):
            return self._table(start, lines) if any(map(str.strip, start)) else iter(())
        return map(self._from_json, read_records(lines, self.name))

    def _from_json(self, record: Record) -> Row:
        place = f"{'Item' if record.in_array else 'Line'} {record.number}"
        if record.problem:
            return Row(_json({"input": record.text}), problem=f"{place} is not valid JSON: {record.problem}.")
        return self._row(record.value, place, record.text)

    def _table(self, start: list[str], lines: Iterator[str]) -> Iterator[Row]:
        line, separator, header = find_header(start, self.template, self.name)
        if titles := [text for text in start[: line - 1] if text.strip(SEPARATORS + '" \r\n')]:
            self.notes[f"Skipped what is above the header on line {line}: {titles[0].strip()!r:.60}."] = None
        names = self._column_names(header)
        delimiter = separator if header[1:] else NO_SEPARATOR
        spaced = f"{separator} " in start[line - 1]  # typed by hand: spaces in a cell are otherwise its own
        below = islice(lines, line, None)
        for number, cells in records(below, delimiter, self.name, spaced=spaced, first=line + 1):
            if header[1:] and [cell.strip() for cell in cells] == header:
                self.notes["Skipped the lines that repeat the header."] = None
            elif any(cell.strip() for cell in cells):
                yield self._record(names, cells, f"Line {number}")

    def _column_names(self, header: list[str]) -> list[str]:
        names: list[str] = []
        for name in header:
            if name and name in names:
                if self.template.uses(name):
                    raise UsageError(f"{self.name} has two columns called {name!r}. Rename one.")
                name = _unused(f"{name}_{len(names) + 1}", [*header, *names])
            names.append(name)
        return names

    def _record(self, names: list[str], cells: list[str], place: str) -> Row:
        fields = dict.fromkeys(filter(None, names), "")
        for column, cell in enumerate(cells):
            if name := (names[column] if column < len(names) else ""):
                fields[name] = cell
            elif cell.strip():
                fields[_unused(f"column_{column + 1}", fields)] = cell
        row = self._row(fields, place)
        if any(cell.strip() for cell in cells[len(names) :]):
            return Row(
                row.fields,
                problem=f"{place} has more cells than the header. Quote any that hold a separator.",
            )
        return row

    def _row(self, item: object, place: str, as_written: str = "") -> Row:
        if isinstance(item, str):
            item, as_written = {"prompt": item}, ""
        if not isinstance(item, Mapping):
            return Row(_json({"input": item}), problem=f"{place} is not an object with fields.")
        fields = {str(name): value for name, value in item.items()}
        # The text as written keeps every digit of a number, where a float would not.
        text = as_written or _json(fields)
        if "NaN" in text or "Infinity" in text:  # which JSON does not allow
            text = _NOT_FINITE.sub(lambda token: _AS_JSON.get(token[0], token[0]), text)
            fields = json.loads(text)
        kept = self._without_clashes(text, fields)
        if len(kept) > MAX_ROW:
            raise UsageError(f"{place} is longer than a row's limit of {MAX_ROW:,} characters.")
        if find(kept):
            self.notes["What looks like a secret in the input is not sent, saved or put in the results."] = (
                None
            )
        try:
            return Row(kept, self.template.fill(fields))
        except ValueError as error:
            return Row(kept, problem=f"{place} {error}.")

    def _without_clashes(self, text: str, names: Collection[str]) -> str:
        """A JSON object, with other names for any fields that a result would overwrite."""
        renamed = {name: _unused(name, [*names, *RESULT_FIELDS]) for name in RESULT_FIELDS if name in names}
        for name, new in renamed.items():
            self.notes[f"The input's own {name!r} is in the results as {new!r}."] = None
        depth = 0

        def rename(token: re.Match[str]) -> str:
            nonlocal depth
            depth += {"{": 1, "}": -1}.get(token[0], 0)
            if depth == 1 and token[2] and (name := json.loads(token[1])) in renamed:
                return f'"{renamed[name]}":'
            return token[0]

        return _JSON_TOKEN.sub(rename, text) if renamed else text


def _unused(name: str, taken: Iterable[str]) -> str:
    taken = set(taken)
    while name in taken:
        name = f"input_{name}"
    return name


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
