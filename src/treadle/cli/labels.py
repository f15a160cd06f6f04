"""Calls and usage as short, plain lines."""

from __future__ import annotations

import json
import unicodedata
from typing import TYPE_CHECKING

from treadle.cli.sanitise import one_line

if TYPE_CHECKING:
    from treadle import Call, Citation, Said


def signature(call: Call, value_length: int = 200) -> str:
    """`name(arguments)`, with long values cut."""
    arguments = ", ".join(
        f"{name}={one_line(json.dumps(value, ensure_ascii=False, default=str), value_length)}"
        for name, value in call.arguments.items()
    )
    return one_line(f"{call.name}({arguments})")


def outcome(call: Call, length: int) -> str:
    """The start of its result or of why it failed, and how much more there was."""
    text = (call.cause or call.content or "").strip()
    if call.error and call.result is not None:  # a command's output, whose verdict comes last
        text = ": ".join([call.error, *text.splitlines()[-2:-1]])
    lines = text.count("\n") + 1
    more = f" ({lines:,} lines)" if lines > 1 else ""
    return fit(one_line(text, length) or "(nothing)", max(10, length - len(more))) + more


def width(line: str) -> int:
    """The columns that it takes, of which East Asian characters take two."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in line)


def fit(line: str, columns: int) -> str:
    """Cut a line to this many columns."""
    used = 0
    for at, char in enumerate(line):
        used += width(char)
        if used > columns - (at < len(line) - 1):
            return line[:at] + "…"
    return line


def count(tokens: int) -> str:
    if tokens < 1000:
        return str(tokens)
    return f"{tokens / 1e3:.1f}k" if tokens < 999_950 else f"{tokens / 1e6:.1f}M"


def sources(citations: list[Citation]) -> list[str]:
    named = (one_line(f"{each.title[:200]} {each.url}".strip(), 2300) for each in citations)
    return [f"[{number}] {source}" for number, source in enumerate(named, 1)]


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def typed(message: Said) -> str:
    """What the user typed, without what was attached before it."""
    names = [file.name for file in message.attachments if file.kind != "image"]
    return message.typed or f"({', '.join(names) or 'a picture'})"
