"""Whether a call must ask first, because it changes things and rests on the model's judgement."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.core.text import shorten
from treadle.guided.drafts import Draft
from treadle.guided.quizzes import MATCH
from treadle.guided.step import TURNS_OF_AN_ORDER, Step
from treadle.guided.transcript import call_line, literal
from treadle.guided.values import leaves
from treadle.models.control_tokens import defuse

_MATCHES, _EXCLUDED = 0.4, 0.3


def with_doubt(step: Step, draft: Draft) -> Flow[Call]:
    call, notes = draft.call, step.notes
    if call.problem or step.tools[call.name].proactive:
        return call
    if call.name not in step.actions:
        unsure = call.name in step.unsure
        return replace(call, doubt="The model is not sure that this tool only reads.") if unsure else call
    reasons = []
    if notes.condition:
        reasons.append(f"The model judged that this holds: {notes.condition}.")
    if draft.inferred:
        reasons.append(f"The model chose the value of {' and '.join(draft.inferred)} itself.")
    if notes.wants != "action":
        reasons.append("You did not ask for this; the model took it from its instructions.")
    if not reasons and not (draft.clear_choice and notes.sure and (yield from _matches(step, call))):
        reasons.append("The model is not sure that this is what you asked for.")
    return replace(call, doubt=" ".join(reasons) or None)


def _matches(step: Step, call: Call) -> Flow[bool]:
    """Bound to make a call, the model takes the nearest tool, and the message's values as they stand."""
    earlier = takewhile(
        lambda turn: all(made.name not in step.actions for made in turn.calls),
        reversed(step.turns[-TURNS_OF_AN_ORDER:-1]),
    )
    said = " ".join(turn.said for turn in reversed([step.turn, *earlier]))
    about = shorten(" ".join(defuse(step.tools[call.name].description).split()), 120)
    answers = ["right", "different", "excluded", "later", "quoted"]
    if not all(isinstance(value, str) for value in leaves(call.arguments)):
        answers.append("amount")
    case = f"{shorten(call_line(call).strip(), 300)} # {about}\nMessage: {literal(said)}"
    shares = yield from step.quiz(MATCH, case, answers)
    return shares["right"] >= _MATCHES and shares["excluded"] < _EXCLUDED
