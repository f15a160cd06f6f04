"""Notices a server that dropped part of the prompt and answered all the same."""

from __future__ import annotations

from treadle.core.messages import Reply
from treadle.core.request import Request
from treadle.core.usage import Usage
from treadle.models.token_count import fewest_in, fewest_tokens

_SMALLEST_REAL_COUNT = 256  # Below this, the server is probably not counting at all.


def cut_to(request: Request, body_size: int, usage: Usage) -> tuple[bool, int | None]:
    """Whether the server read far less than it was sent and, if the count looks like one, its window."""
    read = usage.input_tokens
    if read < _SMALLEST_REAL_COUNT or body_size < 2.4 * read or usage.cached_tokens > read:
        return False, None
    before, added = _last_step(request)
    if before and read >= before + added:  # The count grew with the prompt, which spares a walk over it.
        return False, None
    sent = fewest_tokens(request)
    window = round(read / 1024) * 1024
    if window >= 2048 and abs(read - window) <= 16 and sent > 1.2 * read:
        return True, window
    # Some servers count only what follows their cached prefix.
    counts_only_new = before is not None and added / 2 < read < 3 * added + _SMALLEST_REAL_COUNT
    return sent > 1.5 * read and not counts_only_new, None


def _last_step(request: Request) -> tuple[int | None, int]:
    """The count of the prompt that the last reply answered, and the fewest tokens added to it since."""
    added = 0
    for message in reversed(request.messages):
        added += fewest_in(message)
        if isinstance(message, Reply):
            real = message.usage.input_tokens >= _SMALLEST_REAL_COUNT
            return message.usage.input_tokens if real else 0, added
    return None, added
