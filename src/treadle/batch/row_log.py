"""The store that a row's chat is given."""

from __future__ import annotations

import threading
import time
from contextlib import nullcontext

from treadle import Reply
from treadle.batch.ledger import Ledger
from treadle.batch.outage import outlast
from treadle.entries import Entry, Nested, Spent, Withheld
from treadle.store import Disconnected


class RowLog:
    """A row's chat as it stood when the row was taken. It adds what is spent to the batch's total.

    It never catches up with other processes. A worker that was frozen and has lost the row then fails
    at its next entry, instead of carrying on from what the new owner has done.
    """

    def __init__(self, ledger: Ledger, batch: str, name: str, leaving: threading.Event) -> None:
        self._ledger, self._batch, self._leaving = ledger, batch, leaving
        self._entries = ledger.store.read(name)

    def read(self, name: str, start: int = 0) -> list[Entry]:
        return self._entries[start:]

    def append(self, name: str, position: int, entry: Entry) -> None:
        """Waits out an outage, since a reply has been paid for and a tool's result cannot be had again."""
        inner = entry
        while isinstance(inner, Nested):
            inner = inner.entry
        if isinstance(inner, Withheld):
            inner = inner.reply
        if isinstance(inner, Reply | Spent) and inner.usage.total_tokens:
            usage = inner.usage
            outlast(lambda: self._ledger.spend(self._batch, usage), self._leaving)
        now = time.time()
        try:
            self._ledger.store.append(name, position, entry, now)
        except Disconnected:
            outlast(lambda: self._append_again(name, position, entry, now), self._leaving)
        self._entries.append(entry)

    def _append_again(self, name: str, position: int, entry: Entry, saved: float) -> None:
        """The last try may have been committed. Its time tells it from another worker's like entry."""
        if [moment for moment, _ in self._ledger.store.records(name, position)] != [saved]:
            self._ledger.store.append(name, position, entry, saved)

    def hold(self, name: str) -> nullcontext[None]:
        return nullcontext()  # The worker holds the chat.
