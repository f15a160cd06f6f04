"""Tables and their troubles as text for a model. It is short, since a small model reads slowly."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from treadle.tables.sql import quoted, text
from treadle.tables.table import Column, Table

FIRST_ROWS = 3
_COLUMNS = 200


def is_number(kind: str) -> bool:
    return (
        re.fullmatch(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d, ]+\)", kind)
        is not None
    )


def is_scalar(kind: str) -> bool:
    return is_number(kind) or kind in ("DATE", "TIMESTAMP")


def cell(value: Any, longest: int) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, Decimal):
        return re.sub(r"(\.\d\d\d*?)0+$", r"\1", f"{value:f}")
    shown = "NULL" if value is None else str(value)
    if not isinstance(value, str):
        return shown.removesuffix(" 00:00:00")
    return shown if len(shown) <= longest else shown[:longest] + "…"


def line(values: Iterable[Any], longest: int) -> str:
    return "|".join(_fenced(cell(value, longest)) for value in values)


def _fenced(shown: str) -> str:
    return quoted(shown) if re.search(r'^"|[|\r\n]', shown) else shown


def outline(table: Table, rows: Sequence[Sequence[Any]]) -> str:
    columns = [f"{_name(column.name)} {column.type[:300]}" for column in table.columns[:_COLUMNS]]
    more = f" and {len(table.columns) - _COLUMNS:,} more" if table.columns[_COLUMNS:] else ""
    heading = f"'{table.label}' has {table.rows:,} rows. Columns: {', '.join(columns)}{more}."
    return "\n".join([heading + " First rows:" * bool(rows), *(line(row[:_COLUMNS], 60) for row in rows)])


def examples(table: Table) -> list[str]:
    """A small model mends a query from one that works far better than from an error."""
    numbers = [column for column in table.columns if is_number(column.type)]
    if not numbers:
        return []
    amount = max(reversed(numbers), key=lambda column: "INT" not in column.type)
    total = f"sum({_name(amount.name)}) FROM {text(table.label)}"
    days = [_name(column.name) for column in table.columns if column.type in ("DATE", "TIMESTAMP")]
    monthly = (
        f"SELECT strftime({day}, '%Y-%m') AS month, {total} GROUP BY ALL ORDER BY ALL" for day in days[:1]
    )
    return ["Queries that work:", f"SELECT {total}", *monthly]


def notes(table: Table, columns: Iterable[Column]) -> list[str]:
    said = [*table.notes, *(each for column in columns for each in column.notes)]
    return [f"{table.label}: {each}" for each in said]


def note(said: str) -> str:
    return f"[{said}]"


def problem(error: Exception) -> str:
    """DuckDB's own first line. The rest points into SQL that the model did not write."""
    return re.sub(r"^[\w ]+ Error: ", "", str(error).partition("\n")[0])[:500]


def _name(name: str) -> str:
    return name if name.isidentifier() else quoted(name)
