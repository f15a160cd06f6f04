"""Ends a read that is silent for too long. httpx2 takes only one timeout for a whole response."""

from __future__ import annotations

import contextlib
import math
import socket
from collections.abc import Callable
from time import monotonic
from typing import Any

from treadle.core.effects import TransportError

_TICK = 0.5  # It looks now and then, since a timer for each chunk would cost more than the chunk.


class Watchdog:
    def __init__(self, sock: Any, call_later: Callable[[float, Callable[[], None]], object]) -> None:
        self.socket = sock  # None once the response is closed
        self._call_later = call_later
        self._due = math.inf
        self._watching = self._fired = False

    def start(self, seconds: float) -> None:
        self._due = monotonic() + seconds
        if not self._watching:
            self._watching = True
            self._call_later(_TICK, self.look)

    def stop(self) -> None:
        """The read is over. Raises if that was our doing."""
        self._due = math.inf
        if self._fired:
            raise TransportError("stalled", "it fell silent")

    def look(self) -> None:
        if self.socket and monotonic() < self._due:
            self._call_later(_TICK, self.look)
        elif sock := self.socket:
            self._fired = True
            # On a plain copy, since a TLS socket would pull its state from under the reader.
            with contextlib.suppress(OSError), socket.fromfd(sock.fileno(), sock.family, sock.type) as copy:
                copy.shutdown(socket.SHUT_RDWR)
