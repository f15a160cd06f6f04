"""What a message wants. The model settles it before any tool runs, so no result can change it."""

from __future__ import annotations

from treadle.core.effects import Flow
from treadle.guided.step import Step, logger

_SURE = 0.8
_LIKELY = 0.5
_POSSIBLE = 0.25
_UNLIKELY = 0.1
_CLAUSE, _NO_CLAUSE = 0.02, 0.2  # the chance of "none" below which there is one, and above which there is not


def read_intent(step: Step) -> Flow[None]:
    notes = step.notes
    notes.language = yield from step.add("Language:", 1)
    shares = dict((yield from step.weigh("Wants:", [" action", " information", " talk"])))
    action = shares.pop("action")
    # A bare value, given because an action lacked it, looks like nothing in particular.
    if len(step.turns) > 1 and step.turns[-2].notes.lacking and action > _POSSIBLE:
        action += shares["information"]
    # With little chance of talk, it may be an action with a question: "Move A, and how many B are left?"
    least = _POSSIBLE if shares["talk"] < _UNLIKELY else _LIKELY
    if action <= least:
        notes.wants = next(iter(shares))
    else:  # "Calculate the area" sounds like an action too, and needs its answer.
        notes.wants = "action" if step.actions else "information"
    notes.action = action
    notes.sure = action >= _SURE
    step.lines += f"Wants: {notes.wants}\n"
    if notes.wants == "action":
        yield from _read_condition(step)
        step.lines += f"If-clause: {notes.condition or 'none'}\n"
    if notes.condition and step.lookups:  # Else the model, bent on the action, takes any lookup.
        yield from step.add("Find out:", 20)


def _read_condition(step: Step) -> Flow[None]:
    none = yield from step.model.chance(step.text + "If-clause:", " none")
    logger.debug("none %.2f", none)
    if none > _NO_CLAUSE:
        return
    clause = yield from step.line("If-clause:", 24)
    # A long message makes the model unsure, and it would quote any aside as the clause.
    if (
        none > _CLAUSE
        and (yield from step.ask(f'Is "{clause}" a condition that starts with "if"?', "If-clause: ?"))
        < _LIKELY
    ):
        return
    step.notes.condition = "" if clause == "none" else clause
