"""Waiting for a database server to come back."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TypeVar

from treadle.store import Disconnected

PATIENCE = 60.0  # seconds
_PAUSE = 0.25  # seconds between tries

T = TypeVar("T")


def outlast(action: Callable[[], T], leaving: threading.Event | None = None) -> T:
    """Try until the server answers, patience runs out or `leaving` is set.

    A try that failed may still have been committed, so the action must be safe to do twice.
    """
    deadline = None
    while True:
        try:
            return action()
        except Disconnected:
            deadline = deadline or time.monotonic() + PATIENCE
            if time.monotonic() > deadline or (leaving or threading.Event()).wait(_PAUSE):
                raise
