"""The store of a chat that is not saved."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext

from treadle import Said
from treadle.entries import Entry


class Unsaved:
    """One chat's log, in memory. It may start as a copy of a saved one."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries = list(entries)
        self._inbox: dict[str, Said] = {}

    def read(self, name: str, start: int = 0) -> list[Entry]:
        return self._entries[start:]

    def append(self, name: str, position: int, entry: Entry) -> None:
        self._entries.append(entry)

    def send(self, name: str, said: Said) -> None:
        self._inbox[said.id] = said

    def inbox(self, name: str) -> list[Said]:
        return list(self._inbox.values())

    def unsend(self, name: str, id: str) -> None:
        del self._inbox[id]

    def hold(self, name: str) -> nullcontext[None]:
        return nullcontext()
