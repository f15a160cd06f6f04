"""What tools hold for as long as a chat lasts, such as its background jobs."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Annotated, Any, Protocol, TypeVar

from treadle.tools.signature import Supplied


class _Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=_Closable)


class Resources:
    """Closed by `chat.close()`, when an unsaved chat is dropped, and when the program ends."""

    def __init__(self) -> None:
        self._held: dict[object, Any] = {}
        weakref.finalize(self, _close, self._held)

    def get(self, make: Callable[[], T]) -> T:
        """The chat's one `make()`."""
        held: T = self._held[make] if make in self._held else self._held.setdefault(make, make())
        return held

    def hand_over(self, heir: Resources) -> None:
        heir._held.update(self._held)
        self._held.clear()

    def close(self) -> None:
        _close(self._held)


ChatResources = Annotated[Resources | None, Supplied("resources")]
"""A tool's parameter of this type is given what its chat holds. None is for a direct call."""


def _close(held: dict[object, Any]) -> None:
    while held:
        held.popitem()[1].close()
