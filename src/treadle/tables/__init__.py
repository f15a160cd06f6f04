"""The one reader of tables: CSV, workbooks, Parquet and JSON, as people really save them."""

from treadle.documents import require
from treadle.tables.source import SUFFIXES, Source
from treadle.tables.watch import Watch

__all__ = ["Source", "Watch", "describe", "is_table", "summary"]


def is_table(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def describe(source: Source) -> str:
    """A table's size, columns, types and first rows, and anything that was left out or is ambiguous."""
    require("duckdb", source.name)
    from treadle.tables import database

    watch = Watch()
    return watch.aside(lambda: database.describe(source, watch))


def summary(data: bytes, name: str) -> str | None:
    """As `describe`, or None if the name is not a table's. One that cannot be read is a `UsageError`."""
    return describe(Source(name, data)) if is_table(name) else None
