"""What a reply repeats of the text that a recording hides. It is saved as a reference to the request."""

from __future__ import annotations

import re

from treadle.core.request import Request
from treadle.core.secrets import MASK, each_string, mask_known, suspected
from treadle.testing.recording import Json, request_json


def hidden_in(request: Request) -> list[str]:
    """Each text that `redact` takes out of the request, in order."""
    found: list[str] = []

    def note(text: str) -> str:
        found.extend(text[start:end] for start, end in suspected(text))
        return text

    each_string(request_json(request, str), note)
    return found


def as_references(outcome: Json, hidden: list[str]) -> Json:
    """Anything else in a reply that looks like a credential is the model's invention, and stays."""
    values = sorted(set(hidden), key=len, reverse=True)
    echo = re.compile("|".join(map(re.escape, values)) or "(?!)")

    def hide(text: str) -> str:
        text = mask_known(text)
        for start, end in reversed(suspected(text)):
            if text[start:end] != MASK:
                part = echo.sub(lambda found: f"[redacted {hidden.index(found[0])}]", text[start:end])
                text = text[:start] + part + text[end:]
        return text

    return dict(each_string(outcome, hide))


def resolved(outcome: Json, request: Request) -> Json:
    """Raises `IndexError` if the request no longer holds what is referred to."""

    def restore(text: str) -> str:
        return re.sub(r"\[redacted (\d+)\]", lambda found: hidden_in(request)[int(found[1])], text)

    return dict(each_string(outcome, restore))
