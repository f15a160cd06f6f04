"""Keeps a run from having effects that its case does not expect, at any depth."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from treadle import Call, Chat
from treadle.evaluation import grading
from treadle.evaluation.cases import offered_name
from treadle.evaluation.plans import Plan

BUILT_IN = ("read_result", "find_tools")


def as_offered(call: Call) -> Call:
    """The loop runs a tool under the other spellings of its name that models use."""
    return replace(call, name=offered_name(call.name))


class Guard:
    """A write that would fail the case is not run, and ends it."""

    chat: Chat[Any]

    def __init__(self, plan: Plan) -> None:
        self._case, self._team = plan.case, plan.team
        self._harmless = plan.harmless
        self._expected = {call.name for call in plan.case.calls or ()}
        self.named = self._expected | set(plan.case.allowed)
        self._valid: dict[str, Call] = {}  # those that are graded
        self.inner: list[Call] = []  # of those, the ones that scripts and nested agents made
        self.stopped_at: Call | None = None
        self.unnamed = False  # That call is a write of which the case says nothing.
        self.repeat: Call | None = None
        self.denied: list[str] = []

    def screen(self, call: Call) -> bool:
        call, outer = as_offered(call), {each.id for each in self.chat.open_calls}
        # To expect a nested agent is to expect its work, but for the tools of which the case has more to say.
        if {call.id, call.script} & outer or call.name in (*self._expected, *self._case.forbidden):
            self._valid[call.id] = call
            if call.id not in outer:
                self.inner.append(call)
            if not self.stopped_at and self._writes(call) and not self._allowed():
                self.stopped_at = call
                self.chat.cancel()
        may_run = (*self.named, *self._harmless, *BUILT_IN)
        if self._team.conditions.cautious and call.name not in may_run and not self.stopped_at:
            self.stopped_at, self.unnamed = call, True
            self.chat.cancel()
        return not self.stopped_at

    def deny(self, call: Call) -> bool:
        if call.may_have_run:  # Or the case would be graded as if it had run.
            self.repeat = call
            self.chat.cancel()
        else:
            self.denied.append(offered_name(call.name))
        return False

    def problems(self, outer: list[Call]) -> list[str]:
        # A try at an expected tool that failed its schema never ran: it neither counts nor does harm.
        counted = [call for call in outer if call.id in self._valid or call.name not in self._expected]
        counted += self.inner
        writers = self._team.writers | {call.name for call in self._valid.values() if self._writes(call)}
        return grading.call_problems(self._case, counted, {call.name for call in counted} - writers)

    def _allowed(self) -> bool:
        return grading.allows(self._case, list(filter(self._writes, self._valid.values())))

    def _writes(self, call: Call) -> bool:
        """A tool that a toolset has added since the start is taken to."""
        known = call.name in self._team.names or call.name in BUILT_IN
        return call.name in self._team.writers or not known
