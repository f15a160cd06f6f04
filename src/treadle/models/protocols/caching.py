"""Marks where a prompt may be cached, for the models that cache only at marks.

Those are the places that another request will share: the end of the instructions and tools, the end of
what a batch's rows start with, and the end of each request. Each vendor writes at most four in a request.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from treadle.core.messages import Message, Reply, Results, Said
from treadle.core.request import Request
from treadle.models.jsontext import dump, load

Json = dict[str, Any]

SHORTEST = 2000  # characters. No vendor caches fewer than 512 tokens.
_BREAKPOINT = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_NO_INSTRUCTIONS = "(no instructions)"  # OpenAI's tools cannot carry a mark, so a message must follow them.
_LOOKBACK = 20  # How many blocks before a mark Claude looks for an earlier request's end.


def cache_key(request: Request) -> str:
    """Sends requests that start alike to the same cache."""
    names = tuple([tool.name for tool in request.tools])
    return _checksum(request.instructions, names, "" if request.instructions else _opening(request))


@lru_cache(maxsize=32)
def _checksum(*start: object) -> str:
    return f"treadle-{zlib.crc32(ascii(start).encode()):08x}"


def _opening(request: Request) -> str:
    first = request.messages[0] if request.messages else None
    return first.text[: first.shared or SHORTEST] if isinstance(first, Said) else ""


def add_marks(
    model: str,
    on_body: bool,
    key: str,
    request: Request,
    fields: Json,
    tools: list[bytes],
    history: list[bytes],
) -> None:
    """Changes the pieces of a body in place. `history` ends with one piece for each message."""
    first = len(history) - len(request.messages)
    if control := fields.get("cache_control"):
        # The body's own mark moves with the end. The others are the same, since lifetimes may not grow.
        mark, text_type = {"cache_control": control}, "text"
        if isinstance(system := fields.get("system"), list) and system:
            fields["system"] = [*system[:-1], system[-1] | mark]
        elif tools and not first:
            tools[-1] = b"%b,%b" % (tools[-1][:-1], dump(mark)[1:])
        ends = _out_of_sight(request.messages)
        if not on_body:
            del fields["cache_control"]
            ends += _turns(request.messages)[-1:]
    elif _takes_breakpoints(model):
        mark, text_type = _BREAKPOINT, "input_text" if "store" in fields else "text"
        instructions = fields.pop("instructions", "")
        if instructions or (not first and sum(map(len, tools)) > SHORTEST):
            history.insert(0, dump({"role": "developer", "content": instructions or _NO_INSTRUCTIONS}))
            first += 1
        # They stay, since only a marked place is looked up.
        ends = _turns(request.messages)
    else:
        return
    if first:
        history[first - 1] = _marked(history[first - 1], mark, text_type, 0, True)
    known_as = key, dump(mark)
    for place, at_end in ({0: False} | dict.fromkeys(ends, True)).items() if request.messages else ():
        message = request.messages[place]
        shared = message.shared if isinstance(message, Said) and not place else 0
        if at_end or shared:
            if (known_as, at_end) not in message.wire:
                marked = _marked(history[first + place], mark, text_type, shared, at_end)
                message.wire[known_as, at_end] = marked
            history[first + place] = message.wire[known_as, at_end]


@lru_cache(maxsize=32)
def _takes_breakpoints(model: str) -> bool:
    version = re.search(r"gpt-(\d)(?:\.(\d+))?(?!\d)", model.lower())
    return version is not None and (int(version[1]), int(version[2] or 0)) >= (5, 6)


def _turns(messages: Sequence[Message]) -> list[int]:
    """The places at which a request may have ended."""
    return [place for place, message in enumerate(messages) if not isinstance(message, Reply)]


def _out_of_sight(messages: Sequence[Message]) -> list[int]:
    """The place of the last request's end, if Claude would not look that far back."""
    blocks = 0
    for place in range(len(messages) - 1, 0, -1):
        message = messages[place]
        blocks += len(message.calls if isinstance(message, Results) else message.parts)
        if isinstance(message, Reply):
            return [place - 1] if blocks >= _LOOKBACK - 1 else []
    return []


def _marked(encoded: bytes, mark: Json, text_type: str, shared: int, at_end: bool) -> bytes:
    items = load(b"[%b]" % encoded)
    field = "output" if "output" in items[-1] else "content"
    blocks = items[-1][field]
    if isinstance(blocks, str):
        blocks = items[-1][field] = [{"type": text_type, "text": blocks}]
    text = blocks[0].get("text", "")
    if text[:shared].strip() and text[shared:].strip():
        blocks[:1] = [blocks[0] | {"text": text[:shared]} | mark, blocks[0] | {"text": text[shared:]}]
    if at_end:
        blocks[-1] |= mark
    return dump(items)[1:-1]
