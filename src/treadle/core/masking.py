"""Takes secrets out of what a person or a program says, on its way into the log.

Requests and stores are both made from the log. A tool's result is masked sooner, before it is cut.
"""

from __future__ import annotations

from dataclasses import replace

from treadle.core.entries import Decided, Entry, InstructionsImported, Nested
from treadle.core.messages import Said
from treadle.core.secrets import mask


def masked(entry: Entry) -> Entry:
    if isinstance(entry, Said):
        parts = tuple(mask(part) if isinstance(part, str) else part for part in entry.parts)
        return entry if parts == entry.parts else replace(entry, parts=parts)
    if isinstance(entry, InstructionsImported):
        return replace(entry, instructions=mask(entry.instructions))
    if isinstance(entry, Decided):
        return replace(entry, reason=mask(entry.reason))
    if isinstance(entry, Nested):
        return replace(entry, entry=masked(entry.entry))
    return entry
