"""Notices a server that dropped part of the prompt and answered all the same."""

from __future__ import annotations

from treadle.core.messages import Message, Reply, Results
from treadle.core.request import Request
from treadle.core.usage import Usage

_SMALLEST_REAL_COUNT = 256  # Below this, the server is probably not counting at all.


def fewest_tokens(request: Request) -> int:
    """A size that the prompt reaches under any tokeniser."""
    return _fewest(request.instructions) + sum(map(_fewest_in, request.messages))


def cut_to(request: Request, body_size: int, usage: Usage) -> tuple[bool, int | None]:
    """Whether the server read far less than it was sent and, if the count looks like one, its window."""
    read = usage.input_tokens
    if read < _SMALLEST_REAL_COUNT or body_size < 2.4 * read or usage.cached_tokens > read:
        return False, None
    sent = fewest_tokens(request)
    window = round(read / 1024) * 1024
    if window >= 2048 and abs(read - window) <= 16 and sent > 1.2 * read:
        return True, window
    # Some servers count only what follows their cached prefix.
    newest = 0
    for message in reversed(request.messages):
        newest += _fewest_in(message)
        if isinstance(message, Reply):
            if newest / 2 < read < 3 * newest + _SMALLEST_REAL_COUNT:
                return False, None
            break
    return sent > 1.5 * read, None


def _fewest_in(message: Message) -> int:
    size: int | None = message.wire.get("fewest tokens")
    if size is None:
        texts = (
            [call.content or "" for call in message.calls] if isinstance(message, Results) else [message.text]
        )
        size = message.wire["fewest tokens"] = sum(map(_fewest, texts))
    return size


def _fewest(text: str) -> int:
    words = text.split()
    return max(len(words), sum(map(len, words)) // 6)
