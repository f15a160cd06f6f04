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
from treadle.core.secrets import redact, remember_url
from treadle.store.database import Disconnected, busy
from treadle.store.schema import SCHEMA, check_format

try:
    import psycopg
except ImportError:
    raise needs_extra("batch", "A Postgres store") from None

CONNECTIONS = 3  # at most, beside the one that holds the locks
_LOCK_KEY = "hashtextextended('treadle:' || %s, 0)"
_DURABLE = """SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""
# A server that is unplugged says nothing, and by default the system waits hours for it.
_TIMEOUTS: dict[str, Any] = {
    "connect_timeout": 10,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 4,
    "tcp_user_timeout": 30_000,
}


def connect(url: str, *setup: str) -> psycopg.Connection[Any]:
    """A connection in autocommit, on which these statements have been run."""
    try:
        connection = psycopg.connect(url, autocommit=True, **_TIMEOUTS)
        for statement in (_DURABLE, *setup):
            connection.execute(statement)
    except psycopg.Error as error:
        raise _explain(error, url, lost=isinstance(error, psycopg.OperationalError)) from None
    return connection


class Postgres:
    now = "extract(epoch FROM clock_timestamp())::float8"

    def __init__(self, url: str) -> None:
        remember_url(url)
        self._locks = _Link(url)
        self._held: set[str] = set()  # Postgres would let one connection take a lock twice
        self._links = [_Link(url) for _ in range(CONNECTIONS)]
        self._free: queue.LifoQueue[_Link] = queue.LifoQueue()  # so that one thread uses one connection
        for link in self._links:
            self._free.put(link)
        self._scanning = threading.Semaphore(CONNECTIONS - 1)
        self.location = self._locks.location

    def execute(self, sql: str, values: Sequence[object] = (), *, durable: bool = False) -> list[Any]:
        """Every commit is durable. A client outlives the server's crash, and would build on what was lost."""
        with self._borrowed() as connection:
            cursor = connection.execute(sql.replace("?", "%s"), values)
            return cursor.fetchall() if cursor.description else []

    def scan(self, sql: str, values: Sequence[object]) -> list[Any]:
        with self._scanning:  # so that searches never have every connection
            return self.execute(sql, values)

    def create(self, name: str, schema: Sequence[str]) -> None:
        with self._borrowed() as connection:
            _create(connection, name, schema)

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
        expiry = f"SET idle_session_timeout = {int(seconds * 1000)}"
        self._locks.setup = (expiry,)  # A connection made before the next renewal must expire too.
        with self._locks.using() as connection:
            connection.execute(expiry)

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
        self.location = _location(url)
        self.setup: tuple[str, ...] = ()  # run on each new connection
        self._url = url
        self._turn = threading.RLock()
        self._connection: psycopg.Connection[Any] | None = None
        self._disconnect: Callable[[], object] = lambda: None
        self._ready_in: int | None = None  # the process that may use the connection

    @contextmanager
    def using(self) -> Iterator[psycopg.Connection[Any]]:
        with self._turn:
            try:
                yield self._connected()
            except psycopg.Error as error:
                lost = not self._connection or self._connection.closed
                raise _explain(error, self._url, lost=lost) from None

    def close(self) -> None:
        with self._turn:
            self._connection = self._ready_in = None
            self._disconnect()

    def _connected(self) -> psycopg.Connection[Any]:
        if self._connection and self._ready_in == os.getpid():
            with suppress(psycopg.OperationalError):
                # If the server hung up meanwhile, these read its last words and then fail. Neither waits.
                self._connection.pgconn.consume_input()
                self._connection.pgconn.consume_input()
                return self._connection
        self.close()
        self._connection = connection = connect(self._url, *self.setup)
        self._disconnect = weakref.finalize(self, _close, connection, os.getpid())
        _create(connection, "treadle_format", SCHEMA)
        check_format(connection.execute("SELECT version FROM treadle_format").fetchall()[0][0], self.location)
        self._ready_in = os.getpid()
        return connection


def _location(url: str) -> str:
    return "postgresql://" + url.partition("://")[2].rpartition("@")[2].partition("?")[0]


def _explain(error: psycopg.Error, url: str, *, lost: bool) -> StoreError:
    reason = redact(str(error).replace(url, _location(url))).strip()
    return (Disconnected if lost else StoreError)(f"Cannot use the store {_location(url)}: {reason}")


def _create(connection: psycopg.Connection[Any], name: str, schema: Sequence[str]) -> None:
    def missing() -> bool:
        found = "SELECT 1 FROM pg_class WHERE relname = %s AND pg_table_is_visible(oid)"
        return not connection.execute(found, [name]).fetchall()

    if missing():
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(hashtextextended('treadle', 0))")
            if missing():
                for statement in schema:
                    connection.execute(statement)


def _close(connection: psycopg.Connection[Any], process: int) -> None:
    if process == os.getpid():  # in a forked child, this would hang up on the parent
        connection.close()
