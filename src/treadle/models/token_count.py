"""The fewest tokens that a prompt can take, under any tokeniser."""

from __future__ import annotations

from treadle.core.messages import Message, Results
from treadle.core.request import Request

_SHAPE = bytes(ord(" " if chr(code).isspace() else "x") for code in range(256))


def fewest_tokens(request: Request) -> int:
    return _fewest(request.instructions) + sum(map(fewest_in, request.messages))


def fewest_in(message: Message) -> int:
    size: int | None = message.wire.get(__name__)
    if size is None:
        texts = (
            [call.content or "" for call in message.calls] if isinstance(message, Results) else [message.text]
        )
        size = message.wire[__name__] = sum(map(_fewest, texts))
    return size


def _fewest(text: str) -> int:
    shape = text.encode("ascii", "replace").translate(_SHAPE)  # This is quicker than making the words.
    words = shape.count(b" x") + shape.startswith(b"x")
    return max(words, shape.count(b"x") // 6)
