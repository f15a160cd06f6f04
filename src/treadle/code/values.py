"""Values on their way out of a script, and into it."""

from __future__ import annotations

import json
from typing import Any

import pydantic_monty as monty

from treadle.core.errors import Retry
from treadle.core.slot import Slot
from treadle.tools.plain import Flattener

_BYTES_AN_ITEM = 100


class Exports(Flattener):
    """All that one script sends out. A small value that holds its parts many times can be vast as JSON."""

    def __init__(self, most_bytes: int) -> None:
        super().__init__([])
        self._room = most_bytes

    def plain(self, value: Any) -> Any:
        self._room -= _BYTES_AN_ITEM + (len(value) if isinstance(value, str | bytes) else 0)
        if self._room < 0:
            raise Retry("the script stopped: its arguments and value are too large for its memory limit.")
        return super().plain(value.attributes if isinstance(value, monty.MontyClassProxy) else value)


def outcome_of(slot: Slot) -> monty.ExternalSettledResult:
    """Always from what the log has, so that a replay is given the very same."""
    entry = slot.outcome
    assert entry
    if entry.error is not None:
        return {"exception": (PermissionError if slot.denied else RuntimeError)(entry.content)}
    try:
        return {"return_value": json.loads(entry.content) if entry.is_json else entry.content}
    except ValueError:
        why = f"{slot.call.name} ran, but its result is too large or holds a secret, and cannot be given."
        return {"exception": RuntimeError(why)}
