"""The terminal during a turn: lines that stay, above a footer that is redrawn in place."""

from __future__ import annotations

import os
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

import click

from treadle.cli.sanitise import plain

FRAME_SECONDS = 0.08
# With wrapping off, a footer line takes one row whatever its width, so we know how many to erase.
_WRAP_OFF, _WRAP_ON, _ERASE_BELOW = "\x1b[?7l", "\x1b[?7h", "\r\x1b[J"


def is_capable(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    return is_capable(stream) and not os.environ.get("NO_COLOR")


class Screen:
    """`out` is for the answer alone, and `err` for all else."""

    def __init__(self, out: TextIO, err: TextIO) -> None:
        self.out, self.err = out, err
        self.lock = threading.RLock()
        self._colour = has_colour(err)
        self._footer: Callable[[], list[str]] | None = None
        self._rows = 0
        self._mid_line = False

    @property
    def size(self) -> os.terminal_size:
        for stream in (self.out, self.err):
            if stream.isatty() and all(size := os.get_terminal_size(stream.fileno())):
                return size
        return shutil.get_terminal_size()

    def style(self, text: str, **style: Any) -> str:
        return click.style(text, **style) if self._colour else text

    def note(self, *lines: str) -> None:
        """Show lines, already made plain, on stderr."""
        self.write(self.err, "".join(f"{line}\n" for line in lines))

    def write(self, stream: TextIO, text: str, *, own_line: bool = True) -> None:
        if not text:
            return
        with self.lock:
            self._erase()
            if stream is not self.err and not stream.isatty():
                self._footer = None  # The next command in the pipeline may now print where it stood.
            if own_line and self._mid_line:
                self.err.write("\n")
            self.err.flush()
            stream.write(text)
            stream.flush()
            self._mid_line = not own_line and not text.endswith("\n")
            self._draw()

    @contextmanager
    def live(self, footer: Callable[[], list[str]]) -> Iterator[None]:
        """Keep the footer fresh, and make whatever else prints meanwhile go above it."""
        above = cast(TextIO, _Above(self))
        with redirect_stdout(above), redirect_stderr(above), ExitStack() as stack:
            if is_capable(self.err):
                over = threading.Event()
                stack.enter_context(self.showing(footer))
                stack.callback(over.set)
                threading.Thread(target=self._animate, args=(over,), daemon=True).start()
            yield

    @contextmanager
    def showing(self, footer: Callable[[], list[str]] | None) -> Iterator[None]:
        before = self._set_footer(footer)
        try:
            yield
        finally:
            self._set_footer(before)

    def _set_footer(self, footer: Callable[[], list[str]] | None) -> Callable[[], list[str]] | None:
        with self.lock:
            before, self._footer = self._footer, footer
            self._erase()
            self.err.flush()
            return before

    def _animate(self, over: threading.Event) -> None:
        while not over.wait(FRAME_SECONDS):
            with self.lock:
                self._draw()

    def _draw(self) -> None:
        # An unfinished line is someone's progress bar, which says more than our spinner.
        if self._footer is None or self._mid_line:
            return
        lines = self._footer()[-max(1, self.size.lines - 2) :]
        self._erase()
        self._rows = len(lines)
        self.err.write(_WRAP_OFF + "\n".join(lines) + _WRAP_ON)
        self.err.flush()

    def _erase(self) -> None:
        if self._rows:
            self.err.write((f"\x1b[{self._rows - 1}A" if self._rows > 1 else "") + _ERASE_BELOW)
            self._rows = 0


class _Above:
    """Stands in for stdout and stderr, for tools that print and for progress bars."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen

    def write(self, text: str) -> int:
        self._screen.write(self._screen.err, "\r".join(map(plain, text.split("\r"))), own_line=False)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._screen.err, name)


@contextmanager
def open_screen() -> Iterator[Screen]:
    """A screen with stdout to itself: if that is piped, not even a child process can write to it."""
    if sys.stdout.isatty():
        yield Screen(sys.stdout, sys.stderr)
        return
    sys.stdout.flush()
    stdout = sys.stdout.fileno()
    with open(os.dup(stdout), "w", encoding="utf-8") as out:
        os.dup2(sys.stderr.fileno(), stdout)
        try:
            yield Screen(out, sys.stderr)
        finally:
            sys.stdout.flush()
            os.dup2(out.fileno(), stdout)
