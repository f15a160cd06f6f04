"""Lock files that the system releases when their process dies, and that are removed after use."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

_held: set[int] = set()

if sys.platform == "win32":
    import msvcrt

    def _take(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _take(descriptor: int) -> None:
        # Unlike lockf, flock keeps threads apart too, and outlasts a tool that opens and closes the file.
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _disown() -> None:
        """A forked child must not keep its parent's locks alive."""
        while _held:
            os.close(_held.pop())

    os.register_at_fork(after_in_child=_disown)


def acquire(path: str) -> int | None:
    """A descriptor to give to `release`, or None if the lock is taken."""
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            _take(descriptor)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return None
        # The last holder may have removed the file since it was opened here.
        if os.fstat(descriptor).st_nlink:
            _held.add(descriptor)
            return descriptor
        os.close(descriptor)


def release(path: str, descriptor: int) -> None:
    if descriptor in _held:
        _held.remove(descriptor)
        with suppress(OSError):  # Windows does not remove an open file
            os.unlink(path)
        os.close(descriptor)
