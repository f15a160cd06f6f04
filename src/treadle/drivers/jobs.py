"""One call of a user's function, blocking or async, wherever it runs."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from treadle.drivers import background

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Task


class Job:
    def __init__(self, function: Callable[[], Any], then: Callable[[Any], Any] | None = None) -> None:
        """`then` is given the function's value, and is part of the job."""
        self.function = function if then is None else lambda: then(function())
        self.context = contextvars.copy_context()
        self.is_async = inspect.iscoroutinefunction(function)
        self.began: float | None = None
        self.seconds = 0.0
        self.done = False  # truly over: a cancelled job on a thread is not done until it returns
        self.wake: Callable[[], object] | None = None
        self._value: Any = None
        self.error: BaseException | None = None
        self._task: Task[None] | None = None
        self._cancelled = False

    @property
    def running(self) -> bool:
        return self.began is not None and not self.done

    def start(self, loop: Callable[[], AbstractEventLoop], in_place: bool) -> None:
        """`loop` gives the event loop for whatever the function returns that is awaitable."""
        self.began = time.monotonic()
        try:
            if in_place or self.is_async:
                self._call(loop)
            else:
                background.submit(lambda: self._call(loop))
        except BaseException as error:
            self._end(None, error)
            raise

    def result(self) -> Any:
        if self.error is not None:
            raise self.error
        return self._value

    def cancel(self) -> None:
        """Stops an async function. A blocking one cannot be stopped, and is left to end."""
        self._cancelled = True
        if self._task and not self.done:
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _call(self, loop: Callable[[], AbstractEventLoop]) -> None:
        try:
            value = self.context.run(self.function)
            if inspect.isawaitable(value):
                background.call_on(loop(), self._schedule, value)
                return
        except BaseException as error:
            self._end(None, error)
        else:
            self._end(value, None)

    def _schedule(self, awaitable: Awaitable[Any]) -> None:
        import asyncio

        self._task = asyncio.create_task(self._await(awaitable), context=self.context)
        # A task that is cancelled before its first step never enters `_await`.
        self._task.add_done_callback(
            lambda _: None if self.done else self._end(None, asyncio.CancelledError())
        )
        if self._cancelled:
            self.cancel()

    async def _await(self, awaitable: Awaitable[Any]) -> None:
        try:
            value = await awaitable
        except BaseException as error:  # Even SystemExit, which would otherwise stop the loop.
            self._end(None, error)
        else:
            self._end(value, None)

    def _end(self, value: Any, error: BaseException | None) -> None:
        self._value, self.error = value, error
        self.seconds = time.monotonic() - (self.began or 0.0)
        self.done = True
        if wake := self.wake:
            wake()
