"""One line on stderr that says how far a long job has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_line(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the fraction done. A terminal sees every percent, and a log every tenth."""
    step = 1 if sys.stderr.isatty() else 10
    shown = -1

    def show(fraction: float) -> None:
        nonlocal shown
        percent = min(int(fraction * 100), 100) // step * step
        if percent > shown:
            shown = percent
            print(f"\r{label}: {percent}%", end="", file=sys.stderr, flush=True)

    show(0)
    try:
        yield show
    finally:
        print(file=sys.stderr)
