"""The fields of the model's request that `-o`, `/option` and the config file set."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

from treadle import UsageError

_NUMBER, _WHOLE = ((int, float), "a number, such as 0.2"), ((int,), "a whole number, such as 1000")
_KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    "temperature": _NUMBER,
    "top_p": _NUMBER,
    "top_k": _WHOLE,
    "max_tokens": _WHOLE,
    "seed": _WHOLE,
    "reasoning_effort": ((str,), "a word, such as low or high"),
    "stop": ((str, list), "a text or a list of texts"),
}
_OURS = ("model", "messages", "input", "contents", "instructions", "system")
_NEARLY_THE_SAME = 0.85


def parsed(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """A value is JSON if it can be, and otherwise text."""
    options: dict[str, Any] = {}
    for name, text in pairs:
        if not name or "=" in name:
            raise UsageError("Give an option's name and its value as two words, such as: temperature 0.2")
        try:
            value = json.loads(text, parse_constant=str)
        except ValueError:
            if text.lstrip().startswith(("{", "[")) and name != "stop":
                raise UsageError(f"The value of the option {name} is not JSON: check its quotes.") from None
            value = float(text) if _KINDS.get(name) is _NUMBER and re.fullmatch(r"-?\.\d+", text) else text
        options[name] = text if name == "stop" and not isinstance(value, str | list | None) else value
    return checked(options)


def checked(options: Mapping[str, Any]) -> dict[str, Any]:
    """Any other name is the provider's own, and many servers ignore one that they do not know."""
    from difflib import get_close_matches

    for name, value in options.items():
        if name in _OURS:
            raise UsageError(f"{name} is not an option: use --model, --system or the question itself.")
        if name == "tools" and not (
            isinstance(value, list) and all(isinstance(each, dict) for each in value)
        ):
            raise UsageError(
                "The option tools is a list of the provider's own tools: for others, use --tools."
            )
        if name in _KINDS:
            if value is not None and type(value) not in _KINDS[name][0]:
                raise UsageError(f"The option {name} must be {_KINDS[name][1]}.")
        elif meant := get_close_matches(name.lower(), _KINDS, 1, _NEARLY_THE_SAME):
            raise UsageError(f"There is no option {name}: write {meant[0]}.")
        try:
            json.dumps(value, allow_nan=False)
        except (TypeError, ValueError):
            raise UsageError(f"The option {name} must be a JSON value: put it in quotes.") from None
    return dict(options)
