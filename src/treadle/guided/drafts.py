"""A call as the model writes it, with what is known of its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.guided.arguments import write_call
from treadle.guided.provenance import trace
from treadle.guided.signatures import default, is_choice, parameters
from treadle.guided.stated import reconsider
from treadle.guided.step import Step, logger
from treadle.guided.values import leaves

_MEANT = 0.6


class Draft(NamedTuple):
    call: Call  # with None for each missing value, since the model would copy one that it made up
    missing: list[str]
    inferred: list[str]
    confidence: float  # in its least likely value
    named: Sequence[str] = ()  # ids for which it gave a name from the message
    clear_choice: bool = True  # no other tool came close

    def without(self, keys: Sequence[str]) -> Draft:
        call = replace(self.call, arguments={**self.call.arguments, **dict.fromkeys(keys)})
        return self._replace(call=call, missing=[*self.missing, *keys])

    def is_among(self, calls: Sequence[Call]) -> bool:
        return any((call.name, call.arguments) == (self.call.name, self.call.arguments) for call in calls)


def pick_record(step: Step) -> Flow[None]:
    """An id comes before its record's words, so the model would write one before it has thought of which."""
    step.pick = yield from step.add("Pick:", 48)


def draft_call(step: Step, name: str) -> Flow[Draft]:
    written = yield from write_call(step, name)
    if step.notes.language != "English" and name not in step.actions:
        written = written._replace(call=_unfiltered(step, written.call))
    origins = trace(step, written)
    if step.pick is None and any(origin.listed and origin.kind != "given" for origin in origins.values()):
        yield from pick_record(step)
        written = yield from write_call(step, name)
        origins = trace(step, written)
    if meant := next((origin.meant for origin in origins.values() if origin.meant), None):
        step.lines += f"Meant: {meant}\n"
        written = yield from write_call(step, name)
        origins = trace(step, written)
    values = written.call.arguments
    if name in step.actions:
        values, origins = yield from reconsider(step, written, origins)
    logger.debug("%s", {key: origin.kind for key, origin in origins.items() if origin.kind != "given"})
    required = parameters(step.tools[name]).get("required", ())
    unknown = [key for key, origin in origins.items() if origin.kind == "missing"]
    chances = {key: written.confidence(key, value) for key, value in written.call.arguments.items()}
    if name not in step.actions:  # An option that is only guessed narrows a search to nothing.
        guessed = [key for key in origins if chances[key] < _MEANT and not step.told.supports(values[key])]
        unknown += [key for key in guessed if key not in required]
    missing = [key for key in unknown if key in required]
    arguments = {
        key: None if key in missing else value
        for key, value in values.items()
        if key in missing or key not in unknown
    }
    inferred = [key for key, origin in origins.items() if origin.kind in ("inferred", "named")]
    named = [key for key, origin in origins.items() if origin.kind == "named"]
    call = replace(written.call, arguments=arguments)
    return Draft(call, missing, inferred, min(map(chances.__getitem__, arguments), default=1.0), named)


def _unfiltered(step: Step, call: Call) -> Call:
    """A mistranslated filter hides the right records, and a lookup without it still has them."""
    tool = step.tools[call.name]
    schema = parameters(tool)
    kept = {
        key: value
        for key, value in call.arguments.items()
        if key in schema.get("required", ())
        or default(tool, key) is not None
        or not is_choice(schema["properties"].get(key))
        or all(map(step.told.supports, leaves(value)))
    }
    return replace(call, arguments=kept)
