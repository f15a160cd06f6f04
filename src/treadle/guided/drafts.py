"""A call as the model writes it, with what is known of its values, and whether it must ask first."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.guided.arguments import write_call
from treadle.guided.provenance import trace
from treadle.guided.signatures import parameters
from treadle.guided.step import Step, logger
from treadle.guided.transcript import call_line

_MEANT = 0.6
_CONFIRMED, _EXACT = 0.68, 0.8  # Small models lean to yes.


class Draft(NamedTuple):
    call: Call  # with None for each missing value, since the model would copy one that it made up
    missing: list[str]
    inferred: list[str]
    confidence: float  # in its least likely value
    clear_choice: bool = True  # no other tool came close

    def is_among(self, calls: Sequence[Call]) -> bool:
        return any((call.name, call.arguments) == (self.call.name, self.call.arguments) for call in calls)


def draft_call(step: Step, name: str) -> Flow[Draft]:
    written = yield from write_call(step, name)
    origins = {key: trace(step, written, key) for key in written.call.arguments}
    if meant := next((origin.meant for origin in origins.values() if origin.meant), None):
        step.lines += f"Meant: {meant}\n"
        written = yield from write_call(step, name)
        origins = {key: trace(step, written, key) for key in written.call.arguments}
    logger.debug("%s", {key: origin.kind for key, origin in origins.items() if origin.kind != "given"})
    required = parameters(step.tools[name]).get("required", ())
    unknown = [key for key, origin in origins.items() if origin.kind == "missing"]
    if name not in step.actions:  # An option that is only guessed narrows a search to nothing.
        options = (key for key in origins if key not in required)
        unknown += [key for key in options if written.confidence(written.call.arguments[key]) < _MEANT]
    missing = [key for key in unknown if key in required]
    arguments = {
        key: None if key in missing else value
        for key, value in written.call.arguments.items()
        if key in missing or key not in unknown
    }
    inferred = [key for key, origin in origins.items() if origin.kind == "inferred"]
    return Draft(replace(written.call, arguments=arguments), missing, inferred, written.confidence(arguments))


def with_doubt(step: Step, draft: Draft) -> Flow[Call]:
    """The call, marked for the person's approval if it changes things and rests on the model's judgement."""
    call, notes = draft.call, step.notes
    if call.name not in step.actions or call.problem:
        return call
    if step.tools[call.name].proactive:
        notes.exact = True
        return call
    notes.exact = False
    reasons = []
    if notes.condition:
        reasons.append(f"The model judged that this holds: {notes.condition}.")
    if draft.inferred:
        reasons.append(f"The model chose the value of {' and '.join(draft.inferred)} itself.")
    if notes.wants != "action":
        reasons.append("You did not ask for this; the model took it from its instructions.")
    if not reasons and not (draft.clear_choice and (yield from _is_confirmed(step, call))):
        reasons.append("The model is not sure that this is what you asked for.")
    return replace(call, doubt=" ".join(reasons) or None)


def _is_confirmed(step: Step, call: Call) -> Flow[bool]:
    if not step.notes.sure:
        return False
    chance = yield from step.ask("Is that exactly what I asked you to do?", call_line(call).rstrip())
    step.notes.exact = chance >= _EXACT
    return chance >= _CONFIRMED
