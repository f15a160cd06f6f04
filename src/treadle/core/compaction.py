"""When to compact, what goes, and the record of it from which a summary is written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from treadle.core import notes
from treadle.core.messages import Message, Reply, Results, Said
from treadle.core.text import BYTES_PER_TOKEN, shorten
from treadle.core.window import Window, size

_MOST_FOR_A_REPLY = 32_000
_LEAST_CLIP = 50
_USUAL_ROOM = 100_000


class Plan(NamedTuple):
    dropped: int
    clip: int | None
    lost: list[Message]  # the dropped messages, less the user's request, which always stays
    room: int  # tokens that the other messages may fill


def plan(
    window: Window, request: Said | None, preamble: int, limit: int | None, overflowed: bool
) -> Plan | None:
    """How to make the next prompt fit in `limit`; None if it does, or if nothing worthwhile can go."""
    prompt = window.prompt_tokens(preamble)
    usable = prompt if limit is None else limit - min(limit // 4, _MOST_FOR_A_REPLY)
    if prompt <= usable and not overflowed:
        return None

    # Where the server counts more tokens than we estimate, there is that much less room.
    usable = usable * (preamble + window.tokens) // prompt
    asked = size(request) if request else 0
    loose = window.tokens - asked
    room = max(usable - preamble - asked, (limit or 0) // 8)
    if overflowed:
        room = min(room, loose * 2 // 3)
    if loose <= room:
        return None

    messages = window.messages
    dropped, kept = _cut(messages, request, room // 3)
    clip = None
    if kept > room * 2 // 3:
        results = [message for message in messages[dropped:] if isinstance(message, Results)]
        spare = room * 2 // 3 - (kept - sum(map(size, results)))
        clip = spare // max(1, sum(len(message.calls) for message in results)) - _LEAST_CLIP
        if clip < _LEAST_CLIP or not results:
            dropped, clip = len(messages), None
    return Plan(dropped, clip, [message for message in messages[:dropped] if message is not request], room)


def plan_all(window: Window, request: Said | None, limit: int | None) -> Plan:
    """For when the user asks: all goes but the request and the last exchange."""
    dropped = _cut(window.messages, request, 0)[0]
    lost = [message for message in window.messages[:dropped] if message is not request]
    return Plan(dropped, None, lost, limit * 3 // 4 if limit else _USUAL_ROOM)


def _cut(messages: Sequence[Message], request: Said | None, budget: int) -> tuple[int, int]:
    """Where the kept messages start, and their size: the last exchange, and earlier ones that fit."""
    start, kept, tokens = len(messages), 0, 0
    for index in range(len(messages) - 1, 0, -1):
        message = messages[index]
        tokens += 0 if message is request else size(message)
        if tokens > budget and start < len(messages):
            break
        # Results stay with their calls, and a note with what it is about.
        if isinstance(message, Reply) or (isinstance(message, Said) and message.by != "treadle"):
            start, kept = index, tokens
    return start, kept


def record(messages: Sequence[Message], tokens: int) -> str:
    """The messages as plain text of about this size. Long ones give up the most."""
    lines = list(_lines(messages))
    spare = int(tokens * BYTES_PER_TOKEN)
    share = spare
    for count, length in enumerate(sorted(map(len, lines))):
        share = spare // (len(lines) - count)
        if length > share:
            break
        spare -= length
    text = "\n".join(shorten(line, max(share, 120)) for line in lines)
    half = int(tokens * BYTES_PER_TOKEN) // 2
    return text if len(text) <= 2 * half + len(lines) else f"{text[:half]}\n…\n{text[len(text) - half :]}"


def _lines(messages: Sequence[Message]) -> Iterator[str]:
    for message in messages:
        if isinstance(message, Results):
            yield from (f"{notes.spell(call)} gave: {call.content}" for call in message.calls)
        elif isinstance(message, Reply):
            if message.text:
                yield f"Assistant: {message.text}"
        elif message.by == "treadle":
            yield message.text.removeprefix(notes.summary(""))
        else:
            yield f"User: {message.text}"
            # Tools can still find these by name.
            yield from (f"User attached {file.name}" for file in message.attachments if file.kind != "image")
