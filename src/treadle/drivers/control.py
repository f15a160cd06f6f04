"""How a run is stopped from outside its flow: by a deadline, a cancel, or a new run on its chat."""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from treadle.core.effects import Flow
from treadle.core.errors import UsageError

if TYPE_CHECKING:
    from asyncio import Task


class Halt(BaseException):
    """Thrown into a flow whose time is up or which was cancelled. No `except Exception` stops it."""


class Control:
    def __init__(self) -> None:
        self.cancelled = False
        self.deadline = math.inf
        self.wake: Callable[[], object] | None = None  # set by the driver; safe from any thread
        self.flow: Flow[Any] | None = None
        self.stream: Callable[[], object] = lambda: None  # a weak reference to the async stream
        self._parked_on: int | None = None
        self._reader: Task[Any] | None = None
        self._stopped_for = 0.0

    def cancel(self) -> None:
        self.cancelled = True
        if wake := self.wake:
            wake()

    def check(self) -> None:
        if self.cancelled or (self.deadline != math.inf and time.monotonic() >= self.deadline):
            raise Halt

    @contextmanager
    def within(self, seconds: float | None) -> Iterator[None]:
        outer, stopped_for = self.deadline, self._stopped_for
        if seconds is not None:
            self.deadline = min(outer, time.monotonic() + seconds)
        try:
            yield
        finally:
            self.deadline = outer + self._stopped_for - stopped_for

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        deadline, self.deadline, since = self.deadline, math.inf, time.monotonic()
        try:
            yield
        finally:
            seconds = time.monotonic() - since
            self._stopped_for += seconds
            self.deadline = deadline + seconds

    def park(self, reader: Task[Any] | None = None) -> None:
        """The consumer has an event, and may never come back for the next."""
        self._parked_on, self._reader = threading.get_ident(), reader

    def unpark(self) -> None:
        self._parked_on = self._reader = None
        if self.flow is None:
            raise UsageError("This stream was dropped when its chat was used again. Finish a stream first.")

    def drop_if_abandoned(self) -> None:
        """A thread or task that left a stream half read and uses the chat again is done with that stream."""
        if self.flow and self._parked_on == threading.get_ident() and not self._held_by_another_task():
            flow, self.flow = self.flow, None
            flow.close()

    def _held_by_another_task(self) -> bool:
        if self._reader is None or self._reader.done() or self.stream() is None:
            return False
        return self._reader is not sys.modules["asyncio"].current_task(self._reader.get_loop())
