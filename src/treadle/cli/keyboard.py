"""The person's keyboard, which is still there when stdin is a pipe."""

from __future__ import annotations

import os
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

if sys.platform != "win32":
    import termios


class Keyboard:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def read_line(self, given_up: threading.Event) -> str | None:
        """The next line; None at Ctrl-D, or once the wait is given up."""
        while sys.platform != "win32" and not select.select([self._descriptor], [], [], 0.1)[0]:
            if given_up.is_set():
                return None
        return os.read(self._descriptor, 4096).decode(errors="replace") or None

    def discard_typed(self) -> None:
        if sys.platform != "win32":
            termios.tcflush(self._descriptor, termios.TCIFLUSH)

    @contextmanager
    def echo(self, on: bool) -> Iterator[None]:
        if sys.platform == "win32":
            yield
            return
        before = termios.tcgetattr(self._descriptor)
        local_modes = before[3] | termios.ECHO if on else before[3] & ~termios.ECHO
        termios.tcsetattr(self._descriptor, termios.TCSANOW, [*before[:3], local_modes, *before[4:]])
        try:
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
