"""The person's keyboard, which is still there when stdin is a pipe."""

from __future__ import annotations

import os
import select
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress

if sys.platform != "win32":
    import termios

_POLL_SECONDS = 0.02
_PAUSE_SECONDS = 1.0  # without a key, after which someone has stopped typing


class Keyboard:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._set_aside = b""
        self._last_key = float("-inf")

    def read_line(self, given_up: threading.Event) -> str | None:
        """The next line; None at Ctrl-D, or once the wait is given up."""
        while sys.platform != "win32" and not self._has_input(_POLL_SECONDS):
            if given_up.is_set():
                return None
        return os.read(self._descriptor, 4096).decode(errors="replace") or None

    def read_keys(self) -> bytes | None:
        """Those that come within a moment; None once the terminal is closed."""
        if not self._has_input(_POLL_SECONDS):
            return b""
        self._last_key = time.monotonic()
        return os.read(self._descriptor, 4096) or None

    def key_by_key(self) -> AbstractContextManager[None]:
        return nullcontext() if sys.platform == "win32" else self._local_mode(termios.ICANON, False)

    def put_back(self, keys: str) -> None:
        self._set_aside = keys.encode() + self._set_aside

    def set_aside_typed(self, given_up: threading.Event) -> None:
        """Take what has been typed so far, a half line too, and the rest of it if keys are still coming."""
        if sys.platform == "win32":
            return
        with self.key_by_key():
            patience = max(0.0, self._last_key + _PAUSE_SECONDS - time.monotonic())
            while not given_up.is_set() and self._has_input(patience):
                keys = os.read(self._descriptor, 4096)
                if not keys:  # The terminal was closed.
                    return
                self._set_aside += keys
                patience = _PAUSE_SECONDS

    def take_set_aside(self) -> str:
        keys, self._set_aside = self._set_aside, b""
        return keys.decode(errors="replace")

    def echo(self, on: bool) -> AbstractContextManager[None]:
        return nullcontext() if sys.platform == "win32" else self._local_mode(termios.ECHO, on)

    def _has_input(self, seconds: float) -> bool:
        return bool(select.select([self._descriptor], [], [], seconds)[0])

    @contextmanager
    def _local_mode(self, flag: int, on: bool) -> Iterator[None]:
        before = termios.tcgetattr(self._descriptor)
        modes = before[3] | flag if on else before[3] & ~flag
        try:
            termios.tcsetattr(self._descriptor, termios.TCSANOW, [*before[:3], modes, *before[4:]])
            yield
        finally:
            with suppress(termios.error):  # The terminal may have been closed.
                termios.tcsetattr(self._descriptor, termios.TCSANOW, before)


@contextmanager
def open_keyboard() -> Iterator[Keyboard | None]:
    """None if nobody could see a question and answer it."""
    descriptor = _open() if sys.stderr.isatty() else None
    try:
        yield None if descriptor is None or _in_background(descriptor) else Keyboard(descriptor)
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _open() -> int | None:
    try:
        if sys.stdin and sys.stdin.isatty():
            return os.dup(sys.stdin.fileno())
        return os.open("CONIN$" if sys.platform == "win32" else "/dev/tty", os.O_RDWR)
    except OSError:
        return None


def _in_background(descriptor: int) -> bool:
    """A job started with & would be suspended for touching the terminal."""
    try:
        return sys.platform != "win32" and os.tcgetpgrp(descriptor) != os.getpgrp()
    except OSError:
        return False
