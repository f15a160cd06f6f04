"""A call on its way to a result."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from treadle.core import notes
from treadle.core.entries import Asked, Decided, Finished
from treadle.core.forms import Answer
from treadle.core.messages import Call
from treadle.core.writes import Write

_MOST_EFFECTS_TOLD = 100


class Slot:
    def __init__(self, call: Call, within: tuple[Slot, int] | None) -> None:
        self.call = call
        self.proposed = call  # as it was made, before any hook or reviewer
        self.runnable = call  # with any secret that a hook added, which `call` has masked
        self.within = within  # for a call made inside another: that one, and its stage
        self.validated = False  # hooks have seen it, and do not see it again after a pause
        self.asked: Asked | None = None
        self.decision: Decided | None = None
        self.is_step = False  # of a chain: its input is the output of the step before
        self.is_script = False
        self.grants: dict[str, Decided] = {}  # of a script: by tool, a yes to the rest of its calls
        self.outcome: Finished | None = None
        self.edited = False  # a reviewer changed its arguments
        self._before_edit = (call, call, False, False)
        self.handoff = ""  # as its `Finished` says
        self.started = False
        self.write: Write | None = None  # its own
        self.inside: list[Write] = []  # those of its steps and nested agents, at any depth
        self.stage: int | None = None  # the place in its chain of the latest step that could pause
        self.children: list[Slot] = []  # the slots that were opened inside it

    @property
    def finished(self) -> bool:
        return self.call.content is not None

    @property
    def waiting(self) -> bool:
        return self.asked is not None and self.decision is None and not self.finished

    @property
    def denied(self) -> bool:
        """A no to a tool's question is an answer like any other, so that call goes on."""
        return self.decision is not None and not self.decision.approved and not self.call.form

    @property
    def answer(self) -> Answer | None:
        if self.call.form and self.asked and self.decision:
            return Answer(self.decision.answer, self.asked.progress)
        return None

    @property
    def granted(self) -> Decided | None:
        """The yes that this call has in advance. None covers a call of which there is more to know."""
        grant = self.within[0].grants.get(self.call.name) if self.within else None
        if grant is None or self.call.form or self.asked is None or self.asked.in_person or self.call.warning:
            return None
        return Decided(self.call.id, True, by=grant.by, rest=True)

    @property
    def under_way(self) -> bool:
        """Whether a nested agent or script has begun, or a step has asked. It goes on from there."""
        return self.stage is not None

    @property
    def pending(self) -> list[Call]:
        if self.waiting:
            return [self.call]
        return [call for child in self.children for call in child.pending]

    def edit(self, arguments: dict[str, Any]) -> None:
        """It is another call now: the hooks have not seen it, and nobody was warned that it is a repeat."""
        self._before_edit = (self.call, self.runnable, self.edited, self.validated)
        self.call = replace(self.call, arguments=arguments, may_have_run=False, bad_edit="")
        self.runnable, self.edited, self.validated = self.call, True, False

    def undo_edit(self) -> None:
        self.call, self.runnable, self.edited, self.validated = self._before_edit

    def effects(self) -> list[str]:
        """Of a script: a line for each of its calls that may have changed something."""
        lines = []
        for child in self.children:
            outcome = child.outcome or child.abandoned()
            if outcome.unknown or (child.write and outcome.error is None):
                lines.append(notes.effect(child.call, known=outcome.error is None))
        return lines

    def abandoned(self) -> Finished:
        """Its result, if the conversation moves on without it."""
        if self.is_script:
            why = f"{notes.SCRIPT_LEFT}\n{notes.effects(self.effects(), _MOST_EFFECTS_TOLD)}"
        elif self.started:
            why = notes.INTERRUPTED
        elif self.under_way or self.call.form:
            why = notes.HALF_DONE
        elif self.decision and self.denied:
            why = notes.denied(self.decision.reason)
        else:
            why = notes.UNAPPROVED if self.waiting else notes.NOT_RUN
        unknown = self.started or bool(self.inside or (self.write and self.call.form))
        return Finished(self.call.id, why, error=why, unknown=unknown)
