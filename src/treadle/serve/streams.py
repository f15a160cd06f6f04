"""Server-sent events, and one AG-UI connection's view of a run."""

from __future__ import annotations

import contextlib
import json
from collections.abc import AsyncGenerator, Iterator
from itertools import dropwhile, groupby

from starlette.responses import Response, StreamingResponse

from treadle.serve.ag_ui_messages import Json
from treadle.serve.shown import Shown

_DELTAS = ("TEXT_MESSAGE_CONTENT", "REASONING_MESSAGE_CONTENT")

as_json = json.JSONEncoder(separators=(",", ":")).encode


def line(event: Json) -> str:
    return f"data: {as_json(event)}\n\n"


def respond(lines: AsyncGenerator[str, None]) -> Response:
    headers = {"X-Accel-Buffering": "no"}  # or nginx holds the stream back
    return StreamingResponse(lines, headers=headers, media_type="text/event-stream")


class Stream:
    """`echo` is the client's own messages, which snapshots leave as they are."""

    def __init__(self, thread: str, run_id: str, echo: list[Json], shown: Shown) -> None:
        self._ids = {"threadId": thread, "runId": run_id}
        self._echo = echo
        self._shown = shown
        self._saved: set[str] = set()  # the ids in the last snapshot

    async def of(self, batches: AsyncGenerator[list[Json], None]) -> AsyncGenerator[str, None]:
        yield line({"type": "RUN_STARTED", "protocolVersion": "1.0", **self._ids})
        async with contextlib.aclosing(batches):
            async for batch in batches:
                allowed = filter(None, map(self._allowed, _merged(batch)))
                events = [sent for event in allowed for sent in self._addressed(event)]
                yield "".join(map(line, events)) or ": waiting\n\n"

    def _allowed(self, event: Json) -> Json | None:
        """The event without what the owner does not show."""
        if event.get("name") == "usage" and not self._shown.usage:
            return None
        if self._shown.calls:
            return event
        if event["type"] == "MESSAGES_SNAPSHOT":
            spoken = (each for each in event["messages"] if each["role"] in ("user", "assistant"))
            messages = [{name: each[name] for name in each if name != "toolCalls"} for each in spoken]
            return event | {"messages": [each for each in messages if "content" in each]}
        if event.get("code") == "stuck":  # Its account quotes the calls.
            return event | {"message": "Stopped without an answer."}
        return None if event["type"].startswith(("TOOL_CALL", "REASONING")) else event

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


def _merged(events: list[Json]) -> Iterator[Json]:
    """Neighbouring pieces of text become one, so that catching up on a long answer is cheap."""
    for kind, alike in groupby(events, lambda event: event["type"]):
        if kind in _DELTAS:
            pieces = list(alike)
            yield pieces[0] | {"delta": "".join(piece["delta"] for piece in pieces)}
        else:
            yield from alike
