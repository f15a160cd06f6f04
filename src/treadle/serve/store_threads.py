"""Threads for whatever waits for the store, so that no other work waits behind it.

Waking a thread, and being woken by it, costs more than a usual query. So the calls that have come meanwhile
go to one thread together. If one of them is slow, the rest are given more threads.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
_Call = tuple[asyncio.Future[Any], Callable[[], object]]

_SLOW_SECONDS = 0.01

_threads = ThreadPoolExecutor(1000, "treadle-store")
# A loop is here while it has a batch going, with the calls for its next.
_gathering: dict[asyncio.AbstractEventLoop, deque[_Call]] = {}


def on_store_thread(function: Callable[..., T], *arguments: Any, **options: Any) -> asyncio.Future[T]:
    loop = asyncio.get_running_loop()
    if loop not in _gathering:
        _gathering[loop] = deque()
        loop.call_soon(_send_next, loop)
    outcome = loop.create_future()
    _gathering[loop].append((outcome, partial(function, *arguments, **options)))
    return outcome


def _send_next(loop: asyncio.AbstractEventLoop) -> None:
    if calls := _gathering.pop(loop):
        _gathering[loop] = deque()
        _Batch(loop, calls).add_threads(1)


class _Batch:
    def __init__(self, loop: asyncio.AbstractEventLoop, calls: deque[_Call]) -> None:
        self._loop = loop
        self._calls = calls
        self._made: deque[tuple[asyncio.Future[Any], Callable[[Any], None], object]] = deque()
        self._holds_up_next = True

    def add_threads(self, count: int) -> None:
        self._loop.call_later(_SLOW_SECONDS, self._on_slow, count)
        for _ in range(min(count, len(self._calls))):
            _threads.submit(self._work)

    def _on_slow(self, threads: int) -> None:
        if self._calls:  # If calls are still ending, the threads are only busy, and many more would not help.
            self.add_threads(threads if self._made else 4 * threads)
        self._hand_over()

    def _work(self) -> None:
        with contextlib.suppress(IndexError):  # None is left.
            while True:
                self._make(*self._calls.popleft())
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._hand_over)

    def _make(self, outcome: asyncio.Future[Any], call: Callable[[], object]) -> None:
        if not outcome.cancelled():
            try:
                self._made.append((outcome, outcome.set_result, call()))
            except BaseException as error:
                self._made.append((outcome, outcome.set_exception, error))

    def _hand_over(self) -> None:
        while self._made:
            outcome, settle, value = self._made.popleft()
            if not outcome.cancelled():
                settle(value)
        if self._holds_up_next:
            self._holds_up_next = False
            self._loop.call_soon(_send_next, self._loop)  # Those who were just answered may ask again first.
