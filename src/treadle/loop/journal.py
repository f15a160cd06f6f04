"""A conversation's log, kept in step with its state and its store."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from treadle.core.entries import Entry, Nested
from treadle.core.masking import masked
from treadle.core.state import State

if TYPE_CHECKING:
    from treadle.drivers.jobs import Job
    from treadle.store.base import LogStore


class Journal:
    def __init__(self, store: LogStore | None = None, name: str = "") -> None:
        self.entries: list[Entry] = []
        self.state = State()
        self.last_write: Job | None = None  # It may outlive the run that gave up on it.
        self._store = store
        self._name = name
        self._torn = False

    def append(self, entry: Entry) -> None:
        entry = masked(entry)
        self._torn = True
        if self._store:
            self._store.append(self._name, len(self.entries), entry)
        self.entries.append(entry)
        self.state.apply(entry)
        self._torn = False

    def catch_up(self) -> None:
        """Take in what other processes saved, and put right an append that Ctrl-C cut in two."""
        if self._torn:
            self.state = State()
            for entry in self.entries:
                self.state.apply(entry)
        self._torn = True
        for entry in self._store.read(self._name, len(self.entries)) if self._store else ():
            self.entries.append(entry)
            self.state.apply(entry)
        self._torn = False

    def hold(self) -> contextlib.AbstractContextManager[object]:
        return self._store.hold(self._name) if self._store else contextlib.nullcontext()


class NestedJournal:
    """A nested agent's log lies inside its parent's, so that a pause in it is saved like any other."""

    def __init__(self, parent: Journal | NestedJournal, call_id: str, stage: int) -> None:
        self._parent = parent
        self._call_id = call_id
        self._stage = stage

    @property
    def state(self) -> State:
        return self._parent.state.slots[self._call_id].nested[self._stage]

    def append(self, entry: Entry) -> None:
        self._parent.append(Nested(self._call_id, self._stage, entry))
