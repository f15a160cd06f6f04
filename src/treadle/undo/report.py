"""What an undo did and left, for people and for the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treadle.snapshots.turns import Turn

_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Report:
    """What an undo or a redo did. As a string, it says so in words."""

    message: str  # the user's, which began the turn
    restored: list[str]
    removed: list[str]
    left: dict[str, str]  # by path, why it is as it was
    doubtful: list[str]  # those of `left` that are undone if they are named
    remarks: list[str]
    complete: bool  # whether nothing was missed, apart from ignored files

    def __str__(self) -> str:
        groups = {"Restored": self.restored, "Removed": self.removed}
        for path, why in self.left.items():
            groups.setdefault(f"Left alone ({why})", []).append(path)
        lines = [f"{title}: {listed(paths)}" for title, paths in groups.items() if paths]
        nothing = [] if self.restored or self.removed else ["No file was changed."]
        return "\n".join([*nothing, *lines, *self.remarks])


def remarks_on(turn: Turn) -> list[str]:
    remarks = [f"Not all of that turn was recorded: {turn.failure}."] if turn.failure else []
    if turn.unwatched:
        folders = sorted((f"{folder}/" for folder in turn.unwatched), key=lambda folder: folder.count("/"))
        remarks.append(f"Not looked into: {listed(folders)}")
    return remarks


def listed(paths: list[str]) -> str:
    names = ", ".join(path if path.isprintable() else ascii(path) for path in paths[:_NAMES_SHOWN])
    return names + (f" and {len(paths) - _NAMES_SHOWN:,} more" if len(paths) > _NAMES_SHOWN else "")
