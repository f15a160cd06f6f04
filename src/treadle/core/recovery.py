"""What follows a failed attempt at a reply."""

from __future__ import annotations

from collections import Counter
from typing import Literal

from treadle.core.errors import Failure

_RETRIES = {"transient": 5, "slip": 3, "overflow": 4}
_RETRIES_BEFORE_FALLBACK = 2
_FIRST_DELAY = 0.25
LONGEST_WAIT = 120.0


class Recovery:
    """Counts the failures of one model on one request."""

    def __init__(self, has_fallback: bool) -> None:
        self._has_fallback = has_fallback
        self._failures: Counter[str] = Counter()

    def after(self, failure: Failure) -> tuple[Literal["wait", "hint", "compact", "give up"], float]:
        """The remedy, and the seconds to wait before the next attempt."""
        self._failures[failure.kind] += 1
        count = self._failures[failure.kind]
        if count > _RETRIES.get(failure.kind, 0):
            return "give up", 0.0
        if failure.kind != "transient":
            return ("hint" if failure.kind == "slip" else "compact"), 0.0
        delay = max(failure.retry_after or 0.0, _FIRST_DELAY * 2 ** (count - 1))
        if delay > LONGEST_WAIT or (self._has_fallback and count > _RETRIES_BEFORE_FALLBACK):
            return "give up", 0.0
        return "wait", delay
