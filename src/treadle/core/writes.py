"""The writes that a conversation has begun, at any depth, and those that may not be repeated unasked."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from treadle.core.messages import Call


@dataclass(frozen=True, eq=False)
class Write:
    """One start of a tool that is not read-only."""

    tool: str
    call: Call  # the one that it served
    stage: int | None = None  # its place in the call's chain. Only stage 0 is given the call's arguments.


class Writes:
    """Shared with nested agents, so that no route repeats an effect unasked."""

    def __init__(self) -> None:
        self.begun: list[Write] = []
        self.unsafe: dict[Write, None] = {}  # The model does not know whether these had their effect.
        self.gists: dict[Any, set[str | None]] = {}  # of the unsafe ones, by tool: a cache for `loop.repeats`

    def distrust(self, writes: Iterable[Write]) -> None:
        self.unsafe.update(dict.fromkeys(writes))
        self.gists.clear()

    def repeated_by(self, call: Call) -> list[Write]:
        """The unsafe writes of this very call, word for word."""
        same = (call.name, call.arguments)
        return [write for write in self.unsafe if (write.call.name, write.call.arguments) == same]

    def settle(self, call: Call) -> None:
        """The call has succeeded, so the model knows that it has had its effect."""
        for write in self.repeated_by(call):
            del self.unsafe[write]
            self.gists.clear()
