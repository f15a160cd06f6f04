"""What a store needs of SQLite or Postgres."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Protocol

from treadle.core.errors import ChatBusy, StoreError


class Disconnected(StoreError):
    """The server cannot be reached, and may come back. What it was last asked to do may have been done."""


class Database(Protocol):
    """What differs between SQLite and Postgres. Safe to share between threads."""

    location: str  # fit to show: it holds no password
    now: str  # SQL for the Unix time, by the database's clock

    def execute(self, sql: str, values: Sequence[object] = (), *, durable: bool = False) -> list[Any]:
        """Commit one statement and return its rows. Only if `durable` is it sure to outlast a power cut."""

    def scan(self, sql: str, values: Sequence[object]) -> list[Any]:
        """The rows of a query that may take long, for which no `execute` has to wait."""

    def create(self, name: str, schema: Sequence[str]) -> None:
        """Unless this table or index exists, run these statements as one transaction."""

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Hold this name until exit or this process's death. Raises `ChatBusy`."""

    def lease(self, seconds: float) -> None:
        """On a server: drop this process's locks if it then freezes, or is unplugged, for this long."""

    def scrub(self) -> None:
        """Clear what deleted rows left behind."""

    def close(self) -> None:
        """Disconnect, until the next use."""


def busy(name: str) -> ChatBusy:
    return ChatBusy(f"Another run is using the chat {name!r}. Wait for it to finish, or use another name.")
