"""The fold of a conversation's log: what is true after these entries.

Any prefix of a log is a valid state. Calls that a crash, a cancel or a new message leaves open
are closed here, as the next entry is applied, so that every call gets exactly one result
whatever happened, and nothing has to be written at the moment of an interruption.
"""

from __future__ import annotations

from dataclasses import replace

from treadle.core import notes
from treadle.core.entries import (
    Amended,
    Asked,
    Began,
    Briefed,
    Configured,
    Decided,
    Entry,
    Finished,
    Nested,
    Rewound,
    Spent,
    Started,
    Stopped,
    StopReason,
    Summarised,
    Suspended,
)
from treadle.core.limits import Tally
from treadle.core.messages import Call, Message, Reply, Results, Said
from treadle.core.turn import Turn, identity
from treadle.core.usage import Usage
from treadle.core.window import Window

_DEAD_ENDS = (StopReason.STUCK, StopReason.TRUNCATED, StopReason.REFUSED)


class Slot:
    """A call of the latest reply, on its way to a result."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.screened = False  # hooks have seen it, and do not see it again after a pause
        self.asked = False
        self.decision: Decided | None = None
        self.started = False
        self.nested: dict[int, State] = {}

    @property
    def finished(self) -> bool:
        return self.call.content is not None

    @property
    def pending(self) -> list[Call]:
        if self.finished:
            return []
        if self.asked and self.decision is None:
            return [self.call]
        return [call for state in self.nested.values() for call in state.pending]


class State:
    def __init__(self, parent: State | None = None) -> None:
        self.parent = parent
        self.transcript: list[Message] = []
        self.window = Window()
        self.slots: dict[str, Slot] = {}
        self.answer: Reply | None = None  # the latest reply, if it made no call and nothing has followed
        self.turn = Turn()
        self.tally = Tally()
        self.usages: list[Usage] = []
        self.configured: Configured | None = None
        self.briefing = ""
        self.stopped: Stopped | None = None
        self.dead_end = False  # the last run stopped where only a word from us can restart it
        # Shared with nested agents, so that an id names one call and no route repeats an effect unasked.
        self.ids: set[str] = parent.ids if parent else set()
        self.unsafe_to_repeat: set[tuple[str, str]] = parent.unsafe_to_repeat if parent else set()
        self._writes: set[tuple[str, str]] = parent._writes if parent else set()

    @property
    def pending(self) -> list[Call]:
        return [call for slot in self.slots.values() for call in slot.pending]

    def with_unique_ids(self, reply: Reply) -> Reply:
        """Servers send ids that are empty, repeated in one reply, or reused from an earlier one."""
        parts, taken, number = list(reply.parts), set[str](), len(self.ids)
        for index, part in enumerate(parts):
            if isinstance(part, Call):
                id = part.id
                while not id or id in taken or id in self.ids:
                    number += 1
                    id = f"call_{number}"
                taken.add(id)
                if id != part.id:
                    parts[index] = replace(part, id=id)
        return reply if number == len(self.ids) else replace(reply, parts=tuple(parts))

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self._replied(entry)
            case Finished():
                self._finish(self.slots[entry.call_id], entry)
            case Started(call_id):
                self.slots[call_id].started = True
                self._writes.add(identity(self.slots[call_id].call))
            case Said():
                self._said(entry)
            case Began():
                self._close_started()
                self.tally, self.stopped = Tally(), None
            case Stopped():
                self._stop(entry)
            case Configured():
                before, self.configured = self.configured, entry
                if before and (before.instructions, before.digest) != (entry.instructions, entry.digest):
                    self.window.retire_reasoning()
            case Amended(call_id, arguments):
                slot = self.slots[call_id]
                slot.call, slot.screened = replace(slot.call, arguments=arguments), True
            case Asked(call_id):
                slot = self.slots[call_id]
                slot.asked = True
                if identity(slot.call) in self.unsafe_to_repeat:
                    slot.call = replace(slot.call, may_have_run=True)
            case Decided(call_id):
                self._decide(entry)
            case Suspended(call_id):
                self.slots[call_id].started = False
            case Nested(call_id, stage, inner):
                nested = self.slots[call_id].nested
                nested[stage] = nested.get(stage) or State(self)
                nested[stage].apply(inner)
            case Spent(usage):
                self._spend(usage, usage.total_tokens)
            case Summarised():
                self.window.summarise(entry, self.turn.request)
            case Briefed(instructions):
                self.briefing = instructions
            case Rewound():
                self._rewind()

    def _add(self, message: Message, prompt_tokens: int = 0) -> None:
        self.transcript.append(message)
        self.window.append(message, prompt_tokens)

    def _said(self, said: Said) -> None:
        self._close_all()
        if said.by == "treadle":
            self.turn.notes.add(said.text)
            self.turn.warned |= said.text == notes.CIRCLING
        else:
            self.turn, self.stopped = Turn(said), None
            if self.parent is None:
                self._writes.clear()
        self.answer, self.dead_end = None, False
        self._add(said)

    def _replied(self, reply: Reply) -> None:
        calls = reply.calls
        if calls or reply.text.strip():  # Providers reject a history that holds an empty reply.
            self._add(reply, reply.usage.input_tokens)
        self.slots = {call.id: Slot(call) for call in calls}
        self.ids.update(self.slots)
        self.answer = None if calls else reply
        self.turn.answers += not calls
        self.tally.steps += 1
        # A server that reports no usage must not get round the token budget.
        self._spend(reply.usage, reply.usage.total_tokens or self.window.tokens)

    def _spend(self, usage: Usage, tokens: int) -> None:
        self.usages.append(usage)
        self.tally.usages.append(usage)
        self.tally.tokens += tokens
        if self.parent:
            self.parent._spend(usage, tokens)

    def _decide(self, decision: Decided) -> None:
        for slot in self.slots.values():
            if slot.call.id == decision.call_id:
                slot.decision = decision
            for state in slot.nested.values():
                state._decide(decision)

    def _finish(self, slot: Slot, entry: Finished) -> None:
        for state in slot.nested.values():
            state._close_all()
        call = slot.call
        if entry.unknown:
            self.unsafe_to_repeat.add(identity(call))
        elif slot.started and self.unsafe_to_repeat:
            self.unsafe_to_repeat.discard(identity(call))
        if entry.whole is not None:
            self.window.wholes[call.id] = entry.whole
        slot.call = entry.outcome_of(call)
        # Looked at from the end, since calls mostly finish in order.
        if all(slot.finished for slot in reversed(self.slots.values())):
            calls, self.slots = tuple(slot.call for slot in self.slots.values()), {}
            self._add(Results(calls))
            self.turn.add_step(calls, self.window.wholes)

    def _close(self, slot: Slot, why: str) -> None:
        self._finish(slot, Finished(slot.call.id, why, error=why, unknown=slot.started))

    def _close_started(self) -> None:
        for slot in list(self.slots.values()):
            if slot.started and not slot.finished:
                self._close(slot, notes.INTERRUPTED)

    def _close_all(self) -> None:
        self._close_started()
        for slot in list(self.slots.values()):
            if slot.finished:
                continue
            if slot.nested:
                self._close(slot, notes.HALF_DONE)
            elif slot.decision and not slot.decision.approved:
                self._close(slot, notes.denied(slot.decision.reason))
            else:
                self._close(slot, notes.UNAPPROVED if slot.pending else notes.NOT_RUN)

    def _stop(self, entry: Stopped) -> None:
        self._close_started()
        self.stopped = entry
        if entry.reason in _DEAD_ENDS:
            self._close_all()
            self.turn.forgive()
            self.dead_end = True

    def _rewind(self) -> None:
        self._close_all()
        # The model is about to forget what it did, so it must ask before doing the same again.
        self.unsafe_to_repeat |= self._writes
        request, wholes = self.turn.request, self.window.wholes
        end = max(
            (index + 1 for index, message in enumerate(self.transcript) if message is request), default=0
        )
        self.transcript = self.transcript[:end]
        self.window = Window(self.transcript)
        self.window.wholes = wholes
        self.window.retire_reasoning()
        self.turn, self.answer, self.stopped, self.dead_end = Turn(request), None, None, False
