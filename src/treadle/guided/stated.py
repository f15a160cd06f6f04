"""Asks the model whether the person stated a value that is not in their words as it stands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from treadle.core.effects import Flow
from treadle.guided.arguments import Written
from treadle.guided.provenance import Origin
from treadle.guided.quizzes import NOT_STATED, VALUE
from treadle.guided.signatures import parameters, type_name
from treadle.guided.step import Step, logger
from treadle.guided.transcript import literal
from treadle.guided.values import is_prose
from treadle.models.control_tokens import defuse

_LEFT_OPEN, _CLEAR = 0.9, 0.6
_TURNS = 3  # An order may be spread over a few messages.


def reconsider(
    step: Step, written: Written, origins: Mapping[str, Origin]
) -> Flow[tuple[dict[str, Any], dict[str, Origin]]]:
    """The call's arguments and their origins, once each doubtful one has been put to the model by itself."""
    name, values, origins = written.call.name, dict(written.call.arguments), dict(origins)
    properties = parameters(step.tools[name])["properties"]
    for key, value in written.call.arguments.items():
        schema, origin = properties.get(key), origins[key]
        if key in step.actions.get(name, ()) or not isinstance(schema, dict) or origin.listed:
            continue
        if "enum" in schema and (origin.kind != "given" or not step.known.supports(value)):
            values[key], origins[key] = yield from _choose(step, written, key, schema["enum"])
        elif origin.kind == "inferred" and isinstance(value, str | int | float) and not is_prose(value):
            prompt = yield from step.set_quiz(VALUE, _case(step, written, key))
            left_open = yield from step.model.chance(prompt, " not")
            logger.debug("%s is not stated: %.2f", key, left_open)
            if left_open > _LEFT_OPEN:
                origins[key] = Origin("missing")
    return values, origins


def _choose(step: Step, written: Written, key: str, choices: list[Any]) -> Flow[tuple[Any, Origin]]:
    """In a call, the model tends to take a list's first choice, whether or not any was named."""
    by_name = {defuse(str(choice)): choice for choice in choices}
    shares = yield from step.quiz(VALUE, _case(step, written, key), [*by_name, NOT_STATED])
    left_open = shares.pop(NOT_STATED)
    best = max(shares, key=shares.__getitem__)
    agreed = by_name[best] == written.call.arguments[key] or step.told.supports(by_name[best])
    if left_open > (_LEFT_OPEN if agreed else _CLEAR):
        return None, Origin("missing")
    return by_name[best], Origin("given" if agreed and shares[best] > _CLEAR else "inferred")


def _case(step: Step, written: Written, key: str) -> str:
    call = written.call
    said = " ".join(turn.said for turn in step.turns[-_TURNS:])
    given = [
        f"{other}={literal(value)}"
        for other, value in call.arguments.items()
        if other != key and step.told.supports(value)
    ]
    asked = f"{key}: {type_name(parameters(step.tools[call.name])['properties'][key])}"
    return f"{literal(said)}\n" + defuse(f"{call.name}({', '.join([*given, asked])})?")
