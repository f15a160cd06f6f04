"""Drives a flow on the caller's thread, with blocking I/O. It needs no event loop, and minds none."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Generator
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from treadle.core.effects import Flow, Head, Invoke, Read, Release, Send, Spawn, Wait
from treadle.drivers import background
from treadle.drivers.control import Control, Halt
from treadle.drivers.jobs import Job

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from treadle.drivers.threads_http import Connection

T = TypeVar("T")


def stream(flow: Flow[Any], control: Control) -> Generator[Any, None, None]:
    """The flow's events, and last its value."""
    driver = _Driver(control)
    control.flow, control.wake = flow, driver.interrupt
    resume: Callable[[Any], Any] = flow.send
    value: Any = None
    try:
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                value = end.value
                break
            resume, value = flow.send, None
            if perform := _EFFECTS.get(type(step)):
                try:
                    value = perform(driver, step)
                except (Exception, Halt) as error:
                    resume, value = flow.throw, error
            else:
                control.park()
                yield step
                control.unpark()
    finally:
        control.flow = control.wake = None
        try:
            flow.close()
        finally:
            driver.hang_up()
    yield value


def finish(flow: Flow[T], control: Control | None = None) -> T:
    last: Any = None
    for last in stream(flow, control or Control()):  # noqa: B007
        pass
    return last  # type: ignore[no-any-return]


class _Driver:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._connection: Connection | None = None
        self._bell: SimpleQueue[None] = SimpleQueue()

    def interrupt(self) -> None:
        self._ring()
        if connection := self._connection:
            connection.abort()

    def send(self, send: Send) -> Head:
        from treadle.drivers.threads_http import Connection

        self.hang_up()
        self._connection = Connection(self._control)
        return self._connection.send(send)

    def read(self, read: Read) -> bytes:
        return self._connection.read(read.stall) if self._connection else b""

    def release(self, _: Release) -> None:
        if self._connection:
            self._connection.drain()
        self.hang_up()

    def hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def spawn(self, spawn: Spawn) -> None:
        spawn.job.start(self._loop, spawn.in_place and self._control.deadline == math.inf)

    def invoke(self, invoke: Invoke) -> Any:
        job = Job(invoke.function)
        try:
            self.spawn(Spawn(job, in_place=True))
            self.wait(Wait((job,)))
        finally:
            job.cancel()
        return job.result()

    def wait(self, wait: Wait) -> None:
        until = math.inf if wait.seconds is None else time.monotonic() + wait.seconds
        for job in wait.jobs:
            job.wake = self._ring
        while not any(job.done for job in wait.jobs):
            self._control.check()
            now = time.monotonic()
            if now >= until:
                return
            with contextlib.suppress(Empty):
                # In short spells, because on Windows a blocked thread does not see Ctrl-C.
                self._bell.get(timeout=max(0.0, min(until - now, self._control.deadline - now, 0.25)))

    def _ring(self) -> None:
        self._bell.put(None)

    @staticmethod
    def _loop() -> AbstractEventLoop:
        if background.on_loop():
            raise RuntimeError("An async tool cannot call run(), which would block it. Use await arun().")
        return background.loop()


_EFFECTS: dict[type, Callable[[_Driver, Any], Any]] = {
    Send: _Driver.send,
    Read: _Driver.read,
    Release: _Driver.release,
    Spawn: _Driver.spawn,
    Invoke: _Driver.invoke,
    Wait: _Driver.wait,
}
