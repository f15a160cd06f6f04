"""Finds numbers that a comma may have cut in two, as it does 1,200 without quotes.

That pushes a number into the next column of text, or into one that is otherwise empty. The row can then be
as long as any other, so its length does not show it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import duckdb

from treadle.tables.columns import Cells, Reading
from treadle.tables.numbers import Numbers
from treadle.tables.sql import cited

_REACH = 4  # columns. Among more, some pair looks like one number by chance.


def spills(
    db: duckdb.DuckDBPyConnection,
    relation: str,
    readings: Sequence[Reading],
    seen: Sequence[Cells],
    has_gaps: Sequence[bool],
    is_stray: Sequence[bool],
) -> Iterator[tuple[int, str]]:
    """Each column that may have lost digits, and its note. A stray column is one that the header lacks."""
    start = 0  # of the run of number columns
    for at, reading in enumerate(readings):
        is_number = isinstance(reading, Numbers)
        if start < at and (not is_number or is_stray[at] or (has_gaps[at] and has_gaps[-1])):
            cell = f"v{at}" if reading.type == "VARCHAR" else f"written[{at + 1}]"
            pushed = f"v{at} NOT NULL" if is_number else f"{cell} < ':' AND {_has_digits(cell, '+')}"
            run = range(max(start, at - _REACH), at)
            cut = " OR ".join(_is_cut(column, seen[column + 1], is_stray[at]) for column in run)
            cells = f"concat_ws(',', {', '.join(map(_written, [*run, at]))})"
            every, count, example = db.execute(
                "SELECT count(*), count(cut), arg_min(cut, place) FROM (SELECT rowid AS place, "
                f"CASE WHEN {cut} THEN {cells} END AS cut FROM {relation} WHERE {pushed})"
            ).fetchall()[0]
            if 4 * count > 3 * every:
                said = (
                    f"Ambiguous: in {count:,} row(s), such as {cited([example])}, a comma may have cut a "
                    "number in two. If so, sums are wrong until such numbers are put in quotes."
                )
                yield from ((column, said) for column in run)
        if not is_number:
            start = at + 1


def _written(column: int) -> str:
    return f"coalesce(written[{column + 1}], v{column}::VARCHAR)"


def _has_digits(cell: str, how_many: str) -> str:
    return rf"regexp_full_match({cell}, '[0-9]{how_many}(\.[0-9][0-9]?0*)?[^0-9\pL]*')"


def _is_cut(column: int, following: Cells, may_be_cents: bool) -> str:
    lost_zeros = any(re.match(r"0\d\d\.", cell) for cell in following)  # 050.25 was read as 50.25
    rest = _has_digits(_written(column + 1), "{1,3}" if lost_zeros or may_be_cents else "{3}")
    return f"(abs(v{column}) < 1000 AND v{column} % 1 = 0 AND {rest})"
