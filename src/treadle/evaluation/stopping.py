"""Ends all the runs of an evaluation once one of them, or the caller, cannot go on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from treadle import Chat


class _Stopped(BaseException):
    """Not an `Exception`, which the loop would report to the model."""


class Stop:
    def __init__(self) -> None:
        self._cause: BaseException | None = None
        self._chats: set[Chat[Any]] = set()

    def check(self) -> None:
        if self._cause:
            raise _Stopped

    @contextmanager
    def on_error(self) -> Iterator[None]:
        """Every run raises the error of the first that failed, so the caller hears of the cause."""
        try:
            self.check()
            yield
        except BaseException as error:
            self._cause = self._cause or error
            for chat in self._chats.copy():
                chat.cancel()
            if isinstance(error, _Stopped):
                raise self._cause from None
            raise

    @contextmanager
    def covering(self, chat: Chat[Any]) -> Iterator[None]:
        """What comes of a run that was stopped is no outcome."""
        self._chats.add(chat)
        try:
            self.check()
            yield
            self.check()
        finally:
            self._chats.discard(chat)
            chat.close()
