"""A chat as AG-UI messages."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from treadle import Call, Chat, File, Passage, Reply, Said
from treadle.serve import files
from treadle.timeline import CallRecord, conversation

Json = dict[str, Any]

_CUT_SHORT = "It did not finish."


def message_id(chat: Chat[Any], position: int) -> str:
    """A place in the transcript names a reply both while it streams and after a restart."""
    return f"{(chat.name or '').partition('/')[2]}-{position}"


def thought_id(reply_id: str) -> str:
    return f"{reply_id}-reasoning"


def snapshot(chat: Chat[Any]) -> list[Json]:
    messages: list[Json] = []
    for place, message, calls, left_out, void in conversation(chat):
        id = message_id(chat, place)
        if isinstance(message, Said) and message.by != "treadle":
            rejected = {"metadata": {"rejected": True}} if left_out else {}
            messages.append(user_message(message, id) | rejected)
        elif isinstance(message, Reply) and not void:
            messages += _reply(id, message, list(_with_nested(calls)))
    return messages


def user_message(said: Said, fallback_id: str = "") -> Json:
    has_image = any(isinstance(part, File) for part in said.parts)
    content = [_part(part) for part in said.parts] if has_image else said.text
    return {"id": said.id or fallback_id, "role": "user", "content": content}


def arguments(call: Call) -> str:
    """JSON that a browser can parse, so NaN and Infinity are strings."""
    plain = json.loads(json.dumps(call.arguments, default=str), parse_constant=str)
    return json.dumps(plain, ensure_ascii=False)


def nesting(parent: str | None) -> Json:
    return {"metadata": {"parentToolCallId": parent}} if parent else {}


def tool_message(record: CallRecord, reply_id: str) -> Json:
    """It holds what the model was told. The traceback in `call.error` stays on the server."""
    call, remarks = record.call, record.remarks
    about = {
        "failed": call.error is not None,
        "seconds": call.seconds,
        "files": [files.describe(file) for file in files.produced(record)],
    }
    if remarks:
        about["remarks"] = remarks
    id = f"{reply_id}-{call.id}"
    return {"id": id, "role": "tool", "toolCallId": call.id, "content": call.content, "metadata": about}


def _part(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image", "source": {"type": "data", "value": part.base64, "mimeType": part.media_type}}


def _reply(id: str, reply: Reply, records: list[CallRecord]) -> Iterator[Json]:
    if thought := "".join(part.text for part in reply.parts if isinstance(part, Passage) and part.reasoning):
        yield {"id": thought_id(id), "role": "reasoning", "content": thought}
    message: Json = {"id": id, "role": "assistant"}
    if reply.text:
        message["content"] = reply.text
    if reply.partial:
        message["metadata"] = {"partial": True}
    if records:
        message["toolCalls"] = [_tool_call(record) for record in records]
    yield message
    yield from (tool_message(each, id) for each in records if each.call.content is not None)


def _tool_call(record: CallRecord) -> Json:
    function = {"name": record.call.name, "arguments": arguments(record.call)}
    parent = record.parent.call.id if record.parent else None
    return {"id": record.call.id, "type": "function", "function": function} | nesting(parent)


def _with_nested(records: Iterable[CallRecord], parent: Call | None = None) -> Iterator[CallRecord]:
    for record in records:
        call = record.call
        if parent and parent.content is not None and call.content is None:
            call = replace(call, content=_CUT_SHORT, error=_CUT_SHORT)
        yield replace(record, call=call)
        yield from _with_nested(record.nested, call)
