"""The queue, on DBOS. It carries only row numbers, and each run of a batch has a new one."""

from __future__ import annotations

import logging
import os
import sqlite3
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from treadle import StoreError, UsageError, needs_extra, redact
from treadle.secrets import remember_url
from treadle.store import Disconnected

try:
    import dbos
    import sqlalchemy
    from dbos import DBOS, DBOSClient, DBOSConfig, DBOSPortableJSONSerializer, EnqueueOptions
except ImportError:
    raise needs_extra("batch", "Running a batch") from None

# Left to itself, DBOS takes this from a hash of the code, and a worker then skips rows from other installs.
VERSION = "1"
POLL = 0.1  # seconds
_LAST_WRITES = 5  # seconds
_WORKFLOW = "treadle_row"
_ONLY_ONE = (
    "DBOS allows one application in a process, and one is running. Give the batch a process of its own."
)

RowRunner = Callable[[str, int, int], None]  # takes the run, the row's number and the concurrency

_runners: dict[str, RowRunner] = {}
_row_threads: set[threading.Thread] = set()
_in_use = threading.Lock()


def _run_row(run: str, number: int, concurrency: int) -> None:
    # No DBOS steps: an interrupted step runs again, while the chat's log knows what has started.
    _row_threads.add(threading.current_thread())
    _runners[DBOS.executor_id](run, number, concurrency)


class Queue:
    """`where` is a Postgres URL, or a path for SQLite. Only processes with the same `agent` share rows.

    Use it on the thread that made it.
    """

    def __init__(self, where: str, agent: str) -> None:
        remember_url(where)
        self._application = f"treadle-{agent}"
        self._version = f"{self._application}-{VERSION}"
        self._serializer = DBOSPortableJSONSerializer()  # the default, pickle, would run what it reads
        self._stopping = threading.Event()
        self._url, self._engine = _connect(where, self._stopping)
        # What matters to the user comes through the ledger, not as DBOS's lines across the progress bar.
        if not logging.getLogger("dbos").handlers:
            logging.getLogger("dbos").addHandler(logging.NullHandler())
        with _explained():
            DBOS.migrate(self._url)
            self._client = DBOSClient(
                system_database_engine=self._engine,
                serializer=self._serializer,
                application_name=self._application,
                retry_connection_errors=False,
            )

    def close(self) -> None:
        self._stopping.set()
        self._client.destroy()
        self._engine.dispose()

    @contextmanager
    def launched(self, worker: str, runner: RowRunner | None) -> Iterator[None]:
        """Take rows as this worker. With no runner, only be ready to recover those of others."""
        config: DBOSConfig = {
            "name": self._application,
            "application_version": self._version,
            "executor_id": worker,
            "system_database_url": self._url,
            "system_database_engine": self._engine,
            "serializer": self._serializer,
            "run_migrations": False,
            "use_listen_notify": False,
            "notification_listener_polling_interval_sec": 0.1,  # shutting down waits for this
            "enable_otlp": False,
            "log_level": "WARNING",
        }
        with ExitStack() as stack:
            if not _in_use.acquire(blocking=False):
                raise UsageError(_ONLY_ONE)
            stack.callback(_in_use.release)
            DBOS(config=config)
            if DBOS.executor_id != worker:
                raise UsageError(_ONLY_ONE)
            stack.callback(_shut_down, self._stopping)
            DBOS.workflow(name=_WORKFLOW)(_run_row)
            if runner:
                _runners[worker] = runner
                stack.callback(_runners.pop, worker)
            else:
                DBOS.listen_queues([])
            with _explained():
                DBOS.launch()
            yield

    def open(self, run: str, concurrency: int) -> None:
        # A worker claims as many rows again as it runs, so that none of its slots waits for a poll.
        with _explained():
            self._client.register_queue(run, worker_concurrency=2 * concurrency, polling_interval_sec=POLL)

    def put(self, run: str, numbers: Collection[int], concurrency: int) -> None:
        with _explained(), self._engine.begin() as connection:
            for number in numbers:
                options: EnqueueOptions = {
                    "workflow_name": _WORKFLOW,
                    "workflow_id": f"{number}-{uuid.uuid4().hex}",
                    "queue_name": run,
                    "app_version": self._version,
                    "priority": number,
                }
                self._client.enqueue_in_transaction(connection, options, run, number, concurrency)

    def taken(self, run: str) -> dict[int, str | None]:
        """The rows in the queue, each with the worker that has taken it, if one has."""
        with _explained():
            active = self._workflows(queue_name=run, status=["PENDING", "ENQUEUED"])
        rows: dict[int, str | None] = {}
        for workflow in active:
            number = int(workflow.workflow_id.partition("-")[0])
            rows[number] = workflow.executor_id if workflow.status == "PENDING" else rows.get(number)
        return rows

    def recover(self, dead: Collection[str]) -> None:
        """Take rows back from dead workers, which DBOS does not notice."""
        with _explained():
            DBOS.recover_workflows(list(dead))

    def remove(self, run: str) -> None:
        with _explained():
            self._client.delete_queue(run)
            while page := self._workflows(queue_name=run, limit=1000):
                self._client.delete_workflows([workflow.workflow_id for workflow in page])

    def _workflows(self, **filters: Any) -> list[Any]:
        return self._client.list_workflows(load_input=False, load_output=False, **filters)


def _shut_down(stopping: threading.Event) -> None:
    """DBOS does not wait for a workflow's last write, which would be left queueing for a closed pool."""
    stopping.set()
    DBOS.destroy()
    deadline = time.monotonic() + _LAST_WRITES
    while _row_threads:
        _row_threads.pop().join(max(0, deadline - time.monotonic()))


def _patient_pool(stopping: threading.Event) -> type[sqlalchemy.Pool]:
    """DBOS's threads wait here for a server that is away, and then DBOS repeats the statement that it lost.

    Its own waiting grows to sleeps of a minute, which would hold up rows and the process's exit.
    """
    owner = threading.current_thread()  # which has patience of its own, and must be able to give up

    class PatientPool(sqlalchemy.QueuePool):
        def connect(self) -> sqlalchemy.PoolProxiedConnection:
            while True:
                try:
                    return super().connect()
                except (StoreError, sqlalchemy.exc.TimeoutError):
                    if threading.current_thread() is owner:
                        raise
                if stopping.wait(POLL):
                    raise SystemExit  # It ends only this thread, and without a traceback.

    return PatientPool


def _connect(where: str, stopping: threading.Event) -> tuple[str, sqlalchemy.Engine]:
    if "://" in where:
        from treadle.store import postgres

        def connect() -> Any:
            # A worker frozen inside a transaction must not keep its rows locked.
            connection = postgres.connect(where, "SET idle_in_transaction_session_timeout = '10s'")
            connection.autocommit = False
            return connection

        url = "postgresql://" + where.partition("://")[2]
        options = {"pool_size": 3, "max_overflow": 0, "pool_pre_ping": True, "pool_timeout": 10}
        pool = _patient_pool(stopping)
        return url, sqlalchemy.create_engine(
            "postgresql+psycopg://", creator=connect, poolclass=pool, **options
        )

    def connect_file() -> Any:
        connection = sqlite3.connect(where, timeout=30, isolation_level="IMMEDIATE", check_same_thread=False)
        # Each run starts with an empty file, so nothing needs to reach the disk.
        connection.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
        return connection

    Path(f"{where}-journal").unlink(missing_ok=True)
    os.close(os.open(where, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
    url = sqlalchemy.URL.create("sqlite", database=where).render_as_string()
    # With one connection, threads wait their turn in the pool, and not in SQLite's ever longer sleeps.
    return url, sqlalchemy.create_engine(url, creator=connect_file, pool_size=1, max_overflow=0)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (sqlalchemy.exc.SQLAlchemyError, dbos.error.DBOSException) as error:
        crowded = isinstance(error, sqlalchemy.exc.TimeoutError)  # by threads that are trying to connect
        lost = crowded or getattr(error, "connection_invalidated", False)
        reason = redact(str(getattr(error, "orig", error)))
        raise (Disconnected if lost else StoreError)(f"Cannot use the batch's queue: {reason}") from None
