"""Loads Parquet and JSON, whose values have types of their own."""

from __future__ import annotations

import re
import shutil
from pathlib import Path

import duckdb

from treadle.core.errors import UsageError
from treadle.core.secrets import mask
from treadle.documents import damaged
from treadle.documents.charsets import decode
from treadle.tables import grid
from treadle.tables.columns import Plain, plan
from treadle.tables.numbers import Numbers
from treadle.tables.source import Source
from treadle.tables.sql import cited, quoted, text
from treadle.tables.table import Column, Table

_DISTINCT = 5_000  # cells by which a column of text is judged


def load(db: duckdb.DuckDBPyConnection, source: Source, relation: str, folder: Path) -> Table:
    path, is_json = folder / "copy", source.format() == "json"
    with source.open() as file, path.open("wb") as copy:
        if is_json:
            copy.writelines(str(decode(block, source.name)).encode() for block in grid.blocks(file))
        else:
            shutil.copyfileobj(file, copy)
    options = ", sample_size=-1, maximum_object_size=268435456" if is_json else ""
    reading = f"read_{source.format()}({text(str(path))}, hive_partitioning=false{options})"
    try:
        db.execute(f"CREATE TABLE {relation} AS FROM {reading}")
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.BinderException) as error:
        if not is_json:
            raise damaged(source.name) from error
        place = re.search(r"at byte \d+(?: in \w+(?:/value)? \d+)?", str(error))
        raise UsageError(f"{source.name} is not valid JSON{', ' + place[0] if place else ''}.") from None
    notes = _unwrap(db, relation) if is_json else []
    columns = [Column(mask(name), kind, quoted(name)) for name, kind in _types(db, relation).items()]
    if is_json:
        for column in columns:
            _read_numbers(db, relation, column)
    return Table(source.label, relation, _count(db, relation), columns, notes)


def _types(db: duckdb.DuckDBPyConnection, relation: str) -> dict[str, str]:
    return {name: kind for name, kind, *_ in db.execute(f"DESCRIBE {relation}").fetchall()}


def _count(db: duckdb.DuckDBPyConnection, rows: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0])


def _unwrap(db: duckdb.DuckDBPyConnection, relation: str) -> list[str]:
    """An export often has its records in the one list of an outer object."""
    lists = [
        name for name, kind in _types(db, relation).items() if re.fullmatch(r"(?s)STRUCT\(.*\)\[\]", kind)
    ]
    if len(lists) != 1 or _count(db, relation) != 1:
        return []
    records = f"SELECT unnest({quoted(lists[0])}, max_depth := 2) FROM {relation}"
    db.execute(f"CREATE OR REPLACE TABLE {relation} AS {records}")
    return [f"The rows are the items of {cited(lists)}."]


def _read_numbers(db: duckdb.DuckDBPyConnection, relation: str, column: Column) -> None:
    """Amounts in JSON are often strings, or numbers with an "n/a" among them."""
    if column.type not in ("VARCHAR", "JSON"):
        return
    cell = column.sql if column.type == "VARCHAR" else f"({column.sql} ->> '$')"
    cell = f"nullif(trim({cell}), '')"
    counts = f"SELECT {cell} AS cell, count(*) FROM {relation} WHERE cell NOT NULL GROUP BY 1"
    # One of each form comes first, so that a rare form is among those that are judged.
    order = "row_number() OVER (PARTITION BY regexp_replace(cell, '[1-9]', '9', 'g'))"
    cells = dict(db.execute(f"FROM ({counts}) ORDER BY {order} LIMIT {_DISTINCT}").fetchall())
    (reading,), (notes,) = plan([column.name], [cells], "")
    if isinstance(reading, Plain) or (isinstance(reading, Numbers) and reading.units[1:]):
        return
    column.sql, column.type, column.notes = reading.sql(cell), reading.type, notes
    if unread := _count(db, f"{relation} WHERE {cell} NOT NULL AND ({column.sql}) IS NULL"):
        column.notes.append(
            f"{unread:,} value(s) of {quoted(column.name)} do not fit its type, so they are NULL."
        )
