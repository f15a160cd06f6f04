"""Rows of cells as they were saved. Batches and evals use this too, so it needs no extra."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from treadle.core.errors import UsageError
from treadle.documents.charsets import decode_text

SEPARATORS = ",;\t|"
MAX_ROW = 2**25  # characters
NO_SEPARATOR = "\0"  # A lone column has none, so a comma in it is text.
_BLOCK = 2**18  # bytes decoded at a time


def blocks(file: BinaryIO) -> Iterator[bytes]:
    """Pieces that can each be decoded alone."""
    while block := b"".join(file.readlines(_BLOCK)):
        if b"\0" in block:  # UTF-16, which cannot be cut at a newline's byte
            block += file.read()
        yield block


def lines_of(file: BinaryIO, name: str, encoding: str | None = None) -> Iterator[str]:
    for block in blocks(file):
        yield from io.StringIO(decode_text(block, name, encoding), newline=None)


def records(
    lines: Iterable[str], separator: str, name: str, *, spaced: bool, first: int = 1
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line that it starts on. If `spaced`, a space after a separator is not the cell's."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    number = first
    try:
        for cells in reader:
            yield number, [] if cells == ["```"] else cells
            number = first + reader.line_num
    except csv.Error as error:
        raise UsageError(
            f"{name}, line {number}: {error}. A cell that starts with a quote must end with one, "
            'and a quote inside it is written twice ("").'
        ) from None


def split_loosely(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """For trying a separator: each row, with the line that it ends on."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]


def separator_of(lines: list[str]) -> str:
    """The one that gives most rows the same number of cells. A comma loses a tie, as numbers hold them."""
    if hint := re.fullmatch(r'"?sep=([,;\t|])"?\s*', lines[0] if lines else ""):
        return hint[1]
    best, most = NO_SEPARATOR, 0
    for separator in "\t;|,":
        widths = [len(cells) for _, cells in split_loosely(lines, separator) if any(cells)]
        split = Counter(width for width in widths if width > 1)
        agreeing = max(split.values(), default=0)
        # Titles and footnotes may outnumber the rows of a short table.
        run = "".join("x" if width > 1 else " " for width in widths).strip()
        is_short_table = agreeing > 1 and " " not in run and len(widths) - agreeing < 8
        is_table = 2 * split.total() > len(widths) or is_short_table
        if is_table and agreeing > most:
            best, most = separator, agreeing
    return best


def reach(cells: list[str]) -> int:
    """The last column that has something in it."""
    return max((column for column, cell in enumerate(cells, 1) if cell), default=0)
