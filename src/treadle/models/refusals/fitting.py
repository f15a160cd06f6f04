"""A request's settings and instructions, in the form that a `Dialect` asks for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from treadle.core.messages import Said
from treadle.core.request import Request
from treadle.models.dialect import Dialect

Settings = Mapping[str, Any]

_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
_TOOL_CHOICES = ("tool_choice", "toolConfig", "tool_config")


def fitted_settings(layers: Sequence[Settings], request: Request, dialect: Dialect) -> list[Settings]:
    most, renamed, left_out = dialect.most_tokens, dict(dialect.renamed), dialect.dropped
    # A forced call cannot stand when an answer is wanted, or when there is nothing to call.
    if not request.may_call or not (request.tools or any("tools" in layer for layer in layers)):
        left_out = left_out.union(_TOOL_CHOICES)
    if most and not any(layer.get(name) for layer in layers for name in _LIMITS):
        layers = [*layers, {"max_tokens": most}]
    return [
        {
            renamed.get(name, name): most if _is_over(name, value, most) else value
            for name, value in layer.items()
            if name not in left_out
        }
        for layer in layers
    ]


def losses(layers: Sequence[Settings], dialect: Dialect) -> Iterator[str]:
    """Where what is sent is not what the user set."""
    for name, value in {name: value for layer in layers for name, value in layer.items()}.items():
        if name in dialect.dropped and value is not None:
            yield f"takes no {name}, so that setting is left out"
        elif _is_over(name, value, dialect.most_tokens):
            yield f"allows a reply of only {dialect.most_tokens:,} tokens, so {name} is lowered to that"


def with_instructions_as_message(request: Request) -> Request:
    first, instructions = request.messages[0], request.instructions
    if not (instructions and isinstance(first, Said)):
        return request
    known = first.wire.get(__name__)  # Made once, so that its encoding is kept too.
    if known is None or known.parts[0] != instructions:
        known = first.wire[__name__] = Said((instructions, *first.parts))
    return replace(request, instructions="", messages=[known, *request.messages[1:]])


def _is_over(name: str, value: Any, most: int | None) -> bool:
    return most is not None and name in _LIMITS and isinstance(value, int) and value > most
