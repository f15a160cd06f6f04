"""What a run is in the middle of, which its log does not have yet."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from treadle import (
    Call,
    Compacted,
    Event,
    Reasoning,
    Reply,
    Retrying,
    Said,
    Text,
    ToolFinished,
    ToolProgress,
    ToolStarted,
    entries,
)

_OUTPUT_SHOWN = 4000  # characters


class Bell:
    """Wakes all who wait. It costs less than an `asyncio.Event` under a timeout."""

    def __init__(self) -> None:
        self._waiting: set[asyncio.Future[None]] = set()

    def ring(self) -> None:
        for waiter in self._waiting:
            _wake(waiter)

    async def wait(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        timer = loop.call_later(seconds, _wake, waiter)
        self._waiting.add(waiter)
        try:
            await waiter
        finally:
            timer.cancel()
            self._waiting.discard(waiter)


def _wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


class Progress:
    """`on_first_text` is called when a reply's text begins."""

    def __init__(self, on_first_text: Callable[[], None]) -> None:
        self.revision = 0  # grows with each change, except that of a text that has begun
        self.text: list[str] = []  # Each reply has new lists.
        self.thought: list[str] = []
        self.running: set[str] = set()  # the ids of calls
        self.hosted: dict[str, Call] = {}  # the provider's own calls in the reply so far, by id
        self.output: dict[str, str] = {}  # by call id
        self.note = ""
        self._answered = False
        self._on_first_text = on_first_text

    def saved(self, entry: entries.Entry) -> None:
        self.revision += 1
        if isinstance(entry, Reply | Said | entries.Withheld | entries.Began | entries.Continued):
            self._start_reply("")
            # An answer that a hook checks is saved first, and only then comes as an event.
            self._answered = isinstance(entry, Reply) and not entry.calls and entry.finish != "paused"
        while isinstance(entry, entries.Nested):
            entry = entry.entry
        if isinstance(entry, entries.Suspended):
            self.running.discard(entry.call_id)

    def take(self, event: Event) -> None:
        match event:
            case Text(text, None):
                return self._extend(self.text, text)
            case Reasoning(text, None):
                return self._extend(self.thought, text)
            case ToolStarted(call, None) | ToolFinished(call, None) if call.hosted:
                self.hosted[call.id] = call
            case ToolStarted(call):
                self.running.add(call.id)
            case ToolFinished(call):
                self.running.discard(call.id)
                self.output.pop(call.id, None)
            case ToolProgress(call_id, text):
                self.output[call_id] = (self.output.get(call_id, "") + text)[-_OUTPUT_SHOWN:]
            case Retrying(_, _, None):
                self._start_reply("That attempt failed. Trying again…")
            case Compacted():
                self.note = "Summarised earlier messages to make room."
            case _:
                return None
        self.revision += 1
        return None

    def _start_reply(self, note: str) -> None:
        self.text, self.thought, self.hosted, self.note = [], [], {}, note

    def _extend(self, pieces: list[str], text: str) -> None:
        if text and not self._answered:
            pieces.append(text)
            if len(pieces) == 1:
                self.revision, self.note = self.revision + 1, ""
                self._on_first_text()
