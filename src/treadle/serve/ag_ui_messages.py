"""A chat as AG-UI messages."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from treadle import Call, Chat, Image, Passage, Reply, Results, Said
from treadle.entries import Amended, Entry, Finished, Nested
from treadle.serve import files

Json = dict[str, Any]

_CUT_SHORT = "It did not finish."


def message_id(chat: Chat[Any], position: int) -> str:
    """A place in the transcript names a reply both while it streams and after a restart."""
    return f"{(chat.name or '').partition('/')[2]}-{position}"


def thought_id(reply_id: str) -> str:
    return f"{reply_id}-reasoning"


def snapshot(chat: Chat[Any]) -> list[Json]:
    transcript, nested = chat.transcript, _nested_calls(chat.log)
    messages: list[Json] = []
    for position, message in enumerate(transcript):
        id = message_id(chat, position)
        following = transcript[position + 1] if position + 1 < len(transcript) else None
        if isinstance(message, Said) and message.by != "treadle":
            rejected = {"metadata": {"rejected": True}} if position in chat.left_out else {}
            messages.append(user_message(message, id) | rejected)
        elif isinstance(message, Reply):
            if isinstance(following, Said) and following.by == "treadle":
                continue  # The model was told to answer again, so this answer is void.
            calls = (
                following.calls if isinstance(following, Results) else () if following else chat.open_calls
            )
            messages += _reply(id, message, list(_with_nested(calls, nested)))
    return messages


def user_message(said: Said, fallback_id: str = "") -> Json:
    has_image = any(isinstance(part, Image) for part in said.parts)
    content = [_part(part) for part in said.parts] if has_image else said.text
    return {"id": said.id or fallback_id, "role": "user", "content": content}


def arguments(call: Call) -> str:
    """JSON that a browser can parse, so NaN and Infinity are strings."""
    plain = json.loads(json.dumps(call.arguments, default=str), parse_constant=str)
    return json.dumps(plain, ensure_ascii=False)


def nesting(parent: str | None) -> Json:
    return {"metadata": {"parentToolCallId": parent}} if parent else {}


def tool_message(call: Call, reply_id: str) -> Json:
    """It holds what the model was told. The traceback in `call.error` stays on the server."""
    about = {
        "failed": call.error is not None,
        "seconds": call.seconds,
        "files": [files.describe(file) for file in files.produced(call)],
    }
    id = f"{reply_id}-{call.id}"
    return {"id": id, "role": "tool", "toolCallId": call.id, "content": call.content, "metadata": about}


def _part(part: str | Image) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "data", "value": part.base64, "mimeType": part.media_type}}


def _reply(id: str, reply: Reply, calls: list[tuple[Call, str | None]]) -> Iterator[Json]:
    if thought := "".join(part.text for part in reply.parts if isinstance(part, Passage) and part.reasoning):
        yield {"id": thought_id(id), "role": "reasoning", "content": thought}
    message: Json = {"id": id, "role": "assistant"}
    if reply.text:
        message["content"] = reply.text
    if reply.partial:
        message["metadata"] = {"partial": True}
    if calls:
        message["toolCalls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments(call)}}
            | nesting(parent)
            for call, parent in calls
        ]
    yield message
    yield from (tool_message(call, id) for call, _ in calls if call.content is not None)


def _nested_calls(log: Iterable[Entry]) -> dict[str, dict[str, Call]]:
    """The calls that nested agents made, by the id of the call that each agent served."""
    made: dict[str, dict[str, Call]] = defaultdict(dict)
    for entry in log:
        parent, entry = innermost(entry)
        if parent is None:
            continue
        calls = made[parent]
        if isinstance(entry, Reply):
            calls.update((call.id, call) for call in entry.calls)
        elif isinstance(entry, Amended):
            calls[entry.call_id] = replace(calls[entry.call_id], arguments=entry.arguments)
        elif isinstance(entry, Finished):
            calls[entry.call_id] = entry.outcome_of(calls[entry.call_id])
    return made


def innermost(entry: Entry) -> tuple[str | None, Entry]:
    """An entry without its nesting, and the call in whose service it was made."""
    parent = None
    while isinstance(entry, Nested):
        parent, entry = entry.call_id, entry.entry
    return parent, entry


def _with_nested(
    calls: Iterable[Call], nested: dict[str, dict[str, Call]], parent: Call | None = None
) -> Iterator[tuple[Call, str | None]]:
    for call in calls:
        if parent and parent.content is not None and call.content is None:
            call = replace(call, content=_CUT_SHORT, error=_CUT_SHORT)
        yield call, parent.id if parent else None
        yield from _with_nested(nested[call.id].values(), nested, call)
