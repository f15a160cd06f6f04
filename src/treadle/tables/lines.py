"""A file of rows as lines of text, for batches and evals. A sheet comes as CSV."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Callable, Iterator

from treadle.core.errors import UsageError
from treadle.tables.grid import lines_of
from treadle.tables.source import Source

_WORKBOOK = r"(?is)(.+\.(?:xls[xm]?|ods))(?:#(.+))?"


def holds_cells(path: str) -> bool:
    return path.lower().endswith((".csv", ".tsv")) or re.fullmatch(_WORKBOOK, path) is not None


def read_lines(path: str, encoding: str | None, note: Callable[[str], object]) -> Iterator[str]:
    book = re.fullmatch(_WORKBOOK, path)
    try:
        if (
            book
            and (source := Source(book[1], os.path.abspath(book[1]), book[2] or "")).format() == "workbook"
        ):
            yield from _sheet_lines(source, note)
        else:
            with open(path, "rb") as file:
                yield from lines_of(file, path, encoding)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def _sheet_lines(source: Source, note: Callable[[str], object]) -> Iterator[str]:
    from treadle.tables.workbook import Sheet

    sheet, text = Sheet(source), io.StringIO()
    for each in sheet.notes:
        note(each)
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(sheet.rows())
    return io.StringIO(text.getvalue(), newline=None)
