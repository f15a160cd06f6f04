"""Drives a flow in the caller's asyncio task. Blocking functions go to threads."""

from __future__ import annotations

import asyncio
import contextlib
import math
import time
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import TYPE_CHECKING, Any, TypeVar

from treadle.core.effects import Flow, Head, Invoke, Read, Release, Send, Spawn, Wait
from treadle.drivers import background
from treadle.drivers.control import Control, Halt
from treadle.drivers.jobs import Job

if TYPE_CHECKING:
    from treadle.drivers.tasks_http import Connection

T = TypeVar("T")


def stream(flow: Flow[Any], control: Control) -> AsyncGenerator[Any, None]:
    """The flow's events, and last its value."""
    events = _drive(flow, control)
    control.stream = weakref.ref(events)  # After a `break` it is gone at once, but is closed only later.
    return events


async def _drive(flow: Flow[Any], control: Control) -> AsyncGenerator[Any, None]:
    driver = _Driver(control)
    control.flow, control.wake = flow, driver.interrupt_soon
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
                    value = await driver.until_halted(perform, step)
                except (Exception, Halt) as error:
                    resume, value = flow.throw, error
            else:
                control.park(asyncio.current_task())
                yield step
                control.unpark()
    finally:
        control.flow = control.wake = None
        driver.set_alarm(math.inf)
        try:
            flow.close()
        finally:
            await driver.hang_up()
    yield value


async def finish(flow: Flow[T], control: Control) -> T:
    last: Any = None
    async for last in stream(flow, control):  # noqa: B007
        pass
    return last  # type: ignore[no-any-return]


class _Driver:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._loop = asyncio.get_running_loop()
        self._connection: Connection | None = None
        self._waiting: asyncio.Task[Any] | None = None
        self._interrupted = False
        self._alarm: asyncio.TimerHandle | None = None
        self._alarm_at = math.inf

    async def until_halted(self, perform: Callable[[_Driver, Any], Awaitable[Any]], effect: Any) -> Any:
        """What `asyncio.timeout` does, but cheap enough to go round every chunk of a stream."""
        if self._alarm_at != self._control.deadline:
            self.set_alarm(self._control.deadline)
        task = self._waiting = asyncio.current_task(self._loop)
        try:
            return await perform(self, effect)
        except asyncio.CancelledError:
            if self._interrupted and task and task.cancelling() == 1:
                raise Halt from None
            raise
        finally:
            self._waiting = None
            if self._interrupted and task:
                self._interrupted = False
                task.uncancel()

    def interrupt(self) -> None:
        if self._waiting and not self._interrupted:
            self._interrupted = self._waiting.cancel()

    def set_alarm(self, when: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = when
        self._alarm = (
            None if when == math.inf else self._loop.call_later(when - time.monotonic(), self.interrupt)
        )

    def interrupt_soon(self) -> None:
        """From any thread, or from a signal handler."""
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self.interrupt)

    async def send(self, send: Send) -> Head:
        from treadle.drivers.tasks_http import Connection

        self._control.check()
        await self.hang_up()
        self._connection = Connection()
        return await self._connection.send(send)

    def read(self, read: Read) -> Awaitable[bytes]:
        self._control.check()
        return self._connection.read(read.stall) if self._connection else asyncio.sleep(0, b"")

    async def release(self, _: Release) -> None:
        if self._connection:
            await self._connection.drain()
        await self.hang_up()

    async def hang_up(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()

    async def spawn(self, spawn: Spawn) -> None:
        spawn.job.start(lambda: self._loop, in_place=False)

    async def invoke(self, invoke: Invoke) -> Any:
        job = Job(invoke.function)
        try:
            await self.spawn(Spawn(job))
            await self.wait(Wait((job,)))
        finally:
            job.cancel()
        return job.result()

    async def wait(self, wait: Wait) -> None:
        bell = self._loop.create_future()

        def ring() -> None:
            if not bell.done():
                bell.set_result(None)

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                background.call_on(self._loop, ring)

        for job in wait.jobs:
            job.wake = wake
        if any(job.done for job in wait.jobs):
            return
        self._control.check()
        timer = None if wait.seconds is None else self._loop.call_later(wait.seconds, ring)
        try:
            await bell
        finally:
            if timer:
                timer.cancel()


_EFFECTS: dict[type, Callable[[_Driver, Any], Awaitable[Any]]] = {
    Send: _Driver.send,
    Read: _Driver.read,
    Release: _Driver.release,
    Spawn: _Driver.spawn,
    Invoke: _Driver.invoke,
    Wait: _Driver.wait,
}
