"""Lets one request fill a provider's cache before others that start the same way are sent.

A prompt is cached only once its reply has begun, so conversations that start at once would each pay in full.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from time import monotonic

from treadle.core.effects import Flow, Wait
from treadle.core.messages import Said
from treadle.core.request import Request
from treadle.models.protocols.caching import SHORTEST

_LONGEST_WAIT = 10.0
_POLL_SECONDS = 0.02
_LIFETIME = 240.0  # a little less than the shortest that a vendor gives
_REMEMBERED = 256


class CacheWarming:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        # By a prompt's start: when its first request was sent, when its latest was, and whether it is cached.
        self._starts: dict[int, tuple[float, float, Callable[[], bool]]] = {}

    def take_turn(self, request: Request, has_begun: Callable[[], bool]) -> Flow[None]:
        """`has_begun` tells whether this request's reply has begun, or it has failed."""
        said = request.messages[0]
        if len(request.messages) > 1 or not isinstance(said, Said):
            return
        encodings = (
            [one for one in list(tool.wire.values()) if isinstance(one, bytes)] for tool in request.tools
        )
        tools = [known[0] for known in encodings if known]
        start = (request.instructions, said.text[: said.shared], *tools)
        if sum(map(len, start)) < SHORTEST:
            return
        key, now = hash(start), monotonic()
        with self._lock:
            sent, used, is_cached = self._starts.pop(key, (now, now, has_begun))
            if now - used > _LIFETIME:
                sent, is_cached = now, has_begun
            self._starts[key] = sent, now, is_cached
            if len(self._starts) > _REMEMBERED:
                del self._starts[next(iter(self._starts))]
        while is_cached is not has_begun and not is_cached() and monotonic() < sent + _LONGEST_WAIT:
            yield Wait((), _POLL_SECONDS)
