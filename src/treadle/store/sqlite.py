"""A store's database as a SQLite file that only its owner can read."""

from __future__ import annotations

import hashlib
import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from treadle.core.errors import StoreError
from treadle.store.database import busy
from treadle.store.schema import SCHEMA, check_format

T = TypeVar("T")

PATIENCE = 30  # seconds to wait for another process's write
_LONGEST_PAUSE = 0.05  # seconds
_SMALLEST_DATABASE = 512  # bytes

_databases: weakref.WeakSet[SQLite] = weakref.WeakSet()
_forking: list[SQLite] = []


class SQLite:
    now = "((julianday('now') - 2440587.5) * 86400)"

    def __init__(self, path: str) -> None:
        self.location = path
        self._turn = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._disconnect: Callable[[], object] = lambda: None
        self._inode = 0
        _databases.add(self)

    def execute(self, sql: str, values: Sequence[object] = (), *, durable: bool = False) -> list[Any]:
        return self._use(_execute, sql, values, durable)

    def scan(self, sql: str, values: Sequence[object]) -> list[Any]:
        """On a connection of its own. The usual one stays open, since the last to close locks the file."""
        self._use(lambda _: None)
        with closing(SQLite(self.location)) as aside:
            return aside.execute(sql, values)

    def create(self, name: str, schema: Sequence[str]) -> None:
        self._use(_create, name, schema)

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        from filelock import FileLock, Timeout  # Only a program that runs a saved chat pays for the import.

        path = f"{self.location}-lock-{hashlib.sha256(name.encode()).hexdigest()[:24]}"
        lock = FileLock(path, mode=0o600, thread_local=False, blocking=False)

        def acquire(_: sqlite3.Connection) -> None:
            try:
                lock.acquire()
            except Timeout:
                raise busy(name) from None

        self._use(acquire)  # Connecting makes the folder, and puts nothing beside a file that is not a store.
        try:
            yield
        finally:
            if lock.is_locked:  # which it is not in a forked child
                with suppress(OSError):  # Windows does not remove an open file.
                    os.unlink(path)
                lock.release()

    def lease(self, seconds: float) -> None:
        """A file's locks last as long as their process."""

    def scrub(self) -> None:
        for _ in _attempts():
            [(is_blocked, *_)] = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not is_blocked:
                return

    def close(self) -> None:
        with self._turn:
            self._connection = None
            self._disconnect()

    def _use(self, work: Callable[..., T], *arguments: object) -> T:
        """The wait for another process is here and not in SQLite, so other threads can read meanwhile."""
        for _ in _attempts():
            try:
                with self._turn:
                    return work(self._connected(), *arguments)
            except (sqlite3.Error, OSError) as error:
                failure = error
                if not getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                    break
        raise self._explain(failure) from failure

    def _connected(self) -> sqlite3.Connection:
        # If the file was removed or replaced, what is written to the old one would be lost without a word.
        with suppress(FileNotFoundError):
            if self._connection and os.stat(self.location).st_ino == self._inode:
                return self._connection
        self.close()
        os.makedirs(os.path.dirname(self.location), 0o700, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(self.location, os.O_CREAT | os.O_EXCL, 0o600))
        status = os.stat(self.location)
        if 0 < status.st_size < _SMALLEST_DATABASE:  # SQLite would overwrite a file of one byte
            raise self._foreign()
        # In a read-only folder, SQLite cannot make its side files, and reads only what it takes as frozen.
        frozen = not os.access(os.path.dirname(self.location), os.W_OK) and not os.path.exists(
            f"{self.location}-wal"
        )
        address = Path(self.location).absolute().as_uri() + "?immutable=1" if frozen else self.location
        connection = sqlite3.connect(
            address, uri=frozen, timeout=0, isolation_level=None, check_same_thread=False
        )
        self._disconnect = weakref.finalize(self, connection.close)
        try:
            self._prepare(connection)
        except BaseException:
            self.close()
            raise
        self._connection = connection
        self._inode = 0 if frozen else status.st_ino  # Its owner may change it, so each use opens it anew.
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        if not _tables(connection):
            os.chmod(self.location, 0o600)  # SQLite gives the files beside it the same mode
            _create(connection, "treadle_format", SCHEMA)
        if "treadle_format" not in _tables(connection):
            raise self._foreign()
        check_format(connection.execute("SELECT version FROM treadle_format").fetchone()[0], self.location)
        connection.execute("PRAGMA journal_mode = WAL").fetchall()
        connection.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA fullfsync = 1; PRAGMA secure_delete = 1"
        )

    def _foreign(self) -> StoreError:
        return StoreError(f"{self.location} is not a Treadle store, so it was left alone. Use another path.")

    def _explain(self, error: sqlite3.Error | OSError) -> StoreError:
        code = getattr(error, "sqlite_errorname", "")
        if code == "SQLITE_NOTADB":
            return self._foreign()
        if code.startswith("SQLITE_CORRUPT"):
            return StoreError(f"{self.location} is damaged. Restore it from a backup, or move it aside.")
        if code in ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"):
            return StoreError(
                f"Cannot save to {self.location}: the disk is full, or refused the write. "
                "What was saved before is safe. Free some space, then resume the chat."
            )
        return StoreError(f"Cannot use the store {self.location}: {getattr(error, 'strerror', error)}.")


def _tables(connection: sqlite3.Connection) -> list[str]:
    return [name for (name,) in connection.execute("SELECT name FROM sqlite_master")]


def _create(connection: sqlite3.Connection, name: str, schema: Sequence[str]) -> None:
    if name in _tables(connection):  # Without waiting for another process's write.
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if name not in _tables(connection):
            for statement in schema:
                connection.execute(statement)


def _execute(connection: sqlite3.Connection, sql: str, values: Sequence[object], durable: bool) -> list[Any]:
    if not durable:
        return connection.execute(sql, values).fetchall()
    connection.execute("PRAGMA synchronous = FULL")
    try:
        return connection.execute(sql, values).fetchall()
    finally:
        connection.execute("PRAGMA synchronous = NORMAL")


def _attempts() -> Iterator[None]:
    """One at once, and then more after growing pauses, until patience runs out."""
    yield
    deadline, pause = time.monotonic() + PATIENCE, 0.001
    while time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
        yield


def _before_fork() -> None:
    """A connection that crosses a fork can corrupt its file, so each side makes a new one."""
    for database in list(_databases):
        database._turn.acquire()
        _forking.append(database)
        database.close()


def _after_fork() -> None:
    while _forking:
        _forking.pop()._turn.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)
