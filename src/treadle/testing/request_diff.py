"""Whether a request is the one that was recorded and, if not, how it departs."""

from __future__ import annotations

import difflib
import json
from collections.abc import Iterator
from typing import Any

from treadle.testing.recording import Json, shared_start

HIDDEN = "[redacted]"
_MOST_LINES = 60
_WIDTH = 160


def alike(recorded: Any, actual: Any) -> bool:
    """Equal, but for what was hidden in the recording: the keys known there may be unknown here."""
    if recorded == actual:
        return True
    match recorded, actual:
        case str(), str() if HIDDEN in recorded:
            first, *middle, last = recorded.split(HIDDEN)
            at = len(first)
            for piece in middle:
                if (at := actual.find(piece, at)) < 0:
                    return False
                at += len(piece)
            return bool(actual.startswith(first) and actual[at:].endswith(last))
        case list(), list():
            return len(recorded) == len(actual) and all(map(alike, recorded, actual))
        case dict(), dict():
            return recorded.keys() == actual.keys() and all(alike(recorded[k], actual[k]) for k in recorded)
    return False


def difference(recorded: Json, actual: Json) -> str:
    """A diff of each part of the request that differs, and of the first message that does."""
    parts = {name: (recorded[name], actual[name]) for name in recorded if name != "messages"}
    at = shared_start(recorded["messages"], actual["messages"], alike)
    parts[f"message {at + 1}"] = recorded["messages"][at : at + 1], actual["messages"][at : at + 1]
    lines = []
    for name, (then, now) in parts.items():
        if not alike(then, now):
            diff = list(difflib.unified_diff(list(_lines(then)), list(_lines(now)), lineterm="", n=2))[3:]
            lines += [f"In {name}:", *_narrowed(diff or [f"-{then!r}", f"+{now!r}"])]
    more = [f"... and {len(lines) - _MOST_LINES} more lines"] if len(lines) > _MOST_LINES else []
    return "\n".join(lines[:_MOST_LINES] + more)


def _lines(value: Any, margin: str = " ") -> Iterator[str]:
    """As an outline, with text on its own lines and free of JSON's escapes."""
    if isinstance(value, dict):
        for name, item in value.items():
            inner = list(_lines(item, margin + "  "))
            if len(inner) == 1:
                yield f"{margin}{name}: {inner[0].removeprefix(margin + '  ')}"
            else:
                yield from [f"{margin}{name}:", *inner]
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, margin)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        for line in text.split("\n"):
            yield margin + (line if line.isprintable() and not line.endswith(" ") else repr(line))


def _narrowed(diff: list[str]) -> Iterator[str]:
    """Cut long lines down to the stretch where they first differ."""
    firsts = [next((line[1:] for line in diff if line[0] == sign), "") for sign in "-+"]
    start = max(0, shared_start(firsts[0], firsts[1]) - _WIDTH // 4)
    for line in diff:
        sign, text = line[0], line[1:]
        if len(text) > _WIDTH and sign != " " and 0 < start < len(text):
            text = " …" + text[start:]
        if len(text) > _WIDTH:
            text = text[:_WIDTH] + "…"
        yield "  ..." if sign == "@" else sign + text
