"""A conversation's log, kept in step with its state and its store."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol
from weakref import WeakValueDictionary

from treadle.core.entries import Entry, Forked, Nested
from treadle.core.errors import StoreError
from treadle.core.masking import masked, masked_again
from treadle.core.messages import Call, Said
from treadle.core.state import State
from treadle.drivers.control import Control
from treadle.loop import cancellation
from treadle.loop.inbox import Inbox
from treadle.tools.resources import Resources

if TYPE_CHECKING:
    from treadle.core.earlier import EarlierWrites
    from treadle.drivers.jobs import Job
    from treadle.store.base import LogStore
    from treadle.tools.callback import Callback
    from treadle.tools.catalog import AnyTool

# By chat. A write may outlive the run that gave up on it, and the handle that the run was made with.
_last_writes: WeakValueDictionary[object, Job] = WeakValueDictionary()
# A saved chat outlives its handles: a server opens one for each request.
_resources: dict[object, Resources] = {}


class Watcher(Protocol):
    """Told just before an approved call that may change files, and after it, however it ends."""

    def before_call(self, call: Call, tool: AnyTool, is_running: Callable[[], bool]) -> None: ...
    def after_call(self) -> None: ...


class Journal:
    def __init__(self, store: LogStore | None = None, name: str = "") -> None:
        self.entries: list[Entry] = []
        self.state = State()
        self.store = store
        self._name = name
        self._key = (id(store), name) if store else object()
        self._created: object = None  # tells this chat from a later one of the same name
        self._resources = _resources if store else {}
        self._torn = False
        self.earlier: EarlierWrites | None = None
        self.approver: Callback | None = None
        self.watcher: Watcher | None = None
        self.inbox = Inbox(store, name)

    @property
    def root(self) -> Journal:
        return self

    @property
    def last_write(self) -> Job | None:
        return _last_writes.get(self._key)

    def note_write(self, job: Job) -> None:
        _last_writes[self._key] = job

    def resources(self) -> Resources:
        key = self._key, self._created
        return self._resources.get(key) or self._resources.setdefault(key, Resources())

    def close_resources(self) -> None:
        if resources := self._resources.pop((self._key, self._created), None):
            resources.close()

    def append(self, given: Entry, /) -> None:
        entry = _without_secrets(given)
        self._torn = True
        if self.store:
            self.store.append(self._name, len(self.entries), entry)
            if not self.entries:
                self._created = self._creation()
        self.entries.append(entry)
        left_out = self.state.left_out
        self.state.apply(entry)
        self._torn = False
        if self.state.left_out is not left_out and (places := sorted(self.state.left_out - left_out)):
            numbers = ", ".join(str(place + 1) for place in places)
            warnings.warn(
                f"The model could not be given message {numbers} of this chat, so it goes without it. "
                "If the cause was something else, send the text again.",
                stacklevel=1,
            )

    def send(self, said: Said) -> None:
        """Safe beside a run, so it leaves the log alone."""
        if self.entries and self._created is not None and self._created != self._creation():
            raise StoreError(f"The chat {self._name!r} has been deleted since it was opened.")
        message = _without_secrets(said)
        assert isinstance(message, Said)
        self.inbox.add(message)

    def undelivered(self) -> list[Said]:
        """A message is logged before it leaves the inbox, so after a crash it may be in both."""
        return [said for said in self.inbox.read() if said.id not in self.state.delivered]

    def deliver(self) -> bool:
        """Move what was sent into the log. Gives whether there was anything."""
        messages = self.undelivered()
        for said in messages:
            self.append(said)
            self.inbox.remove(said.id)
        return bool(messages)

    def exists(self) -> bool:
        """Whether anything is kept under this name: entries, messages that wait, or labels."""
        if self.entries or self.inbox.read():
            return True
        return bool(self.store and hasattr(self.store, "info") and self.store.info(self._name))

    def snapshot(self) -> Journal:
        """An unsaved copy of the chat as it is now. Safe beside a run."""
        copy = Journal()
        copy._start_over(self.store.read(self._name, 0) if self.store else list(self.entries))
        return copy

    def catch_up(self) -> None:
        """Take in what other processes saved, and put right an append that Ctrl-C cut in two."""
        if self._torn:
            self._start_over(self.entries)
        self._torn = True
        for entry in self._news(self.store) if self.store else ():
            self.entries.append(entry)
            self.state.apply(masked_again(entry))
        self._torn = False
        first = self.entries[0] if self.entries else None
        if isinstance(first, Forked) and len(self.entries) <= first.length:
            raise StoreError(
                f"The chat {self._name!r} is a fork that is not whole. Delete it, and fork again."
            )

    def _news(self, store: LogStore) -> list[Entry]:
        """What was saved since. If the chat was deleted meanwhile, all that we knew of it is forgotten."""
        if not hasattr(store, "created"):  # Only the entries themselves can tell.
            saved = store.read(self._name, 0)
            if saved[: len(self.entries)] != self.entries:
                self._start_over([])
            return saved[len(self.entries) :]
        known, self._created = self._created, self._creation()
        if self.entries and known != self._created:
            self._start_over([])
            raise StoreError(f"The chat {self._name!r} has been deleted since it was opened.")
        return [] if self._created is None else store.read(self._name, len(self.entries))

    def _creation(self) -> object:
        return self.store.created(self._name) if self.store and hasattr(self.store, "created") else None

    def _start_over(self, entries: list[Entry]) -> None:
        self.entries, self.state = entries, State()
        for entry in entries:
            self.state.apply(masked_again(entry))

    def cancellable(self, control: Control) -> contextlib.AbstractContextManager[object]:
        """Lets `cancel`, on any other handle of this chat, reach the run that is about to begin."""
        if self.store is None:
            return contextlib.nullcontext()
        return cancellation.watched(self.store, self._name, len(self.entries), control)

    def cancel(self) -> None:
        if self.store:
            cancellation.cancel(self.store, self._name)

    def hold(self) -> contextlib.AbstractContextManager[object]:
        return self.store.hold(self._name) if self.store else contextlib.nullcontext()


def _without_secrets(given: Entry) -> Entry:
    entry = masked(given)
    if entry is not given and isinstance(entry, Said) and entry.by == "user":
        warnings.warn("What looks like a secret in a message is not sent or saved.", stacklevel=1)
    return entry


class NestedJournal:
    """A nested agent's log lies inside its parent's, so that a pause in it is saved like any other."""

    def __init__(self, parent: Journal | NestedJournal, call_id: str, stage: int) -> None:
        self._parent = parent
        self.root: Journal = parent.root
        self._call_id = call_id
        self._stage = stage

    @property
    def state(self) -> State:
        return self._parent.state.nested_in(self._call_id, self._stage)

    def append(self, entry: Entry) -> None:
        self._parent.append(Nested(self._call_id, self._stage, entry))
