"""Runs belong to the server. Connections come and go, and each follows a run from its start."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterable
from typing import Any

from starlette.concurrency import run_in_threadpool

from treadle import Chat, ChatBusy, Retrying, Said, TreadleError
from treadle.serve import ag_ui_events, ag_ui_messages, error_log
from treadle.serve.ag_ui_input import Decision
from treadle.serve.ag_ui_messages import Json

_HEARTBEAT_SECONDS = 15  # Proxies hang up on a silent stream.
_FRAME_SECONDS = 0.025  # What comes faster than this goes out in one write.
# A browser's work for each write grows with the answer, so a long one is written to less often.
_FRAME_SECONDS_PER_EVENT = 1e-5


class LiveRun:
    """`discreet` keeps the causes of failures, which can name the site's hosts and accounts, in the log."""

    def __init__(
        self,
        chat: Chat[Any],
        prompt: Said | None,
        decisions: dict[str, Decision],
        context: object,
        *,
        discreet: bool,
    ) -> None:
        self.chat = chat
        self.prompt = prompt
        self.followers = 0
        self._discreet = discreet
        self._news = asyncio.Event()
        self._opening = ag_ui_events.snapshot(chat)
        if prompt:
            self._opening["messages"].append(ag_ui_messages.user_message(prompt))
        self._events: list[Json] = []
        self.task = asyncio.create_task(self._work(decisions, context))
        self.task.add_done_callback(lambda _: self._news.set())

    async def stop(self) -> None:
        await asyncio.sleep(0)  # A run that has only just been made has nothing to cancel yet.
        self.chat.cancel()
        await asyncio.wait([self.task])

    async def follow(self, *, snapshot: bool) -> AsyncGenerator[list[Json], None]:
        """The run's events in batches, with an empty one for each heartbeat."""
        self.followers += 1
        try:
            if snapshot:
                yield [self._opening]
            position = 0
            while position < len(self._events) or not self.task.done():
                if position == len(self._events):
                    self._news.clear()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_HEARTBEAT_SECONDS):
                            await self._news.wait()
                batch, position = self._events[position:], len(self._events)
                yield batch
                frame = max(_FRAME_SECONDS, position * _FRAME_SECONDS_PER_EVENT)
                await asyncio.wait([self.task], timeout=frame)
        finally:
            self.followers -= 1

    def _publish(self, events: Iterable[Json]) -> None:
        self._events += events
        self._news.set()

    async def _work(self, decisions: dict[str, Decision], context: object) -> None:
        chat, teller = self.chat, ag_ui_events.EventTranslator(self.chat, self.prompt)
        try:
            for call_id, decision in decisions.items():
                if decision.approved:
                    chat.approve(call_id)
                else:
                    chat.deny(call_id, decision.reason)
            async with contextlib.aclosing(chat.astream(self.prompt, context=context)) as events:
                async for event in events:
                    if self._discreet and isinstance(event, Retrying):
                        event = Retrying("the last attempt failed.", event.delay, event.parent)
                    self._publish(teller.tell(event))
            self._publish([ag_ui_events.usage(chat), await run_in_threadpool(ag_ui_events.ending, chat)])
        except ChatBusy:
            self._publish([ag_ui_events.failure(chat, "busy", "Another process is running this chat.")])
        except Exception as error:
            self._publish(
                [
                    *teller.void(),
                    ag_ui_events.usage(chat),
                    ag_ui_events.failure(chat, "error", self._why(error)),
                ]
            )

    def _why(self, error: Exception) -> str:
        detail = error_log.report("A run", error)
        if isinstance(error, TreadleError) and not self._discreet:
            return detail
        return "Something went wrong. The work so far is kept."
