"""Ends a read that is silent for too long. httpx2 takes only one timeout for a whole response."""

from __future__ import annotations

import math
from collections.abc import Callable
from time import monotonic

from treadle.drivers import http

_TICK = 0.5  # It looks now and then, since a timer for each chunk would cost more than the chunk.


class Watchdog:
    def __init__(self, line: http.Line, call_later: Callable[[float, Callable[[], None]], object]) -> None:
        self.line: http.Line | None = line  # None once the response is closed
        self._call_later = call_later
        self._due = math.inf
        self._watching = self._fired = False

    def start(self, seconds: float | None) -> None:
        if seconds:
            self._due = monotonic() + seconds
            if not self._watching:
                self._watching = True
                self._call_later(_TICK, self.look)

    def stop(self) -> None:
        """The read is over. Raises if that was our doing."""
        self._due = math.inf
        if self._fired:
            raise http.stalled()

    def look(self) -> None:
        if self.line and monotonic() < self._due:
            self._call_later(_TICK, self.look)
        elif (line := self.line) and line.socket:
            self._fired = True
            line.abort()
