"""A store's database in Postgres, where its tables may stand beside others."""

from __future__ import annotations

import os
import queue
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

CONNECTIONS = 3  # at most, beside the one that holds the locks
_LOCK_KEY = "hashtextextended('treadle:' || %s, 0)"


class Postgres:
    now = "extract(epoch FROM clock_timestamp())::float8"

    def __init__(self, url: str) -> None:
        self._locks = _Link(url)
        self._held: set[str] = set()  # Postgres would let one connection take a lock twice
        self._links = [_Link(url) for _ in range(CONNECTIONS)]
        self._free: queue.LifoQueue[_Link] = queue.LifoQueue()  # so that one thread uses one connection
        for link in self._links:
            self._free.put(link)
        self.location = self._locks.location

    def execute(self, sql: str, values: Sequence[object] = (), *, durable: bool = False) -> list[Any]:
        with self._borrowed() as connection:
            if durable:
                connection.execute("RESET synchronous_commit")
            cursor = connection.execute(sql.replace("?", "%s"), values)
            rows = cursor.fetchall() if cursor.description else []
            if durable:
                connection.execute("SET synchronous_commit = off")
            return rows

    def create(self, table: str, schema: Sequence[str]) -> None:
        with self._borrowed() as connection:
            _create(connection, table, schema)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with self._locks.using() as connection:
            take = f"SELECT pg_try_advisory_lock({_LOCK_KEY})"
            if name in self._held or connection.execute(take, [name]).fetchone() != (True,):
                raise busy(name)
            self._held.add(name)
        try:
            yield
        finally:
            # If the connection is lost, so is the lock.
            with suppress(StoreError), self._locks.using() as connection:
                connection.execute(f"SELECT pg_advisory_unlock({_LOCK_KEY})", [name])
            self._held.discard(name)

    def lease(self, seconds: float) -> None:
        with self._locks.using() as connection:
            connection.execute(f"SET idle_session_timeout = {int(seconds * 1000)}")

    def scrub(self) -> None:
        """The server's own vacuuming does this."""

    def close(self) -> None:
        for link in (self._locks, *self._links):
            link.close()

    @contextmanager
    def _borrowed(self) -> Iterator[psycopg.Connection[Any]]:
        link = self._free.get()
        try:
            with link.using() as connection:
                yield connection
        finally:
            self._free.put(link)


class _Link:
    """One connection, made when it is needed, and again if it is lost."""

    def __init__(self, url: str) -> None:
        self.location = "postgresql://" + url.partition("://")[2].rpartition("@")[2].partition("?")[0]
        self._url = url
        self._turn = threading.RLock()
        self._connection: psycopg.Connection[Any] | None = None
        self._disconnect: Callable[[], object] = lambda: None
        self._process = 0

    @contextmanager
    def using(self) -> Iterator[psycopg.Connection[Any]]:
        with self._turn:
            try:
                yield self._connected()
            except psycopg.Error as error:
                reason = redact(str(error).replace(self._url, self.location)).strip()
                raise StoreError(f"Cannot use the store {self.location}: {reason}") from None

    def close(self) -> None:
        with self._turn:
            self._connection = None
            self._disconnect()

    def _connected(self) -> psycopg.Connection[Any]:
        if self._connection and self._process == os.getpid():
            with suppress(psycopg.OperationalError):
                # If the server hung up meanwhile, these read its last words and then fail. Neither waits.
                self._connection.pgconn.consume_input()
                self._connection.pgconn.consume_input()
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
