"""A row of results as it is written: a line of JSON, or of CSV."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import Any

from treadle.batch.rows import RESULT_FIELDS

# JSON allows these in a string, but many readers of lines would break the line there.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
# A spreadsheet that is set to another separator starts a cell after that one.
_FORMULA = re.compile(r"""(^|[;\t])(?=[\s"]{0,99}[=+@-])""")
_NUMBER = re.compile(r"[-+]?[\d.,]+(?:[eE][-+]?\d+)?%?")


class JsonLines:
    header = b""

    def line(self, fields: str, result: str) -> bytes:
        own = fields[1:-1].strip()
        line = f"{{{own}{', ' if own else ''}{result[1:]}\n"
        return (line if line.isascii() else line.translate(_LINE_BREAKS)).encode()


class Delimited:
    def __init__(self, separator: str, rows: Iterable[str]) -> None:
        """`rows` are the fields of every row, since any may have one of its own."""
        self._separator = separator
        self._names = [*{name: None for fields in rows for name in json.loads(fields)}, *RESULT_FIELDS]
        self.header = "\ufeff".encode() + self._row(self._names)  # Without a BOM, Excel garbles accents.

    def line(self, fields: str, result: str) -> bytes:
        values = json.loads(fields) | json.loads(result)
        as_written = json.loads(fields, parse_float=str)  # A float would lose digits.
        values |= {name: as_written[name] for name in as_written if isinstance(values[name], float)}
        return self._row(values.get(name) for name in self._names)

    def _row(self, values: Iterable[Any]) -> bytes:
        text = io.StringIO()
        csv.writer(text, delimiter=self._separator).writerow(map(_cell, values))
        return text.getvalue().encode(errors="backslashreplace")


def _cell(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", text)
