"""What one turn of one chat did to the files."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from treadle.snapshots.versions import Version


class Change(NamedTuple):
    before: Version
    after: Version
    doubt: str = ""  # why it may be someone else's; it is then undone only by name
    partial: bool = False  # Someone else edited the file between two calls, and `before` has their edit.
    undone: bool = False
    slow: bool = False  # It came in a call that lasted long enough for the user to have saved it.

    @property
    def uncovered(self) -> str:
        return self.before.uncovered or self.after.uncovered


@dataclass
class Turn:
    id: str  # Ids sort by age.
    store: str  # the location of the chat's store; empty if the chat is not saved
    chat: str
    position: int  # of the user's message, in the chat's log
    changes: dict[str, Change] = field(default_factory=dict)
    unwatched: list[str] = field(default_factory=list)  # folders in which a command's work would not show
    failure: str = ""  # why a call went without a snapshot
    undone: float = 0.0  # when any of it last was
    closed: bool = False  # It was undone as a whole, so the next undo is of the turn before.

    @property
    def paths(self) -> list[str]:
        """The files that undoing it would put back."""
        return sorted(
            path
            for path, change in self.changes.items()
            if (change.before.copy or change.after.copy)
            and not (change.uncovered or change.doubt or change.undone)
        )

    def add(self, path: str, change: Change) -> None:
        earlier = self.changes.pop(path, None)
        if earlier and not earlier.undone and (change.doubt or not earlier.doubt):
            if earlier.after.matches(change.before):
                change = change._replace(before=earlier.before, partial=earlier.partial)
            else:
                change = change._replace(partial=True)
        if earlier and earlier.slow and not (earlier.undone or change.partial):
            change = change._replace(slow=True)
        if not change.before.matches(change.after):
            self.changes[path] = change

    def to_json(self) -> str:
        return json.dumps(vars(self))

    @classmethod
    def from_json(cls, text: str) -> Turn:
        turn = cls(**json.loads(text))
        for path, (before, after, *rest) in turn.changes.items():
            turn.changes[path] = Change(Version(*before), Version(*after), *rest)  # type: ignore[arg-type]
        return turn
