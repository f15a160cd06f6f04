"""Stops work on tables from another thread, or when its time is up."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

from treadle.core.errors import UsageError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

T = TypeVar("T")

_AGAIN = 0.05  # seconds. An interrupt is lost if it falls between two statements.


class Watch:
    def __init__(self) -> None:
        self._stopped = threading.Event()
        self._reason = "It was cancelled."

    def stop(self) -> None:
        self._stopped.set()

    def check(self) -> None:
        if self._stopped.is_set():
            raise UsageError(self._reason)

    def aside(self, work: Callable[[], T]) -> T:
        """Waits while another thread does the work, since one that is inside DuckDB does not see Ctrl-C."""
        from concurrent.futures import ThreadPoolExecutor, wait

        with ThreadPoolExecutor(1, "treadle-tables") as thread:
            try:
                job = thread.submit(work)
                while not job.done():
                    wait([job], _AGAIN)
            except BaseException:
                self.stop()
                raise
        return job.result()

    @contextlib.contextmanager
    def over(self, connection: DuckDBPyConnection, seconds: float, too_slow: str) -> Iterator[None]:
        done = threading.Event()

        def guard() -> None:
            for _ in range(round(seconds / _AGAIN)):
                if done.wait(_AGAIN):
                    return
                if self._stopped.is_set():
                    break
            else:
                self._reason = too_slow
                self.stop()
            while not done.wait(_AGAIN):
                connection.interrupt()

        self.check()
        thread = threading.Thread(target=guard, name="treadle-query", daemon=True)
        thread.start()
        try:
            yield
        except Exception:
            self.check()
            raise
        finally:
            done.set()
            thread.join()
