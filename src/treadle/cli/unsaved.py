"""The store of a chat that is not saved."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext

from treadle.entries import Entry


class Unsaved:
    """One chat's log, in memory. It may start as a copy of a saved one."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries = list(entries)

    def read(self, name: str, start: int = 0) -> list[Entry]:
        return self._entries[start:]

    def append(self, name: str, position: int, entry: Entry) -> None:
        self._entries.append(entry)

    def hold(self, name: str) -> nullcontext[None]:
        return nullcontext()
