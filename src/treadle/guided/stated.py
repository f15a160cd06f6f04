"""Asks the model whether the person stated a value that is not in their words as it stands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from treadle.core.effects import Flow
from treadle.guided.arguments import Written
from treadle.guided.provenance import Origin
from treadle.guided.quizzes import NOT_STATED, VALUE
from treadle.guided.signatures import choices, parameters, type_name
from treadle.guided.step import TURNS_OF_AN_ORDER, Step, logger
from treadle.guided.transcript import literal
from treadle.guided.values import Source, is_prose
from treadle.models.control_tokens import defuse

_LEFT_OPEN, _SURE, _CLEAR, _STATED = 0.9, 0.8, 0.6, 0.4


def reconsider(
    step: Step, written: Written, origins: Mapping[str, Origin]
) -> Flow[tuple[dict[str, Any], dict[str, Origin]]]:
    """An action's arguments and their origins, once each doubtful one has been put to the model by itself."""
    name, values, origins = written.call.name, dict(written.call.arguments), dict(origins)
    properties = parameters(step.tools[name])["properties"]
    for key, value in written.call.arguments.items():
        origin = origins[key]
        if key in step.actions[name] or origin.listed or isinstance(value, bool | list | dict):
            continue
        if listed := choices(properties.get(key)):
            if origin.kind != "given" or not step.told.supports(value):
                values[key], origins[key] = yield from _choose(step, written, key, listed)
        elif origin.kind == "inferred" and not is_prose(value):
            origins[key] = yield from _confirm(step, written, key)
    return values, origins


def _confirm(step: Step, written: Written, key: str) -> Flow[Origin]:
    """A number that was spelt out comes back the same. A guess seldom does."""
    value = written.call.arguments[key]
    prompt = yield from step.set_quiz(VALUE, _case(step, written, key))
    left_open = yield from step.model.chance(prompt, " not")
    logger.debug("%s is not stated: %.2f", key, left_open)
    if left_open > _LEFT_OPEN:
        return Origin("missing")
    if left_open < _STATED and not isinstance(value, str) and written.confidence(key, value) > _LEFT_OPEN:
        again = yield from step.model.complete(prompt, 8, stop=["\n"])
        if Source(again.text).numbers == Source(str(value)).numbers:
            return Origin("given")
    return Origin("inferred")


def _choose(step: Step, written: Written, key: str, listed: list[Any]) -> Flow[tuple[Any, Origin]]:
    """In a call, the model tends to take a list's first choice, whether or not any was named."""
    by_name = {defuse(str(choice)): choice for choice in listed}
    shares = yield from step.quiz(VALUE, _case(step, written, key), [*by_name, NOT_STATED])
    left_open, value = shares.pop(NOT_STATED), written.call.arguments[key]
    best = max(shares, key=shares.__getitem__)
    if value is None:
        if shares[best] < _CLEAR:
            return None, Origin("missing")
        return by_name[best], Origin("given" if step.told.supports(by_name[best]) else "inferred")
    # The call was written with the whole conversation in view, so the quiz only casts doubt on it.
    confident, agreed = written.confidence(key, value) > _SURE, by_name[best] == value
    if left_open > (_LEFT_OPEN if agreed or confident else _CLEAR):
        return None, Origin("missing")
    is_clear = (confident and left_open < _CLEAR) or (agreed and shares[best] > _CLEAR)
    return value, Origin("given" if is_clear else "inferred")


def _case(step: Step, written: Written, key: str) -> str:
    call = written.call
    said = " ".join(turn.said for turn in step.turns[-TURNS_OF_AN_ORDER:])
    given = [
        f"{other}={literal(value)}"
        for other, value in call.arguments.items()
        if other != key and step.told.supports(value)
    ]
    asked = f"{key}: {type_name(parameters(step.tools[call.name])['properties'].get(key))}"
    return f"{literal(said)}\n" + defuse(f"{call.name}({', '.join([*given, asked])})?")
