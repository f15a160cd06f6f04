"""Runs belong to the server. Connections come and go, and each follows a run from its start."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any

import greenback
from starlette.concurrency import run_in_threadpool

from treadle import (
    Chat,
    ChatBusy,
    ModelError,
    Reasoning,
    Result,
    Retrying,
    Said,
    StopReason,
    StoreError,
    Text,
    ToolFinished,
    TreadleError,
    entries,
)
from treadle.serve import ag_ui_events, ag_ui_messages, approvals, error_log
from treadle.serve.ag_ui_input import Decision
from treadle.serve.ag_ui_messages import Json
from treadle.serve.progress import Bell, Progress
from treadle.serve.store_threads import on_store_thread

HEARTBEAT_SECONDS = 15  # Proxies hang up on a silent stream.
_FRAME_SECONDS = 0.025  # What comes faster than this goes out in one write.
_FRAME_SECONDS_PER_RUN = 0.001  # Writes are most of a busy server's work.
# A browser's work for each write grows with the answer, so a long one is written to less often.
_FRAME_SECONDS_PER_EVENT = 1e-5
_MANY_RUNS = 50
_READING_SECONDS = 0.01  # enough to catch up with any model

_going: set[LiveRun] = set()


def frame_seconds() -> float:
    return max(_FRAME_SECONDS, len(_going) * _FRAME_SECONDS_PER_RUN)


class LiveRun:
    """`decisions` are by interrupt id. `note_ending` saves why the run ended, where the log cannot say.

    `discreet` keeps the causes of failures, which can name the site's hosts and accounts, in the owner's log.
    """

    def __init__(
        self,
        chat: Chat[Any],
        prompt: Said | None,
        decisions: dict[str, Decision],
        context: object,
        *,
        bell: Bell,
        note_ending: Callable[[Json], None],
        discreet: bool,
    ) -> None:
        self.chat = chat
        self.prompt = prompt
        self.decisions = decisions  # Those that are added wait for the run's next pause.
        self.has_mail = False  # Whoever sets this has put a message in the chat's inbox.
        self.is_open = True  # whether more decisions and messages will be seen to
        self.followers = 0
        self.progress = Progress(bell.ring)
        self.begun = asyncio.Event()  # Its prompt has been saved, or never will be.
        self._bell = bell
        self._note_ending = note_ending
        self._discreet = discreet
        self._shutting_down = False
        self._reads_until: float | None = 0.0
        self._opening = ag_ui_events.snapshot(chat)
        if prompt:
            self._opening["messages"].append(ag_ui_messages.user_message(prompt))
        self._events: list[Json] = []
        self._teller = ag_ui_events.EventTranslator(chat, prompt)
        self.task = asyncio.create_task(greenback.with_portal_run(self._work, context))
        self.task.add_done_callback(self._end)
        _going.add(self)

    def saved(self, entry: entries.Entry) -> None:
        self._teller.log_has_grown = True
        self.progress.saved(entry)
        if isinstance(entry, entries.Began):
            self.begun.set()

    async def stop(self, *, shutting_down: bool = False) -> None:
        self.is_open, self._shutting_down = False, shutting_down
        while not self.task.done():  # Until it holds its chat, there is nothing to cancel.
            await on_store_thread(self.chat.cancel)
            await asyncio.wait([self.task], timeout=0.1)

    async def ended(self) -> None:
        await asyncio.wait([self.task])

    async def follow(self, *, snapshot: bool) -> AsyncGenerator[list[Json], None]:
        """The run's events in batches, with an empty one for each heartbeat."""
        self.followers += 1
        try:
            if snapshot:
                yield [self._opening]
            position, written = 0, time.monotonic()
            while position < len(self._events) or not self.task.done():
                if position < len(self._events) or time.monotonic() - written > HEARTBEAT_SECONDS:
                    batch, position, written = self._events[position:], len(self._events), time.monotonic()
                    yield batch
                if not self.task.done():
                    await self._bell.wait(max(frame_seconds(), position * _FRAME_SECONDS_PER_EVENT))
        finally:
            self.followers -= 1

    def _end(self, _: object) -> None:
        _going.discard(self)
        self.begun.set()
        self._bell.ring()

    async def _work(self, context: object) -> None:
        chat = self.chat
        try:
            try:
                result = await self._answer(self.prompt, context)
                while self._has_more(result):
                    result = await self._answer(None, context)
            finally:
                self.is_open = False
            if self._shutting_down and result.stop_reason is StopReason.CANCELLED:
                self._note("shutdown")
            error_log.report_stop(result)
            ending = partial(ag_ui_events.ending, chat)  # What is to be approved may be read from files.
            last = await run_in_threadpool(ending) if chat.pending else ending()
            self._events += [ag_ui_events.usage(chat), last]
        except asyncio.CancelledError:  # The site that has the chat mounted is going down.
            self._note("shutdown")
            raise
        except ChatBusy:
            self._events.append(ag_ui_events.failure(chat, "busy", "Another process is running this chat."))
        except Exception as error:
            logged = error_log.report("A run", error)
            detail = logged if isinstance(error, TreadleError) and not self._discreet else ""
            self._note(error.kind if isinstance(error, ModelError) else "crash", detail)
            why = detail or "Something went wrong. The work so far is kept."
            self._events += [
                *self._teller.void(),
                ag_ui_events.usage(chat),
                ag_ui_events.failure(chat, "error", why),
            ]

    async def _answer(self, prompt: Said | None, context: object) -> Result[Any]:
        while self.decisions:
            id, decision = next(iter(self.decisions.items()))
            approvals.decide(self.chat, id, decision)
            del self.decisions[id]
        async with contextlib.aclosing(self.chat.astream(prompt, context=context)) as events:
            async for event in events:
                if self._discreet and isinstance(event, Retrying):
                    event = Retrying("the last attempt failed.", event.delay, event.parent)
                elif self._discreet and isinstance(event, ToolFinished):
                    error_log.report_call(event.call)
                self._events += self._teller.tell(event)
                self.progress.take(event)
                if len(_going) > _MANY_RUNS and isinstance(event, Text | Reasoning):
                    await self._give_way()
        assert isinstance(event, Result)
        return event

    async def _give_way(self) -> None:
        """Text goes out a frame at a time, so a busy server reads it in lots too, which is much cheaper."""
        if self._reads_until is None:  # The lot that gathered meanwhile begins here.
            self._reads_until = time.monotonic() + _READING_SECONDS
        elif time.monotonic() > self._reads_until:
            await asyncio.sleep(frame_seconds() / 2)
            self._reads_until = None

    def _has_more(self, result: Result[Any]) -> bool:
        while self.has_mail and self.is_open:
            self.has_mail = False
            if result.ok and self.chat.inbox:
                return True
        return self.is_open and bool(self.decisions) and result.stop_reason is StopReason.APPROVAL

    def _note(self, cause: str, detail: str = "") -> None:
        ending = {"position": len(self.chat.log), "cause": cause, "detail": detail}
        with contextlib.suppress(StoreError):  # The chat will say that it was cut short.
            greenback.await_(on_store_thread(self._note_ending, ending))
