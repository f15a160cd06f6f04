"""The fold of a conversation's log: what is true after these entries.

Any prefix of a log is a valid state. Calls that a crash, a cancel or a new message leaves open
are closed here, as the next entry is applied, so that every call gets exactly one result
whatever happened, and nothing has to be written at the moment of an interruption.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from treadle.core import notes
from treadle.core.entries import (
    UNSAVED,
    Amended,
    Asked,
    Began,
    Briefing,
    Called,
    Configured,
    Continued,
    Decided,
    Entry,
    Finished,
    HandoffLost,
    InstructionsImported,
    Launched,
    Narrowed,
    Nested,
    Rejected,
    Rewound,
    Spent,
    Started,
    Stepped,
    Stopped,
    StopReason,
    Summarised,
    Suspended,
    TakenBack,
    Withheld,
)
from treadle.core.limits import Tally
from treadle.core.messages import Call, Message, Reply, Results, Said
from treadle.core.slot import Slot
from treadle.core.turn import Turn
from treadle.core.usage import Usage
from treadle.core.window import Window
from treadle.core.writes import Write, Writes

_DEAD_ENDS = (StopReason.STUCK, StopReason.TRUNCATED, StopReason.REFUSED)


class _Before(NamedTuple):
    """How things stood before a message of the user's, which is how they stand once it is taken back."""

    messages: int
    writes: int
    turn: Turn
    answer: Reply | None
    seam: int
    stopped: Stopped | None
    dead_end: StopReason | None
    rejected: bool
    left_out: frozenset[int]
    handoffs: tuple[str, ...]


class State:
    def __init__(self, parent: State | None = None, within: tuple[Slot, int] | None = None) -> None:
        self.parent = parent
        self.transcript: list[Message] = []  # Only ever appended to: any other change makes a new list.
        self.window = Window()
        self.slots: dict[str, Slot] = {}
        self.nested: dict[str, dict[int, State]] = {}  # by open call and stage, the agents that serve it
        self.answer: Reply | None = None  # the latest reply, if it made no call and nothing has followed
        self.continuing: Reply | None = None  # the partial answer whose rest has been asked for
        self.seam = 0  # where in the answer's text its latest reply starts
        self.step: Stepped | None = None  # set if this stands for a chain's function, and not an agent
        self.launched: Launched | None = None  # set if it stands for a script
        self.turn = Turn()
        self.tally = Tally()
        self.usages: list[Usage] = []
        self.configured: Configured | None = None
        self.imported_instructions = ""
        self.briefing: Briefing | None = None
        self.stopped: Stopped | None = None
        self.dead_end: StopReason | None = None  # why the last run stopped, if only our word can restart it
        self.left_out: frozenset[int] = frozenset()  # places in the transcript that the provider rejected
        self.handoffs: tuple[str, ...] = ()  # the tools by which the conversation was passed on, in order
        self.delivered: set[str] = set()  # the ids of messages that came by `chat.send`
        self._rejected = False  # the last request was
        self._trial: tuple[range, Window] | None = (
            None  # the places being tried without, and the window before
        )
        self._befores: list[_Before] = []
        self._within = within
        # Shared with nested agents, so that an id names one call.
        self.ids: set[str] = parent.ids if parent else set()
        self.unfinished: dict[str, Slot] = parent.unfinished if parent else {}
        self.scripts: dict[str, Slot] = parent.scripts if parent else {}
        self.writes: Writes = parent.writes if parent else Writes()

    @property
    def pending(self) -> list[Call]:
        return [call for slot in self.slots.values() for call in slot.pending]

    @property
    def unsure(self) -> set[str]:
        """The ids of the calls that the model cannot tell to have had their effect or not."""
        begun = {id for id, slot in self.slots.items() if (slot.started or slot.inside) and not slot.finished}
        return begun | {write.call.id for write in self.writes.unsafe}

    def finished(self, calls: Iterable[Call]) -> Iterator[Call]:
        """Those that have results, with a script followed by its own."""
        for call in calls:
            if call.content is not None:
                yield call
            if script := self.scripts.get(call.id):
                yield from self.finished(child.call for child in script.children)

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
        if self._trial and not isinstance(entry, Configured | Spent | Summarised):
            (places, window), self._trial = self._trial, None
            if isinstance(entry, Reply | Withheld):
                self._leave_out(places)
            else:
                self.window = window
        match entry:
            case Nested(call_id, stage, inner):
                self.slots[call_id].stage = stage
                self.nested_in(call_id, stage).apply(inner)
            case Called(calls):
                self._open(calls)
            case Reply():
                self._replied(entry)
            case Finished():
                self._finish(self.slots[entry.call_id], entry)
            case Started():
                self._start(self.slots[entry.call_id], entry)
            case Said():
                self._said(entry)
            case Began():
                self._close_started()
                self.tally, self.stopped = Tally(), None
                self.writes.gists.clear()
            case Stopped():
                self._stop(entry)
            case Configured():
                before, self.configured = self.configured, entry
                if before and (before.instructions, before.digest) != (entry.instructions, entry.digest):
                    self.window.retire_reasoning()
            case Amended():
                self._amend(self.slots[entry.call_id], entry)
            case Asked():
                self._ask(self.slots[entry.call_id], entry)
            case Decided(call_id):
                self._decide(self.unfinished[call_id], entry)
            case Stepped():
                self.step = entry
                self._open([entry.call])
                self.slots[entry.call.id].is_step = True
            case Suspended(call_id):
                self.slots[call_id].started = False
            case Launched():
                assert self._within
                self.launched, self._within[0].is_script = entry, True
                self.scripts[self._within[0].call.id] = self._within[0]
            case Spent(usage):
                self._spend(usage, usage.total_tokens)
            case Summarised():
                self.window.summarise(entry, self.turn.request)
            case InstructionsImported(instructions):
                self.imported_instructions = instructions
            case Briefing():
                self.briefing = entry
            case Rewound():
                self._rewind()
            case TakenBack():
                self._take_back()
            case Continued():
                self.continuing, self.answer, self.dead_end = self.answer, None, None
                self.window.append(Said((notes.CONTINUE,), by="treadle"))
            case Withheld():
                self._withhold(entry)
            case HandoffLost(kept):
                self._close_all()
                self.handoffs = self.handoffs[:kept]
            case Rejected():
                self._rejected = True
            case Narrowed(start):
                places = range(start, len(self.transcript) - 1)
                self._trial = places, self.window
                self.window = self.window.rebuilt(self.transcript, self.left_out.union(places))

    def _add(self, message: Message, prompt_tokens: int = 0) -> None:
        self.transcript.append(message)
        self.window.append(message, prompt_tokens)

    def _said(self, said: Said) -> None:
        self._close_all()
        if said.sent:
            self.delivered.add(said.id)
        if said.by == "treadle":
            self.turn.notes.add(said.text)
            self.turn.warned |= said.text == notes.CIRCLING
        else:
            self._befores.append(self._as_it_stands())
            under_way = said.sent and self.answer is None and self.dead_end is None
            calls = self.turn.calls.copy() if under_way else []
            self.turn, self.stopped = Turn(said), None
            self.turn.calls = calls
            if self._rejected:
                self._leave_out_what_was_rejected()
        self.answer = self.continuing = self.dead_end = None
        self._add(said)

    def _as_it_stands(self) -> _Before:
        paused = self.stopped and self.stopped.reason is StopReason.APPROVAL  # and its calls are now closed
        return _Before(
            messages=len(self.transcript),
            writes=len(self.writes.begun),
            turn=self.turn,
            answer=self.continuing or self.answer,
            seam=self.seam,
            stopped=None if paused else self.stopped,
            dead_end=self.dead_end,
            rejected=self._rejected,
            left_out=self.left_out,
            handoffs=self.handoffs,
        )

    def _leave_out_what_was_rejected(self) -> None:
        """The newest message is the likely cause. If that did not help, all since the last reply go."""
        unanswered = []
        for place, message in reversed(list(enumerate(self.transcript))):
            if isinstance(message, Reply):
                break
            if isinstance(message, Results) or message.by != "treadle":
                unanswered.append(place)
        self._leave_out(unanswered[:1] if self.left_out.isdisjoint(unanswered) else unanswered)
        self._rejected = False
        self.window = self.window.rebuilt(self.transcript, self.left_out)

    def _leave_out(self, places: Sequence[int]) -> None:
        self.left_out = self.left_out.union(places)
        if results := [place for place in places if isinstance(self.transcript[place], Results)]:
            # The model can no longer tell what that turn did.
            earlier = [before.writes for before in self._befores if before.messages <= min(results)]
            self.writes.distrust(self.writes.begun[max(earlier, default=0) :])

    def _replied(self, reply: Reply) -> None:
        calls, start = reply.calls, self.continuing
        whole, self.seam = reply, 0
        paused = reply.finish == "paused"
        # Providers reject a history that holds an empty reply.
        if calls or reply.text.strip() or paused or (start and start.finish == "paused"):
            if start:
                self.transcript = self.transcript[:-1]
                whole = start.followed_by(reply)
                self.seam = len(whole.text) - len(reply.text)
            self.transcript.append(whole)
            self.window.append(reply, reply.usage.input_tokens)
            self.continuing = None
        self._open(calls)
        self.answer = None if calls else whole
        self._rejected = False
        self.turn.answers += not calls and not paused and reply.finish != "interrupted"
        self.tally.steps += 1
        # A server that reports no usage must not get round the token budget.
        self._spend(reply.usage, reply.usage.total_tokens or self.window.tokens)

    def _withhold(self, entry: Withheld) -> None:
        usage = entry.reply.usage
        self.window.append(entry.reply, usage.input_tokens)
        self.window.append(Said((notes.withheld(entry.reason),), by="treadle"))
        self._rejected = False
        self.turn.answers += 1
        self.turn.withheld = entry.reason
        self.tally.steps += 1
        self._spend(usage, usage.total_tokens or self.window.tokens)

    def _open(self, calls: Sequence[Call]) -> None:
        """Whichever entry makes calls opens them here, and so they share approval, logging and recovery."""
        self.slots = {call.id: Slot(call, self._within) for call in calls}
        self.ids.update(self.slots)
        self.unfinished.update(self.slots)
        if self._within:
            self._within[0].children += self.slots.values()

    def nested_in(self, call_id: str, stage: int) -> State:
        stages = self.nested.setdefault(call_id, {})
        if stage not in stages:
            stages[stage] = State(self, (self.slots[call_id], stage))
        return stages[stage]

    def _spend(self, usage: Usage, tokens: int) -> None:
        self.usages.append(usage)
        self.tally.usages.append(usage)
        self.tally.tokens += tokens
        if self.parent:
            self.parent._spend(usage, tokens)

    def _amend(self, slot: Slot, entry: Amended) -> None:
        if entry.arguments != slot.call.arguments and not slot.denied:
            slot.decision = None  # It was for other arguments.
        slot.call = replace(slot.call, arguments=entry.arguments)
        real = entry.value if entry.masked else entry.arguments
        if real is not UNSAVED:
            slot.runnable, slot.validated = replace(slot.call, arguments=real), True

    def _decide(self, slot: Slot, decision: Decided) -> None:
        slot.decision = decision
        if decision.rest and slot.within:
            slot.within[0].grants[slot.call.name] = decision
        if decision.arguments is not None:
            slot.edit(decision.arguments)

    def _ask(self, slot: Slot, question: Asked) -> None:
        if question.form:
            slot.call = replace(slot.call, form=question.form)
            slot.asked, slot.decision, slot.started = question, None, False
            return
        if question.bad_edit:
            slot.undo_edit()
        # Format 1 did not save `repeat`, and knew only of calls that were the same word for word.
        repeat = question.repeat or bool(self.writes.repeated_by(slot.call))
        outdated = slot.asked is not None and slot.asked.fingerprint != question.fingerprint
        slot.call = replace(slot.call, may_have_run=repeat, outdated=outdated, bad_edit=question.bad_edit)
        slot.asked, slot.decision = question, None

    def _start(self, slot: Slot, entry: Started) -> None:
        write = Write(entry.tool or slot.call.name, slot.call, entry.stage)
        self.writes.begun.append(write)
        if entry.stage is None:
            slot.started, slot.write = True, write
        else:
            slot.inside.append(write)
        while slot.within:
            slot = slot.within[0]
            slot.inside.append(write)

    def _finish(self, slot: Slot, entry: Finished) -> None:
        for state in self.nested.pop(slot.call.id, {}).values():
            state._close_all()
        call = slot.call
        del self.unfinished[call.id]
        if entry.unknown:
            self.writes.distrust([slot.write or Write(call.name, call), *slot.inside])
        elif (entry.error is None or entry.has_result) and call.may_have_run:
            self.writes.settle(call)
        if entry.whole is not None:
            self.window.wholes[call.id] = entry.whole
        slot.outcome = entry
        if slot.edited:  # The reply stays as the model wrote it, so the result says what changed.
            entry = replace(entry, content=notes.edited(call) + entry.content)
        slot.call, slot.handoff = entry.outcome_of(call), entry.handoff
        # Looked at from the end, since calls mostly finish in order.
        if all(slot.finished for slot in reversed(self.slots.values())):
            self.handoffs += tuple(slot.handoff for slot in self.slots.values() if slot.handoff)
            calls, self.slots = tuple(slot.call for slot in self.slots.values()), {}
            if self.launched:  # No model reads a script's results, or takes steps in it.
                self.transcript.append(Results(calls))
            else:
                self._add(Results(calls))
                self.turn.add_step(calls, self.window.wholes)

    def _close_started(self) -> None:
        for slot in list(self.slots.values()):
            if slot.started and not slot.finished:
                self._finish(slot, slot.abandoned())

    def _close_all(self) -> None:
        for slot in list(self.slots.values()):
            if not slot.finished:
                self._finish(slot, slot.abandoned())

    def _stop(self, entry: Stopped) -> None:
        self._close_started()
        self.stopped = entry
        if entry.reason in _DEAD_ENDS:
            self._close_all()
            self.turn.forgive()
            self.dead_end = entry.reason

    def _rewind(self) -> None:
        before = self._befores[-1]
        self._forget(before.messages + 1, before.writes)
        self.handoffs = before.handoffs
        self.turn, self._rejected = Turn(self.turn.request), False
        self.answer = self.stopped = self.dead_end = None

    def _take_back(self) -> None:
        before = self._befores.pop()
        self.left_out, self._rejected = before.left_out, before.rejected
        self._forget(before.messages, before.writes)
        self.turn, self.answer, self.seam = before.turn, before.answer, before.seam
        self.stopped, self.dead_end = before.stopped, before.dead_end
        self.handoffs = before.handoffs

    def _forget(self, messages: int, writes: int) -> None:
        """Keep only this many of each."""
        self._close_all()
        # The model is about to forget what it did, so it must ask before doing the same again.
        self.writes.distrust(self.writes.begun[writes:])
        del self.writes.begun[writes:]
        self.transcript, self.continuing = self.transcript[:messages], None
        self.window = self.window.rebuilt(self.transcript, self.left_out)
