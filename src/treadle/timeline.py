"""The one reading of a chat's log that the terminal, the page and export show."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from treadle import Call, Chat, Form, Reply, Results, Said, Usage, entries


@dataclass(eq=False)
class CallRecord:
    """All that became of one call, at any depth."""

    call: Call  # with the arguments that it ran with and, once it is finished, its outcome
    parent: CallRecord | None  # the call that its agent or script serves
    nested: list[CallRecord] = field(default_factory=list)
    times_asked: int = 0
    decision: entries.Decided | None = None
    proposed: dict[str, Any] | None = None  # the arguments that a reviewer changed
    edited_by: str = ""
    before_edit: CallRecord | None = field(default=None, repr=False)  # as it was before the latest one
    form: Form | None = None  # its tool's latest question
    answers: list[tuple[str, dict[str, Any] | None]] = field(default_factory=list)  # None is a no
    started: bool = False
    paused: bool = False  # inside, at a point from which it can go on
    finished: entries.Finished | None = None
    position: int | None = None  # in the log, where it finished or was left without a result

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def remarks(self) -> list[str]:
        """What a person should know beyond the call and its result."""
        remarks = []
        if self.proposed is not None:
            editor = self.edited_by or "a reviewer"
            remarks.append(f"Edited by {editor}, from {json.dumps(self.proposed, ensure_ascii=False)}.")
        if self.decision and self.decision.by:
            remarks.append(f"{'Approved' if self.decision.approved else 'Denied'} by {self.decision.by}.")
        for question, answer in self.answers:
            told = "no" if answer is None else json.dumps(answer, ensure_ascii=False) if answer else "yes"
            remarks.append(f"It asked: {question} The answer: {told}.")
        if self.finished and self.finished.handoff:
            remarks.append(f"The conversation passed to {self.finished.handoff}.")
        return remarks


class Moment(NamedTuple):
    position: int  # in the log
    depth: int  # 0, or how deeply its agent is nested
    model: str  # that agent's, at the time
    what: entries.Entry | CallRecord  # A call comes once: when it finishes, or the chat goes on without it.


class Timeline:
    """All that happened, in order, even what the model is no longer sent."""

    def __init__(self, log: Sequence[entries.Entry]) -> None:
        self.moments: list[Moment] = []
        self.calls: dict[str, CallRecord] = {}
        self.usages: list[Usage] = []
        self.taken_back: set[int] = set()  # positions
        self._prompts: list[int] = []  # the positions of those that stand
        self._models: dict[CallRecord | None, str] = {}  # by the call that the agent serves
        self._latest: list[CallRecord] = []  # the calls of the outermost agent's last reply
        self._length = 0
        self.catch_up(log)

    def catch_up(self, log: Sequence[entries.Entry]) -> list[Moment]:
        """Read what has been added to the log, and give what is new."""
        known = len(self.moments)
        for entry in log[self._length :]:
            self._read(self._length, entry, None)
            self._length += 1
        return self.moments[known:]

    def end(self) -> None:
        """No more is to come, so the calls that are still open get their moments."""
        self._close(self._latest, self._length - 1)

    def _read(self, position: int, entry: entries.Entry, parent: CallRecord | None) -> None:
        if hasattr(entry, "call_id") and entry.call_id not in self.calls:
            return  # The rest of a damaged log can still be read.
        siblings = parent.nested if parent else self._latest
        match entry:
            case entries.Nested(call_id, _, inner):
                self._read(position, inner, self.calls[call_id])
            case entries.Configured(model):
                self._models[parent] = model
                self._add(position, parent, entry)
            case entries.Spent(usage):
                self.usages.append(usage)
            case entries.Amended(call_id, arguments):
                self.calls[call_id].call = replace(self.calls[call_id].call, arguments=arguments)
            case entries.Stepped(call):  # Its outcome is its chain's.
                self.calls[call.id] = CallRecord(call, parent)
            case entries.Called(calls):
                self._open(calls, parent)
            case entries.Launched():
                pass
            case entries.Asked(call_id):
                _ask(self.calls[call_id], entry)
            case entries.Decided(call_id):
                _decide(self.calls[call_id], entry)
            case entries.Withheld(reply):
                self.usages.append(reply.usage)
                self._add(position, parent, entry)
            case entries.Started(call_id):
                self.calls[call_id].started, self.calls[call_id].paused = True, False
            case entries.Suspended(call_id):
                self.calls[call_id].paused = True
            case entries.Finished(call_id):
                record = self.calls[call_id]
                record.call, record.finished = entry.outcome_of(record.call), entry
                self._close([record], position)
            case Said():
                self._close(
                    siblings, position - 1
                )  # They are the last turn's, and are not taken back with it.
                if parent is None and entry.by != "treadle":
                    self._prompts.append(position)
                self._add(position, parent, entry)
            case Reply():
                self._close(siblings, position)
                self._add(position, parent, entry)
                self.usages.append(entry.usage)
                for record in _hosted(entry, parent):
                    self._close([record], position)
                self._open(entry.calls, parent)
            case entries.TakenBack():
                self._close(siblings, position)
                self.taken_back.update(range(self._prompts.pop(), position + 1))
                self._add(position, parent, entry)
            case entries.Rewound():
                self._close(siblings, position)
                self._add(position, parent, entry)
            case _:
                self._add(position, parent, entry)

    def _add(self, position: int, parent: CallRecord | None, what: entries.Entry | CallRecord) -> None:
        depth = parent.depth + 1 if parent else 0
        self.moments.append(Moment(position, depth, self._models.get(parent, ""), what))

    def _open(self, calls: Sequence[Call], parent: CallRecord | None) -> None:
        records = [CallRecord(call, parent) for call in calls]
        self.calls.update((record.call.id, record) for record in records)
        if parent:
            parent.nested += records
        else:
            self._latest = records

    def _close(self, records: list[CallRecord], position: int) -> None:
        for record in records:
            if record.position is None:
                self._close(record.nested, position)
                record.position = position
                self._add(position, record.parent, record)


def _hosted(reply: Reply, parent: CallRecord | None) -> Iterator[CallRecord]:
    for call in reply.hosted_calls:
        end = entries.Finished(call.id, call.content or "", call.error, attachments=call.attachments)
        yield CallRecord(call, parent, started=True, finished=end)


def _ask(record: CallRecord, question: entries.Asked) -> None:
    record.times_asked += 1
    record.decision, record.form = None, question.form
    if question.bad_edit and (before := record.before_edit):
        record.call, record.proposed, record.edited_by = before.call, before.proposed, before.edited_by


def _decide(record: CallRecord, decision: entries.Decided) -> None:
    if record.form:  # Even after a no, the call goes on.
        record.answers.append((record.form.message, decision.answer))
        decision = entries.Decided(decision.call_id, True)
    record.decision = decision
    if decision.arguments is not None:
        record.before_edit = replace(record)
        if record.proposed is None:
            record.proposed = record.call.arguments
        record.call, record.edited_by = replace(record.call, arguments=decision.arguments), decision.by


class Standing(NamedTuple):
    """A message that is still part of the conversation."""

    place: int  # in the transcript
    message: Said | Reply
    calls: list[CallRecord]  # a reply's, with the results that the model was given
    left_out: bool  # the provider rejected it, or its calls' results
    void: bool  # the model was told to answer again


def conversation(chat: Chat[Any]) -> Iterator[Standing]:
    transcript, records = chat.transcript, Timeline(chat.log).calls
    for place, message in enumerate(transcript):
        following = transcript[place + 1] if place + 1 < len(transcript) else None
        if isinstance(message, Said):
            yield Standing(place, message, [], place in chat.left_out, void=False)
        elif isinstance(message, Reply):
            given = following.calls if isinstance(following, Results) else chat.open_calls
            outcomes = {call.id: call for call in given}
            known = [replace(records[call.id], call=outcomes.get(call.id, call)) for call in message.calls]
            left_out = isinstance(following, Results) and place + 1 in chat.left_out
            void = isinstance(following, Said) and following.by == "treadle"
            yield Standing(place, message, [*_hosted(message, None), *known], left_out, void)
