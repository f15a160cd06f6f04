"""Sorts a table's records from its empty rows, repeated headers, remarks, and any table below it."""

from __future__ import annotations

import datetime
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from treadle.tables.labels import Label, label_of
from treadle.tables.sql import cited


@dataclass(frozen=True)
class Row:
    position: int
    values: Sequence[Any]
    written: Sequence[str | None] | None  # its cells, if any could not be read
    amounts: Sequence[float]  # its numbers, with 0 for none
    above: Sequence[float]  # their sums over all earlier rows

    @cached_property
    def cells(self) -> list[Any]:
        return list(self.written or self.values)

    @cached_property
    def misfits(self) -> set[str]:
        pairs = zip(self.written or (), self.values, strict=False)
        return {cell for cell, value in pairs if cell and value is None}

    @cached_property
    def shape(self) -> tuple[bool, ...]:
        return tuple(value is not None for value in self.values)

    @cached_property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count(None)

    @cached_property
    def label(self) -> Label:
        return label_of(self.cells)

    @cached_property
    def words(self) -> set[str]:
        return {word for cell in self.values if isinstance(cell, str) for word in cell.split()}

    @property
    def is_dated(self) -> bool:
        return any(isinstance(value, datetime.date) for value in self.values)

    @property
    def is_words(self) -> bool:
        return all(value is None or isinstance(value, str) for value in self.values)


class Sorting:
    """`rows` are all of a table's, or the last and those of a rare shape.

    `usual` says which columns most rows fill.
    """

    def __init__(self, rows: list[Row], usual: Sequence[bool], header: list[str]) -> None:
        self.left_out: set[int] = set()
        self.end: int | None = None  # where another table starts
        self.may_have_another = False  # though it was not cut off
        self.notes: list[str] = []
        self.rows, self._usual = rows, usual
        self.left_out.update(row.position for row in rows if not row.filled)
        self.blank = set(self.left_out)
        self.left_out.update(r.position for r in rows if header[1:] and [c or "" for c in r.cells] == header)
        self._cut_at_next_table(header)
        if len(usual) > 1:
            self.leave_out(self._remarks(), "row(s) of remarks")

    def kept(self) -> list[Row]:
        return [row for row in self.rows if row.position not in self.left_out]

    def leave_out(self, rows: list[Row], what: str) -> None:
        if rows:
            self.left_out.update(row.position for row in rows)
            examples = ", ".join(cited(row.cells) for row in [*rows[:-1][:2], rows[-1]])
            self.notes.append(f"Left out {len(rows):,} {what}{', such as' if rows[3:] else ':'} {examples}.")

    def is_odd(self, row: Row) -> bool:
        return any(usual and not filled for usual, filled in zip(self._usual, row.shape, strict=True))

    def _cut_at_next_table(self, header: list[str]) -> None:
        is_apart = False
        seen = Counter(cell for row in self.rows for cell in row.misfits)
        for row in self.kept()[1:-1]:
            is_apart = row.position - 1 in self.blank or (is_apart and row.position - 1 in self.lone)
            if not (row.is_words and row.filled > 1):
                continue
            is_narrower = any(usual and not cell for usual, cell in zip(self._usual, row.cells, strict=True))
            if is_apart and (len(row.misfits) + is_narrower > 1 or row.misfits.intersection(header)):
                self.end = row.position
                self.rows = [each for each in self.rows if each.position < row.position]
                self.notes.append(f"Left out what looks like another table, from {cited(row.cells)} on.")
                return
            headings = sum(seen[cell] == 1 and cell[:3].isalpha() for cell in row.misfits)  # unlike n/a
            self.may_have_another |= headings > 0
            if headings + is_apart > 1:
                self.notes.append(
                    f"Ambiguous: {cited(row.cells)} may start another table. The rows below it are counted."
                )

    @cached_property
    def lone(self) -> set[int]:
        return {row.position for row in self.rows if row.filled == 1 and row.is_words}

    def _remarks(self) -> list[Row]:
        """Lone cells of text: in a column of numbers or dates, or at the foot and unlike a name."""
        kept = self.kept()
        foot = len(kept)
        while foot and kept[foot - 1].position in self.lone:
            foot -= 1
        remarks, in_footer = [], False
        for index, row in enumerate(kept):
            if row.position in self.lone:
                is_prose = re.search(r"^\W|: |\S+ \S+ \S+ ", "".join(filter(None, row.cells)))
                in_footer = 0 < foot <= index and bool(
                    in_footer or is_prose or row.position - 1 in self.blank
                )
                if row.misfits or in_footer:
                    remarks.append(row)
        return remarks
