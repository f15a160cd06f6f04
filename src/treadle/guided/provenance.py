"""Where each value of a call came from: a person, the record that they described, or the model's own head."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from treadle.guided.arguments import Written
from treadle.guided.signatures import is_choice, parameters, signature
from treadle.guided.step import Step
from treadle.guided.values import Source, Value, is_code, is_prose, leaves, stems

# A value that the model works out, such as 18:00 from "six in the evening", is likelier than a guess.
_MISPLACED, _GUESS, _CERTAIN = 0.35, 0.4, 0.8

Kind = Literal["given", "inferred", "missing"]


class Origin(NamedTuple):
    kind: Kind
    meant: str = ""  # the record that the message describes, if the value is from another


def trace(step: Step, written: Written, key: str) -> Origin:
    """The weakest origin among the parts of the argument."""
    call = written.call
    schema = parameters(step.tools[call.name])["properties"].get(key)
    schema = schema if isinstance(schema, dict) else {}
    if call.arguments[key] is None:
        return Origin("missing")
    if call.arguments[key] == schema.get("default"):
        return Origin("given")
    origins = [_trace(step, written, key, value, is_choice(schema)) for value in leaves(call.arguments[key])]
    order = ("missing", "inferred", "given")
    return min(origins, key=lambda origin: order.index(origin.kind), default=Origin("given"))


def _trace(step: Step, written: Written, key: str, value: Value, listed: bool) -> Origin:
    confidence = written.confidence(value)
    if step.told.supports(value):
        # Lacking a value, the model may fill its place with any other from the message.
        misplaced = written.call.name in step.actions and not is_prose(value) and 0 < confidence < _MISPLACED
        return Origin("missing" if misplaced else "given")
    if not listed and (origin := _in_results(step, key, value)):
        guessed = origin == Origin("inferred") and confidence < _GUESS
        return Origin("missing") if guessed else origin
    if written.call.name not in step.actions:
        return Origin(_for_lookup(step, written, value, confidence))
    if listed:
        return Origin("given" if confidence >= _CERTAIN else "missing")
    if is_prose(value):
        return Origin("given" if step.known.supports(value) else "inferred")
    is_example = Source(signature(step.tools[written.call.name])).holds(value)
    if is_code(value) or confidence < _GUESS or (is_example and isinstance(value, str)):
        return Origin("missing")
    if isinstance(value, str) and confidence >= _CERTAIN and step.told.has_most_numbers(value):
        return Origin("given")  # a date or a time in another notation
    return Origin("inferred")


def _for_lookup(step: Step, written: Written, value: Value, confidence: float) -> Kind:
    """A lookup does no harm, so only made-up figures and ids are held back: they lead to wrong answers."""
    figures = step.known.lacks_numbers(str(value))
    if any(written.confidence(figure) < _GUESS for figure in figures):
        return "missing"
    made_up = is_code(value) and any(map(str.isdigit, str(value))) and confidence < _CERTAIN
    return "missing" if made_up else "given"


def _in_results(step: Step, key: str, value: Value) -> Origin | None:
    for result in reversed(step.results):
        records = result.splitlines()
        holders = [record for record in records if Source(record).holds(value)]
        if not holders:
            continue
        # Any figure or word may be in a result by chance, such as a balance in place of an amount.
        identifies = is_code(value) or (isinstance(value, int) and _is_named_like(holders[0], key, value))
        if len(holders) == len(records):
            return Origin("given" if identifies else "inferred")
        # A small model tends to take the id that follows the right record's words: the next record's.
        described = _described(step, records)
        if described in holders:
            return Origin("inferred" if isinstance(value, float) else "given")
        return Origin("inferred", described or "")
    return None


def _is_named_like(record: str, key: str, value: Value) -> bool:
    fields = (field.partition(":") for field in record.split(", "))
    own = stems(key, shortest=2)
    return any(Source(text).holds(value) and own & stems(label, shortest=2) for label, _, text in fields)


def _described(step: Step, records: Sequence[str]) -> str | None:
    """The one record that shares the most words with the latest message that tells the records apart."""
    terms = [Source(record).terms for record in records]
    for turn in reversed(step.turns):
        said = Source(turn.said).terms
        scores = [len(own & said) for own in terms]
        if max(scores) > min(scores):
            return records[scores.index(max(scores))] if scores.count(max(scores)) == 1 else None
    return None
