"""How much one run may spend."""

from __future__ import annotations

from typing import NamedTuple

from treadle.core.entries import Stopped, StopReason
from treadle.core.usage import Usage


class Tally:
    """What a run has spent so far, nested agents included."""

    def __init__(self) -> None:
        self.steps = 0
        self.tokens = 0
        self.usages: list[Usage] = []
        self._priced = 0
        self._cost = 0.0
        self._unpriced = False

    def cost(self) -> tuple[float, bool]:
        """The known cost, and whether that is all of it. Prices load only if this is asked."""
        for usage in self.usages[self._priced :]:
            self._cost += usage.cost or 0.0
            self._unpriced |= usage.cost is None
        self._priced = len(self.usages)
        return self._cost, not self._unpriced


class Limits(NamedTuple):
    max_steps: int = 25
    token_budget: int | None = None
    cost_budget: float | None = None
    timeout: float | None = None

    def reached(self, tally: Tally) -> Stopped | None:
        if tally.steps >= self.max_steps:
            return _stopped(StopReason.MAX_STEPS, f"the limit of {self.max_steps} steps (max_steps)")
        return self.over_budget(tally)

    def over_budget(self, tally: Tally) -> Stopped | None:
        if self.token_budget is not None and tally.tokens >= self.token_budget:
            spent = f"the token budget of {self.token_budget:,}, having used {tally.tokens:,}"
            return _stopped(StopReason.TOKEN_BUDGET, spent)
        if self.cost_budget is not None:
            cost, complete = tally.cost()
            if cost >= self.cost_budget:
                spent = f"the cost budget of ${self.cost_budget:g}, having spent ${cost:.4f}"
                return _stopped(
                    StopReason.COST_BUDGET, spent + ("" if complete else " and more of unknown price")
                )
        return None

    def timed_out(self) -> Stopped:
        seconds = "" if self.timeout is None else f" of {self.timeout:g} s"
        return _stopped(StopReason.TIMEOUT, f"the timeout{seconds}")


def _stopped(reason: StopReason, limit: str) -> Stopped:
    return Stopped(reason, f"Stopped at {limit}, before an answer. The work so far is kept.")
