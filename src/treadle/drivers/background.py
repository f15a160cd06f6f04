"""The process's daemon threads. A hung tool on one never keeps the program from exiting."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

_IDLE_SECONDS = 5.0


class _Threads:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.idle: list[SimpleQueue[Callable[[], object]]] = []
        self.loop: AbstractEventLoop | None = None
        self.alarms: dict[Callable[[], object], float] = {}
        self.next_look = math.inf  # at the alarms. Infinite if no thread is watching them.
        self.look_sooner: SimpleQueue[None] = SimpleQueue()


_threads = _Threads()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's threads.
    os.register_at_fork(after_in_child=lambda: _Threads.__init__(_threads))


def submit(work: Callable[[], object]) -> None:
    """Run on an idle thread, or a new one. There is no queue in which to wait behind a hung tool."""
    try:
        inbox = _threads.idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="treadle-worker", daemon=True).start()
    inbox.put(work)


def _serve(inbox: SimpleQueue[Callable[[], object]]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            try:
                return _threads.idle.remove(inbox)
            except ValueError:  # Taken at this very moment, so work is on its way.
                continue
        _threads.idle.append(inbox)


def loop() -> AbstractEventLoop:
    """One lasting event loop, so that what an async tool keeps between calls stays usable."""
    import asyncio

    with _threads.lock:
        if _threads.loop is None:
            _threads.loop = asyncio.new_event_loop()
            threading.Thread(target=_threads.loop.run_forever, name="treadle-loop", daemon=True).start()
        return _threads.loop


def on_loop(other: AbstractEventLoop | None = None) -> bool:
    """Whether the caller is running on that loop, or on this other one."""
    import asyncio

    try:
        return asyncio.get_running_loop() is (other or _threads.loop)
    except RuntimeError:
        return False


def call_on(loop: AbstractEventLoop, callback: Callable[..., object], *arguments: object) -> None:
    """From any thread. It is called at once on the loop's own, since waking a loop takes system calls."""
    if on_loop(loop):
        callback(*arguments)
    else:
        loop.call_soon_threadsafe(callback, *arguments)


def set_alarm(ring: Callable[[], object], when: float) -> None:
    """Call `ring` soon after this monotonic time. Cheap enough to set and clear for every request."""
    with _threads.lock:
        _threads.alarms[ring] = when
        if when < _threads.next_look:
            if _threads.next_look == math.inf:
                submit(_watch)
            _threads.next_look = when
            _threads.look_sooner.put(None)


def clear_alarm(ring: Callable[[], object]) -> None:
    with _threads.lock:
        _threads.alarms.pop(ring, None)


def _watch() -> None:
    pause = 0.0
    while pause != math.inf:
        with contextlib.suppress(Empty):
            _threads.look_sooner.get(timeout=min(max(pause, 0.0), _IDLE_SECONDS))
        with _threads.lock:
            now = time.monotonic()
            for ring, when in list(_threads.alarms.items()):
                if when <= now:
                    del _threads.alarms[ring]
                    ring()
            # It stays a moment for an alarm that was cleared, or each request would wake it anew.
            if not now < _threads.next_look < now + _IDLE_SECONDS:
                _threads.next_look = min(_threads.alarms.values(), default=math.inf)
            pause = _threads.next_look - now
