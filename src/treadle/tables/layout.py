"""Where the header is among a table's first rows, and what its columns are called."""

from __future__ import annotations

import re
from collections import Counter
from itertools import zip_longest
from typing import NamedTuple

from treadle.core.secrets import mask
from treadle.tables import dates, numbers
from treadle.tables.grid import reach
from treadle.tables.sql import cited, quoted

_HEADER_WITHIN = 50  # rows
_YEAR = re.compile(r"(?:19|20)\d\d")

Row = list[str]


class Layout(NamedTuple):
    start: int  # the first row below the header
    header: Row  # its last row, as written; empty if there is none
    names: list[str]  # "" for a column that has no name
    notes: list[str]


def find_layout(rows: list[Row]) -> Layout:
    """`rows` have something in them, and their cells are stripped."""
    reaches = Counter(reach(row) for row in rows if _filled(row) > 1)
    width = max(reaches, key=lambda each: (reaches[each], each), default=1)
    top = at = _header_at(rows, width)
    if _is_data(rows, at):
        names, start, header = [""] * len(rows[at]), at, []
    else:
        if _continues_above(rows, at):
            top -= 1
        elif _continues_below(rows, at):
            at += 1
        names, start, header = _joined(rows[top], rows[at]) if top < at else rows[at], at + 1, rows[at]
    notes = [] if header else ["There is no header, so the columns are numbered."]
    if header and _are_units(rows[start:][:1]) and not _are_labels(_next(rows, start)):
        notes.append(f"The row below the header gives units: {cited(rows[start])}.")
        start += 1
    if above := [row for row in rows[:top] if any(row) and not row[0].startswith(("sep=", "```"))]:
        notes.append(f"Left out {len(above)} row(s) above the table, starting {cited(above[0])}.")
    return Layout(start, header, _distinct(names, notes), notes)


def _header_at(rows: list[Row], width: int) -> int:
    used = [at for at, row in enumerate(rows) if any(row)]
    usual = sorted(_filled(rows[at]) for at in used)[len(used) // 2]
    ample = [
        at for at in used[:_HEADER_WITHIN] if 2 * _filled(rows[at]) > usual and (width == 1 or rows[at][1:])
    ]
    wide = [at for at in ample if reach(rows[at]) >= width] or used
    first = wide[0]
    for at in wide[1:12]:
        # What is above, if no table in itself, is prose or particulars such as "Account, 1234".
        if _heads_values(rows, at) and rows[at] != rows[first]:
            is_apart = not all(map(any, rows[first:at]))
            is_prose = all(_filled(row) < _filled(rows[at]) for row in rows[first:at]) and at > first + 1
            if _is_data(rows, first) or is_prose or (is_apart and _run(rows, first) < max(_run(rows, at), 2)):
                return at
    if first - 1 in ample and _is_data(rows, first) and _are_labels(rows[first - 1]):
        return first - 1  # The last columns have no name.
    return first


def _kind(cell: str) -> str:
    return "" if not cell else "number" if numbers.parse(cell) else "date" if dates.parse(cell) else "text"


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _are_labels(row: Row) -> bool:
    return any(row) and all(_kind(cell) in ("", "text") or _YEAR.fullmatch(cell) for cell in row)


def _next(rows: list[Row], at: int) -> Row:
    return next(filter(any, rows[at + 1 :]), [])


def _run(rows: list[Row], at: int) -> int:
    """How many rows there are from here to the next empty one."""
    return next((count for count, row in enumerate(rows[at:]) if not any(row)), len(rows) - at)


def _heads_values(rows: list[Row], at: int) -> bool:
    row, below = rows[at], _next(rows, at)
    is_text = all(_kind(cell) in ("", "text") for cell in row) and len(set(row) - {""}) == _filled(row)
    return is_text and any(below) and not _are_labels(below)


def _is_data(rows: list[Row], at: int) -> bool:
    """Headings may be years or dates, but then they are unlike what is below them, or they count up."""
    row = rows[at]
    values = [cell for cell in row if _kind(cell) in ("number", "date")]
    if _are_labels(row) or (values[2:] and values in (_count(0, values), _count(1, values))):
        return False
    pairs = [(_kind(cell), _kind(below)) for cell, below in zip(row, _next(rows, at), strict=False)]
    alike = [own == below for own, below in pairs if own and below in ("number", "date")]
    return all(alike) or 2 * sum(alike) > len(alike)  # A first record may have an "n/a" too.


def _count(start: int, cells: Row) -> Row:
    return [str(number) for number, _ in enumerate(cells, start)]


def _lacks_names(row: Row) -> bool:
    cells = row[: reach(row)]
    return "" in cells or len(set(cells)) < len(cells)


def _continues_above(rows: list[Row], at: int) -> bool:
    above = rows[at - 1] if at else []
    return reach(above) > 1 and _are_labels(above) and _lacks_names(rows[at])


def _continues_below(rows: list[Row], at: int) -> bool:
    below = rows[at + 1] if rows[at + 2 :] else []
    if not _are_labels(below) or _are_labels(_next(rows, at + 1)):
        return False
    return _lacks_names(rows[at][1:]) and 2 * _filled(below) > reach(rows[at])


def _are_units(rows: list[Row]) -> bool:
    cells = [cell for row in rows for cell in row if cell.strip("-")]
    return bool(cells) and all(re.fullmatch(rf"[(\[]\D*[)\]]|{numbers.CURRENCY}|%", cell) for cell in cells)


def _joined(upper: Row, lower: Row) -> Row:
    names, group = [], ""
    for over, name in zip_longest(upper, lower, fillvalue=""):
        group = over or (group if name else "")
        names.append(" ".join(dict.fromkeys(filter(None, [group, name]))))
    return names


def _distinct(written: Row, notes: list[str]) -> list[str]:
    names = [" ".join(mask(name).split()) for name in written]
    taken, seen = {name.lower() for name in names}, set()
    for column, name in enumerate(names):
        if name and name.lower() in seen:
            names[column] = unused(name, taken)
            notes.append(f"Two columns are called {quoted(name)}. The later is {quoted(names[column])}.")
        seen.add(name.lower())
    return names


def unused(name: str, taken: set[str]) -> str:
    """The name, with a number if it is among the `taken`, to which it is added."""
    new, number = name, 1
    while new.lower() in taken:
        number += 1
        new = f"{name}_{number}"
    taken.add(new.lower())
    return new
