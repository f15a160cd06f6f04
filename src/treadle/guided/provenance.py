"""Where each value of a call came from: a person, the record that they described, or the model's own head."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from treadle.guided.arguments import Written
from treadle.guided.signatures import is_choice, parameters, signature
from treadle.guided.step import Step
from treadle.guided.transcript import NOTHING
from treadle.guided.values import Source, Value, is_code, is_prose, leaves

# A value that the model works out, such as 18:00 from "six in the evening", is likelier than a guess.
_MISPLACED, _GUESS, _LIKELY, _CERTAIN = 0.35, 0.4, 0.6, 0.8

Kind = Literal["missing", "named", "inferred", "given"]  # weakest first; "named" is a name in place of an id


class Origin(NamedTuple):
    kind: Kind
    listed: bool = False  # it is the id of one record among several
    meant: str = ""  # the record that is described, if the value is from another


def trace(step: Step, written: Written) -> dict[str, Origin]:
    """For each argument, the weakest origin among its parts."""
    properties = parameters(step.tools[written.call.name])["properties"]
    origins, used = {}, Source(*map(str, leaves(written.call.arguments)))
    for key, argument in written.call.arguments.items():
        schema = properties[key] if isinstance(properties.get(key), dict) else {}
        if argument is None:
            parts = [Origin("missing")]
        elif isinstance(argument, bool):
            parts = [Origin("given" if written.chance_of(key, str(argument)) >= _CERTAIN else "inferred")]
        else:
            parts = [_trace(step, written, key, value, is_choice(schema)) for value in leaves(argument)]
        if written.call.name in step.actions and any(
            _displaces(step, part, used) for part in leaves(argument)
        ):
            parts.append(Origin("inferred"))
        origins[key] = min(parts, key=lambda part: get_args(Kind).index(part.kind), default=Origin("given"))
    return origins


def _displaces(step: Step, value: Value, used: Source) -> bool:
    """Whether an id from elsewhere stands in a call that leaves out the message's own id of that form."""
    if not is_code(value) or Source(step.turn.said).holds(value):
        return False
    form = re.sub(r"\d+", r"\\d+", re.escape(str(value)))
    return not all(map(used.holds, re.findall(rf"(?<!\w){form}(?!\w)", step.turn.said, re.IGNORECASE)))


def _trace(step: Step, written: Written, key: str, value: Value, listed: bool) -> Origin:
    name, confidence = written.call.name, written.confidence(key, value)
    if key in step.actions.get(name, ()):
        return _for_id(step, key, value, confidence)
    if step.told.supports(value):
        # Lacking a value, the model may fill its place with any other from the message.
        least = _MISPLACED if step.notes.action > _LIKELY else _LIKELY
        misplaced = name in step.actions and " " not in str(value) and 0 < confidence < least
        return Origin("missing" if misplaced else "given")
    if name not in step.actions:
        return Origin("given" if step.known.holds(value) else _for_lookup(step, written, key, value))
    if listed:
        return Origin(
            "given" if confidence >= _CERTAIN else "inferred" if confidence >= _LIKELY else "missing"
        )
    if is_prose(value):
        return Origin("given" if step.known.supports(value) else "inferred")
    is_example = Source(signature(step.tools[name])).holds(value)
    is_sure = isinstance(value, str) and confidence >= _CERTAIN and not (is_code(value) or is_example)
    if is_sure and step.told.has_most_numbers(str(value)):
        return Origin("given")  # a date or a time in another notation
    if step.known.holds(value):
        if is_code(value):
            return _in_results(step, value) if confidence >= _GUESS else Origin("missing")
        # Any figure or word may be in a result by chance, such as a balance in place of an amount.
        return Origin("inferred" if confidence >= _LIKELY else "missing")
    if is_code(value) or (is_example and isinstance(value, str)):
        return Origin("missing")
    if confidence < (_GUESS if isinstance(value, str) else _LIKELY):
        return Origin("missing")
    return Origin("inferred")


def _for_id(step: Step, key: str, value: Value, confidence: float) -> Origin:
    if not step.told.holds(value):
        # As text, so that 122 is not found in P-122, which is another record's id.
        whole = re.search(rf"(?<![\w-]){re.escape(str(value))}(?!\w)", "\n".join(step.results), re.IGNORECASE)
        return _in_results(step, value) if whole else Origin("missing")
    if not (is_code(value) or any(map(str.isdigit, str(value)))):
        found = (call for call in step.turn.calls if call.error is None and call.content not in NOTHING)
        return Origin("given" if any(call.arguments.get(key) == value for call in found) else "named")
    return Origin("missing" if 0 < confidence < _MISPLACED else "given")


def _for_lookup(step: Step, written: Written, key: str, value: Value) -> Kind:
    """A lookup does no harm, so only made-up figures and ids are held back: they lead to wrong answers."""
    figures = [] if is_prose(value) else step.known.lacks_numbers(str(value))
    if any(written.confidence(key, figure) < _GUESS for figure in figures):
        return "missing"
    made_up = (
        is_code(value) and any(map(str.isdigit, str(value))) and written.confidence(key, value) < _CERTAIN
    )
    return "missing" if made_up else "given"


def _in_results(step: Step, value: Value) -> Origin:
    for result in reversed(step.results):
        records = result.splitlines()
        holders = [record for record in records if Source(record).holds(value)]
        if len(holders) == len(records):
            return Origin("given")
        if holders:
            # A small model tends to take the id that follows the right record's words: the next record's.
            described = _described(records, [turn.said for turn in reversed(step.turns)])
            picked = _described(records, [step.pick or ""]) or described
            if len(picked) == 1 and picked[0] not in holders:
                return Origin("inferred", True, picked[0])
            return Origin("given" if set(holders) & set(described) else "inferred", True)
    return Origin("inferred")


def _described(records: Sequence[str], texts: Sequence[str]) -> list[str]:
    """The records that share the most words with the first text that tells them apart.

    Several count only if each has a word of its own there: "Ann and Bo" names two, and "Ann" neither Ann.
    """
    terms = [Source(record).terms for record in records]
    for text in texts:
        said = Source(text).terms
        shared = [own & said for own in terms]
        most = max(map(len, shared))
        if len(set(map(frozenset, shared))) > 1:
            best = [at for at, own in enumerate(shared) if len(own) == most]
            return [records[at] for at in best if shared.count(shared[at]) == 1]
    return []
