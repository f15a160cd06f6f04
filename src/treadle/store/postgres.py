"""A store's database in Postgres, where its tables may stand beside others."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from treadle.core.errors import StoreError, needs_extra
from treadle.core.secrets import redact
from treadle.store.sql import SCHEMA, busy, check_format

try:
    import psycopg
except ImportError:
    raise needs_extra("batch", "A Postgres store") from None

_LOCK_KEY = "hashtextextended('treadle:' || ?, 0)"


class Postgres:
    now = "extract(epoch FROM clock_timestamp())::float8"

    def __init__(self, url: str) -> None:
        self.location = "postgresql://" + url.partition("://")[2].rpartition("@")[2].partition("?")[0]
        self._url = url
        self._turn = threading.RLock()
        self._connection: psycopg.Connection[Any] | None = None
        self._disconnect: Callable[[], object] = lambda: None
        self._process = 0
        self._held: set[str] = set()  # Postgres would let one connection take a lock twice

    def execute(self, sql: str, values: Sequence[object] = (), *, durable: bool = False) -> list[Any]:
        with self._using() as connection:
            if durable:
                connection.execute("RESET synchronous_commit")
            cursor = connection.execute(sql.replace("?", "%s"), values)
            rows = cursor.fetchall() if cursor.description else []
            if durable:
                connection.execute("SET synchronous_commit = off")
            return rows

    def create(self, table: str, schema: Sequence[str]) -> None:
        with self._using() as connection:
            _create(connection, table, schema)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with self._turn:
            with suppress(StoreError):
                self.execute("SELECT 1")  # finds out if the server hung up while the chat was idle
            if (
                name in self._held
                or not self.execute(f"SELECT pg_try_advisory_lock({_LOCK_KEY})", [name])[0][0]
            ):
                raise busy(name)
            self._held.add(name)
        try:
            yield
        finally:
            # If the connection is lost, so is the lock.
            with self._turn, suppress(StoreError):
                self._held.discard(name)
                self.execute(f"SELECT pg_advisory_unlock({_LOCK_KEY})", [name])

    def scrub(self) -> None:
        """The server's own vacuuming does this."""

    def close(self) -> None:
        with self._turn:
            self._connection = None
            self._disconnect()

    @contextmanager
    def _using(self) -> Iterator[psycopg.Connection[Any]]:
        with self._turn:
            try:
                yield self._connected()
            except psycopg.Error as error:
                reason = redact(str(error).replace(self._url, self.location)).strip()
                raise StoreError(f"Cannot use the store {self.location}: {reason}") from None

    def _connected(self) -> psycopg.Connection[Any]:
        if self._connection and not self._connection.closed and self._process == os.getpid():
            return self._connection
        self.close()
        connection = psycopg.connect(self._url, autocommit=True, connect_timeout=10)
        self._process = os.getpid()
        self._disconnect = weakref.finalize(self, _close, connection, self._process)
        _create(connection, "treadle_format", SCHEMA)
        check_format(connection.execute("SELECT version FROM treadle_format").fetchall()[0][0], self.location)
        connection.execute("SET synchronous_commit = off")
        self._connection = connection
        return connection


def _create(connection: psycopg.Connection[Any], table: str, schema: Sequence[str]) -> None:
    def missing() -> bool:
        found = "SELECT 1 FROM pg_tables WHERE tablename = %s AND schemaname = ANY(current_schemas(false))"
        return not connection.execute(found, [table]).fetchall()

    if missing():
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('treadle', 0))")
            if missing():
                for statement in schema:
                    connection.execute(statement)


def _close(connection: psycopg.Connection[Any], process: int) -> None:
    if process == os.getpid():  # in a forked child, this would hang up on the parent
        connection.close()
