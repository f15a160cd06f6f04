"""Carries a cancel to the run that has a saved chat, from another handle or another process."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from treadle.core.errors import StoreError
from treadle.drivers import background
from treadle.drivers.control import Control

if TYPE_CHECKING:
    from treadle.store.base import LogStore

_POLL_SECONDS = 0.1


class _Watched(NamedTuple):
    store: LogStore
    name: str
    start: int  # the log's length before the run. A cancel that was asked no later is for an earlier run.


class _Runs:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.going: dict[Control, _Watched] = {}
        self.polling = False


_runs = _Runs()
if hasattr(os, "register_at_fork"):  # A forked child has none of its parent's runs.
    os.register_at_fork(after_in_child=lambda: _Runs.__init__(_runs))


@contextlib.contextmanager
def watched(store: LogStore, name: str, start: int, control: Control) -> Iterator[None]:
    try:
        _runs.going[control] = _Watched(store, name, start)
        with _runs.lock:
            if hasattr(store, "cancels") and not _runs.polling:
                background.submit(_poll)
                _runs.polling = True
        yield
    finally:
        _runs.going.pop(control, None)


def cancel(store: LogStore, name: str) -> None:
    for control, run in _runs.going.copy().items():
        if run.store is store and run.name == name:
            return control.cancel()
    if hasattr(store, "cancel"):
        store.cancel(name)
    return None


def look(control: Control) -> None:
    """Ask the store now, so that nothing starts between a cancel and the next poll."""
    if run := _runs.going.get(control):
        _deliver(run.store, {control: run})


def _deliver(store: LogStore, runs: dict[Control, _Watched]) -> None:
    if hasattr(store, "cancels"):
        with contextlib.suppress(StoreError):  # The run hears of that when it next saves.
            asked = store.cancels([run.name for run in runs.values()])
            for control, run in runs.items():
                if asked.get(run.name, 0) > run.start:
                    control.cancel()


def _poll() -> None:
    """One thread, and one query for each store, however many runs there are."""
    while True:
        time.sleep(_POLL_SECONDS)
        with _runs.lock:
            going = _runs.going.copy()
            if not going:
                _runs.polling = False
                return
        for store in {id(run.store): run.store for run in going.values()}.values():
            _deliver(store, {control: run for control, run in going.items() if run.store is store})
