"""One connection's view of a run, as server-sent events."""

from __future__ import annotations

import contextlib
import json
from collections.abc import AsyncGenerator, Iterator
from itertools import dropwhile, groupby

from starlette.concurrency import run_in_threadpool

from treadle.serve import ag_ui_events, safe_html
from treadle.serve.ag_ui_messages import Json

_DELTAS = ("TEXT_MESSAGE_CONTENT", "REASONING_MESSAGE_CONTENT")
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Stream:
    """`echo` is the client's own messages, which snapshots leave as they are. `html` renders answers."""

    def __init__(self, thread: str, run_id: str, echo: list[Json], *, html: bool) -> None:
        self._ids = {"threadId": thread, "runId": run_id}
        self._echo = echo
        self._html = html
        self._saved: set[str] = set()  # the ids in the last snapshot
        self._draft = safe_html.StreamingHtml()

    async def of(self, batches: AsyncGenerator[list[Json], None]) -> AsyncGenerator[str, None]:
        yield _line({"type": "RUN_STARTED", "protocolVersion": "1.0", **self._ids})
        async with contextlib.aclosing(batches):
            async for batch in batches:
                events = [sent for event in _merged(batch) for sent in self._addressed(event)]
                if self._html:
                    events = [shown for event in events for shown in await self._with_html(event)]
                yield "".join(map(_line, events)) or ": waiting\n\n"

    def _addressed(self, event: Json) -> Iterator[Json]:
        if event["type"] == "RUN_FINISHED":
            event = event | self._ids
        elif event["type"] == "MESSAGES_SNAPSHOT" and self._echo:
            ours = event["messages"]
            self._saved = {message["id"] for message in ours}
            prompts = [at for at, message in enumerate(ours) if message["id"] == self._echo[-1]["id"]]
            event = event | {"messages": self._echo + (ours[prompts[-1] + 1 :] if prompts else [])}
        elif event.get("code") == "blocked" and self._echo and self._is_unsaved(self._echo[-1]):
            # The client would send it again with its next message, which would then be blocked too.
            kept = list(dropwhile(self._is_unsaved, reversed(self._echo)))
            yield {"type": "MESSAGES_SNAPSHOT", "messages": kept[::-1]}
        yield event

    def _is_unsaved(self, message: Json) -> bool:
        return message["role"] == "user" and message["id"] not in self._saved

    async def _with_html(self, event: Json) -> list[Json]:
        # Rendering a long answer takes long enough to hold up other people's streams.
        match event["type"]:
            case "MESSAGES_SNAPSHOT":
                return [event | {"messages": await run_in_threadpool(_rendered, event["messages"])}]
            case "TEXT_MESSAGE_CONTENT" if self._draft.add(event["delta"]):
                html = await run_in_threadpool(self._draft.update)
            case "TEXT_MESSAGE_END":
                html = await run_in_threadpool(self._draft.finish)
                self._draft = safe_html.StreamingHtml()
            case _:
                return [event]
        return [event, ag_ui_events.custom("html", messageId=event["messageId"], **html)]


def _line(event: Json) -> str:
    return f"data: {_encode(event)}\n\n"


def _merged(events: list[Json]) -> Iterator[Json]:
    """Neighbouring pieces of text become one, so that catching up on a long answer is cheap."""
    for kind, alike in groupby(events, lambda event: event["type"]):
        if kind in _DELTAS:
            pieces = list(alike)
            yield pieces[0] | {"delta": "".join(piece["delta"] for piece in pieces)}
        else:
            yield from alike


def _rendered(messages: list[Json]) -> list[Json]:
    return [
        message | {"metadata": message.get("metadata", {}) | {"html": safe_html.render(message["content"])}}
        if message["role"] == "assistant" and "content" in message
        else message
        for message in messages
    ]
