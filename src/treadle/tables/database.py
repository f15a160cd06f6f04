"""Runs a query on the files that it names, and on nothing else.

The files are loaded by our own SQL. The database is then locked, with no access to any file or address,
before it sees the query. It is kept for the next question about the same files.
"""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from treadle.core.errors import Retry, UsageError
from treadle.tables import delimited, structured, wording
from treadle.tables.query import CLOSED, LOCK, BadSyntax, Query, Reference, loosely_named
from treadle.tables.screening import screen
from treadle.tables.source import Source
from treadle.tables.sql import quoted, text
from treadle.tables.table import PREFIX, Column, Table
from treadle.tables.watch import Watch

QUERY_SECONDS = 30
LOAD_SECONDS = 300
MEMORY_MB = 2_000
LONGEST_CELL = 2_000  # characters
_IN_MEMORY = 2**27  # bytes of files; more are kept compressed, in a file that has no name
# Rows go to disk as they are read. A checkpoint would write them all again, to no purpose.
_WRITE_ONCE = (
    "SET checkpoint_threshold = '1TB'; PRAGMA disable_checkpoint_on_shutdown; "
    "SET write_buffer_row_group_count = 1"
)
_KEPT = 3  # databases


Find = Callable[[Reference], Sequence[Source]]


class Answer(NamedTuple):
    names: list[str]
    types: list[str]
    rows: list[tuple[Any, ...]]  # the first of them
    total: int  # rows
    notes: list[str]


def run(sql: str, find: Find, limit: int, watch: Watch) -> Answer:
    """`find` gives the files that a name stands for. Any failure is a `UsageError`, worded for a model."""
    try:
        query = Query(sql)
    except BadSyntax as error:
        advice = watch.aside(lambda: _advice(sql, find, watch))
        raise UsageError(f"{error}\n{advice}") from None
    named = {reference: find(reference) for reference in query.references}
    sources = frozenset(source for sources in named.values() for source in sources)
    return watch.aside(lambda: _database(sources).answer(query, named, limit, watch))


def describe(source: Source, watch: Watch) -> str:
    database = _database(frozenset([source]))
    with database.cursor(watch) as cursor:
        table = database.tables[source]
        return "\n".join(
            [database.outline(cursor, table), *map(wording.note, wording.notes(table, table.columns))]
        )


def _advice(sql: str, find: Find, watch: Watch) -> str:
    for reference in loosely_named(sql):
        with suppress(UsageError, Retry):
            source = find(reference)[0]
            database = _database(frozenset([source]))
            with database.cursor(watch) as cursor:
                return database.advice(cursor, [source])
    return "To see a file's columns, SELECT * from it."


@lru_cache(maxsize=_KEPT)
def _database(sources: frozenset[Source]) -> _Database:
    return _Database(sources)


class _Database:
    def __init__(self, sources: frozenset[Source]) -> None:
        self.tables: dict[Source, Table] = {}
        self._sources = sources
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._lock = threading.Lock()

    @contextmanager
    def cursor(self, watch: Watch) -> Iterator[duckdb.DuckDBPyConnection]:
        too_slow = f"The query was stopped after {QUERY_SECONDS} s. Ask for less."
        try:
            with self._lock:
                self._connection = self._connection or self._load(watch)
                cursor = self._connection.cursor()
            with closing(cursor), watch.over(cursor, QUERY_SECONDS, too_slow):
                yield cursor
        except duckdb.OutOfMemoryException:
            raise UsageError(
                f"That needs more than the {MEMORY_MB:,} MB of memory that a query has."
            ) from None
        except duckdb.Error as error:
            if isinstance(error, duckdb.FatalException | duckdb.InternalException):
                self._connection = None
            raise UsageError(wording.problem(error)) from None

    def answer(
        self, query: Query, named: dict[Reference, Sequence[Source]], limit: int, watch: Watch
    ) -> Answer:
        with self.cursor(watch) as cursor:
            tables = list(dict.fromkeys(source for sources in named.values() for source in sources))
            mended = query.mend([column.name for source in tables for column in self.tables[source].columns])
            used = {source: query.used(self.tables[source].columns) for source in tables}
            views = {reference: f"{PREFIX}view_{number}" for number, reference in enumerate(named)}
            for reference, sources in named.items():
                selects = [self._select(cursor, self.tables[source], used[source]) for source in sources]
                cursor.execute(
                    f"CREATE TEMP VIEW {views[reference]} AS {' UNION ALL BY NAME '.join(selects)}"
                )
            try:
                answer = _fetch(cursor, query.on(views), limit)
            except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
                said = [wording.problem(error), self.advice(cursor, tables)]
                raise UsageError("\n".join(said).strip()) from None
            if answer.total > 1 and query.hides_its_groups():  # A model would guess which row is which.
                raise UsageError(f"Also SELECT what you GROUP BY.\n{self.advice(cursor, tables)}")
            answer.notes.extend(mended)
            for source in tables:
                answer.notes.extend(wording.notes(self.tables[source], used[source]))
            if answer.total <= 1 and all(cell in (None, 0) for row in answer.rows for cell in row):
                answer.notes.extend(self.outline(cursor, self.tables[source]) for source in tables[:4])
            return answer

    def advice(self, cursor: duckdb.DuckDBPyConnection, sources: list[Source]) -> str:
        tables = [self.tables[source] for source in sources[:4]]
        examples = wording.examples(tables[0]) if tables else []
        texts = [column for table in tables for column in table.columns if column.type == "VARCHAR"]
        reasons = [wording.note(said) for column in texts for said in column.notes][:3]
        return "\n".join([*(self.outline(cursor, table) for table in tables), *reasons, *examples])

    def outline(self, cursor: duckdb.DuckDBPyConnection, table: Table) -> str:
        first = _fetch(cursor, f"{self._select(cursor, table, table.columns)} LIMIT {wording.FIRST_ROWS}", 9)
        return wording.outline(table, first.rows)

    def _select(self, cursor: duckdb.DuckDBPyConnection, table: Table, columns: list[Column]) -> str:
        """Only these columns can be seen, so the others need no search for secrets."""
        with self._lock:
            for column in columns:
                if not column.screened:
                    screen(cursor, table, column, f"{PREFIX}masks_{id(column)}")
        selected = ", ".join(f"{column.sql} AS {quoted(column.name)}" for column in columns)
        return f"SELECT {selected or 'NULL AS ' + PREFIX} FROM {table.relation}"

    def _load(self, watch: Watch) -> duckdb.DuckDBPyConnection:
        # Small models compare dates as text, which the old casts allow.
        db = duckdb.connect(
            config={**CLOSED, "memory_limit": f"{MEMORY_MB}MB", "old_implicit_casting": "true"}
        )
        too_slow = f"The files took over {LOAD_SECONDS} s to read."
        with (
            tempfile.TemporaryDirectory(prefix="treadle-", ignore_cleanup_errors=True) as folder,
            watch.over(db, LOAD_SECONDS, too_slow),
        ):
            size = sum(source.size * (8 if source.format() == "parquet" else 1) for source in self._sources)
            home = "disk." if size > _IN_MEMORY else ""
            if home:
                db.execute(f"ATTACH {text(os.path.join(folder, 'tables.db'))} AS disk")
                db.execute(_WRITE_ONCE)
            for number, source in enumerate(self._sources):
                relation = f"{home}{PREFIX}{number}"
                if source.sheet and source.format() != "workbook":
                    raise UsageError(f"{source.name} has no sheets.")
                if source.format() in ("json", "parquet"):
                    self.tables[source] = structured.load(db, source, relation, Path(folder))
                else:
                    self.tables[source] = delimited.load(db, source, relation, Path(folder), watch)
        db.execute(LOCK)
        return db


def _fetch(cursor: duckdb.DuckDBPyConnection, sql: str, limit: int) -> Answer:
    """Only the rows and characters that can be shown leave the database."""
    result = cursor.sql(sql)
    names, types = result.columns, [str(kind) for kind in result.types]
    cells = [
        f"#{at}" if wording.is_scalar(kind) else f"left(#{at}::VARCHAR, {LONGEST_CELL + 1})"
        for at, kind in enumerate(types, 1)
    ]
    rows = result.project(", ".join(cells)).limit(limit + 1).fetchall()
    count = len(rows) if len(rows) <= limit else result.aggregate("count(*)").fetchall()[0][0]
    return Answer(names, types, rows[:limit], count, [])
