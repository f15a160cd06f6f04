"""Messages that wait to join a chat. Only the run that holds the chat may write its log."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle.core.errors import UsageError
from treadle.core.messages import Said

if TYPE_CHECKING:
    from treadle.store.base import LogStore


class Inbox:
    def __init__(self, store: LogStore | None, name: str) -> None:
        self._store = store
        self._name = name
        self._unsaved: dict[str, Said] = {}

    def add(self, said: Said) -> None:
        if self._store is None:
            self._unsaved.setdefault(said.id, said)
        elif hasattr(self._store, "send"):
            self._store.send(self._name, said)
        else:
            raise UsageError("This store has no inbox. Give it `send`, `inbox` and `unsend`, as `Store` has.")

    def read(self) -> list[Said]:
        if self._store and hasattr(self._store, "inbox"):
            return list(self._store.inbox(self._name))
        return list(self._unsaved.values())

    def remove(self, id: str) -> None:
        if self._store and hasattr(self._store, "unsend"):
            self._store.unsend(self._name, id)
        self._unsaved.pop(id, None)
