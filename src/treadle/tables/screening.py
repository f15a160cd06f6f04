"""Masks secrets before a query sees them. Afterwards is too late, since SQL can spell one backwards."""

import json
import re

import duckdb

from treadle.core.secrets import find, mask
from treadle.tables.table import Column, Table

_HOLDS_TEXT = r"VARCHAR|JSON|BLOB|ENUM|UUID|VARIANT"
_SHORTEST = 8
_PROBE = "a1b2c3" * 5  # a secret only after a name such as "password"
_AT_ONCE = 20_000


def screen(db: duckdb.DuckDBPyConnection, table: Table, column: Column, masks: str) -> None:
    """Changes how the column is selected if it holds any. `masks` is a free name for a table."""
    if re.search(_HOLDS_TEXT, column.type):
        is_text = column.type == "VARCHAR"
        cell = column.sql if is_text else f"to_json({column.sql})::VARCHAR"
        found = _secrets(db, f"SELECT {cell} AS cell FROM {table.relation}", column.name, is_text)
        if found:
            db.execute(
                f"CREATE OR REPLACE TABLE {masks} AS "
                "SELECT unnest(?) AS treadle_real, unnest(?) AS treadle_mask",
                [list(found), list(found.values())],
            )
            masked = f"coalesce((SELECT treadle_mask FROM {masks} WHERE treadle_real = {cell}), {cell})"
            is_nested = re.search(r"[(\[]|JSON", column.type)
            column.sql = f"try_cast({masked}::JSON AS {column.type})" if is_nested else masked
    column.screened = True


def _secrets(db: duckdb.DuckDBPyConnection, cells: str, name: str, is_text: bool) -> dict[str, str]:
    # A column's name labels its cells, as a key does in JSON.
    label, quote = json.dumps(name) + ": ", '"' * is_text
    if not find(f'{label}"{_PROBE}"', labelled=True):
        label = quote = ""
    db.execute(f"SELECT DISTINCT cell FROM ({cells}) WHERE strlen(cell) >= {_SHORTEST}")
    found = {}
    while rows := db.fetchmany(_AT_ONCE):
        lines = [f"{label}{quote}{cell}{quote}" for (cell,) in rows]
        if find("\n".join(lines), labelled=True):
            for (cell,), line in zip(rows, lines, strict=True):
                if (masked := mask(line, labelled=True)) != line:
                    found[cell] = masked.removeprefix(label + quote).removesuffix(quote)
    return found
