"""What a named chat needs of the place where it is saved."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Protocol, runtime_checkable

from treadle.core.entries import Entry


@runtime_checkable
class LogStore(Protocol):
    """Safe to share between threads. Every method raises `StoreError` if it cannot do its job.

    It may also have `Store`'s `created`, without which the whole chat is read again before each use,
    and its `cancel` and `cancels`, without which a cancel reaches only the runs of its own process.
    `chat.send` needs its `send`, `inbox` and `unsend`.
    """

    def read(self, name: str, start: int = 0) -> list[Entry]:
        """The chat's entries from this position on; none if there is no such chat."""

    def append(self, name: str, position: int, entry: Entry) -> None:
        """Save one entry before returning. Raises `ChatBusy` if the position is taken."""

    def hold(self, name: str) -> AbstractContextManager[object]:
        """Keep other runs off the chat, until exit or this process's death. Raises `ChatBusy`."""
