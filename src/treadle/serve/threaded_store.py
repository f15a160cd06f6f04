"""Keeps a run's waits for the store off the event loop.

A run saves each entry before it goes on, in code that cannot await. Greenback lets such code wait for a
thread all the same, so a slow disk or a distant database holds up only the run that needs it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeVar

import greenback

from treadle import entries
from treadle.serve.store_threads import on_store_thread
from treadle.store import Store

T = TypeVar("T")


def _patiently(function: Callable[..., T], *arguments: Any, **options: Any) -> T:
    if greenback.has_portal():
        return greenback.await_(on_store_thread(function, *arguments, **options))
    return function(*arguments, **options)


class ThreadedStore:
    """`on_saved` is given the chat's name and the entry, where `append` was called."""

    def __init__(self, store: Store, on_saved: Callable[[str, entries.Entry], None]) -> None:
        self.database = store.database
        self._store = store
        self._on_saved = on_saved

    def read(self, name: str, start: int = 0) -> list[entries.Entry]:
        return _patiently(self._store.read, name, start)

    def append(self, name: str, position: int, entry: entries.Entry) -> None:
        _patiently(self._store.append, name, position, entry)
        self._on_saved(name, entry)

    @contextmanager
    def hold(self, name: str) -> Iterator[None]:
        held = ExitStack()
        _patiently(held.enter_context, self._store.hold(name))
        try:
            yield
        finally:
            _patiently(held.close)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(_patiently, getattr(self._store, method))
