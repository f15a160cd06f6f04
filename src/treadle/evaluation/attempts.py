"""The chats of cases that have no outcome yet, kept so that another attempt repeats no write unasked."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import Any

from treadle import Agent, Chat
from treadle.entries import EarlierWrites
from treadle.folders import cache_folder
from treadle.store import open_store


class Attempts:
    """At one run of a case. They outlast a change of the tools, which does not undo what those did."""

    def __init__(self, keep: Path, name: str, case: str, repeat: int) -> None:
        self._store = open_store(cache_folder("evaluations") / "attempts.db")
        place = ascii([keep.resolve(), name, case, repeat])
        self._prefix = hashlib.sha256(place.encode()).hexdigest()[:32] + "-"
        self.is_retry = False

    def another(self, agent: Agent[Any]) -> Chat[Any]:
        names = list(self._store.names(self._prefix))
        self.is_retry = bool(names)
        chat = agent.chat(f"{self._prefix}{len(names)}", store=self._store)
        chat.distrust(EarlierWrites(map(self._store.read, names)))
        return chat

    def forget(self) -> None:
        self._store.delete_all(self._prefix)
