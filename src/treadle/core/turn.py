"""Watches the work on one user message for signs that it is going nowhere."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from treadle.core.messages import Call, Said

PATIENCE = 3  # failed steps, repeats of a call, empty replies or ill-typed answers in a row

_canonical = json.JSONEncoder(sort_keys=True).encode


def identity(call: Call) -> tuple[str, str]:
    """What two calls share if they are the same call made twice."""
    return call.name, _canonical(call.arguments)


class Turn:
    def __init__(self, request: Said | None = None) -> None:
        self.request = request
        self.calls: list[Call] = []
        self.forgive()

    def forgive(self) -> None:
        self.failed_steps = 0
        self.answers = 0  # replies in a row with no call: every one but the last was empty or ill-typed
        self.withheld = ""  # why the latest answer was sent back by a guard, if it was
        self.notes: set[str] = set()
        self.warned = False  # of going in circles, with nothing new since
        self.circled_after_warning = False
        self._seen: set[int] = set()
        self._repeats: Counter[int] = Counter()

    def add_step(self, calls: Sequence[Call], wholes: Mapping[str, str]) -> None:
        self.calls += calls
        self.answers, self.withheld = 0, ""
        # A command that fails still tells the model something: finding a bug takes many red test runs.
        fruitless = all(call.error is not None and call.result is None for call in calls)
        self.failed_steps = self.failed_steps + 1 if fruitless else 0
        # A result that was cut names its call's id, so it is the whole texts that are compared.
        outcomes = {
            hash((identity(call), wholes.get(call.id, call.content), call.attachments)) for call in calls
        }
        if not outcomes <= self._seen:
            # Anything new is progress: the same test run between different edits is no circle.
            self._seen |= outcomes
            self._repeats.clear()
            self.warned = False
        self._repeats.update(outcomes)
        self.circled_after_warning = self.warned

    @property
    def failing(self) -> bool:
        return self.failed_steps >= PATIENCE

    @property
    def circling(self) -> bool:
        return max(self._repeats.values(), default=0) >= PATIENCE
