"""Being told to end is an exception like Ctrl-C, so the terminal is restored and the chat is saved."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager

ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]


class Terminated(KeyboardInterrupt):
    """Unlike Ctrl-C, it ends the chat as well as the turn."""


def heeded(numbers: list[signal.Signals]) -> list[signal.Signals]:
    """Without those that our parent, such as nohup, had us ignore."""
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


@contextmanager
def ending_tidily() -> Iterator[None]:
    """Unwind at such a signal, and then die of it, as the sender expects."""
    received: list[int] = []

    def unwind(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait.
        received.append(number)
        raise Terminated

    before = {number: signal.signal(number, unwind) for number in heeded(ENDING)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
