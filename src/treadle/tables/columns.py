"""What each column of text holds, judged by its cells."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from treadle.tables import dates, numbers
from treadle.tables.dates import Dates
from treadle.tables.numbers import Numbers
from treadle.tables.sql import cited, quoted

Cells = Mapping[str, float]  # each with how often it occurs
Kind = Callable[[str], object]  # true of the cells that belong


class Plain(NamedTuple):
    """Text or, if no cell has been `seen`, not yet known."""

    seen: bool = True
    type: str = "VARCHAR"

    def sql(self, cell: str) -> str:
        return cell if self.seen else "NULL::VARCHAR"


Reading = Numbers | Dates | Plain


class Plan(NamedTuple):
    readings: list[Reading]
    notes: list[list[str]]  # for each column


def plan(names: Sequence[str], columns: Sequence[Cells], separator: str) -> Plan:
    """A column that could be read in two ways goes by the others, and then by the separator."""
    kinds = [_kind(cells) for cells in columns]
    held = [[cell for cell in cells if kind(cell)] for cells, kind in zip(columns, kinds, strict=True)]
    figures = [
        cell for cells, kind in zip(held, kinds, strict=True) if kind is numbers.parse for cell in cells
    ]
    points = numbers.proven_points(figures)
    point = next(iter(points)) if len(points) == 1 else "," if separator == ";" else "."
    is_european = point == "," or separator == ";" or any("£" in cell or "€" in cell for cell in figures)
    days = (
        dates.parse(cell)
        for cells, kind in zip(held, kinds, strict=True)
        if kind is dates.parse
        for cell in cells
    )
    orders = {day.orders for day in days if day and len(day.orders) == 1}
    order = next(iter(orders)) if len(orders) == 1 else "d" if is_european else "m"
    result = Plan([], [])
    for name, kind, cells, every in zip(names, kinds, held, columns, strict=True):
        reading: Reading
        if kind is numbers.parse:
            reading = Numbers.of(cells, point)
            notes = reading.notes(name, cells, point_is_known=len(points) == 1)
        elif kind is dates.parse:
            reading = Dates.of(cells, order)
            notes = reading.notes(name, cells)
        else:
            reading, notes = Plain(seen=bool(every)), _why_text(name, every)
        result.readings.append(reading)
        result.notes.append(notes)
    return result


def _kind(cells: Cells) -> Kind:
    for parse in (numbers.parse, dates.parse):
        fitting = sum(count for cell, count in cells.items() if parse(cell))
        # One way of writing "no value" may be as common as it likes.
        others = sorted(count for cell, count in cells.items() if not parse(cell) and re.search(r"\w", cell))
        if fitting and fitting >= sum(others[:-1]) + bool(others) and 10 * fitting >= sum(others):
            return str if parse is numbers.parse and _are_codes(cells) else parse
    return str


def _are_codes(cells: Cells) -> bool:
    """Such as 00123, or C536379 among whole numbers."""
    if not all(cell.lstrip("+").isdigit() for cell in cells if numbers.parse(cell)):
        return False
    return any(
        numbers.is_id(cell) if numbers.parse(cell) else re.search(r"\d(?<!/0)", cell) for cell in cells
    )


def _why_text(name: str, cells: Cells) -> list[str]:
    """Said of what a query might cast to numbers, and so lose the likes of 1.5k or 100 CR."""
    odd = [cell for cell in cells if not numbers.parse(cell)]
    amounts = sum(re.fullmatch(r"\W*\d[\d., ]*\D{1,4}", cell) is not None for cell in odd)
    if odd and 2 * (len(odd) - amounts) < len(cells):
        said = f"{quoted(name)} is text, as some cells are not numbers, such as {cited(odd[:1], 30)}."
        return [said + " A cast would lose them."]
    return []
