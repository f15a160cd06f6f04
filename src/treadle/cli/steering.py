"""Reads what is typed during a run, and hands on each finished message."""

from __future__ import annotations

import codecs
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from treadle.cli import labels
from treadle.cli.keyboard import Keyboard
from treadle.cli.sanitise import plain
from treadle.cli.screen import Screen, is_capable

_MARK_PASTES, _STOP_MARKING = "\x1b[?2004h", "\x1b[?2004l"
_ERASES = {Keys.Backspace: r".\Z", Keys.ControlW: r"\S*\s*\Z", Keys.ControlU: r".*"}


class Steering:
    """For one run. `send` says whether it took a message; one that it did not waits for the input line."""

    def __init__(self, screen: Screen, keyboard: Keyboard, send: Callable[[str], bool]) -> None:
        self._screen = screen
        self._keyboard = keyboard
        self._send = send
        self._line = ""
        self._held: list[str] = []
        self._after_escape = False
        self._parser = Vt100Parser(self._press)
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode
        self._listening = ExitStack()
        self._switch = threading.Lock()
        self._over = False

    def __enter__(self) -> Steering:
        self._listen()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._switch:
            self._over = True
            self._listening.close()
        keys = "".join(f"{_pasted(line)}\r" for line in self._held) + _pasted(self._line)
        self._keyboard.put_back(keys)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """A question needs the keyboard."""
        with self._switch:
            self._listening.close()
        try:
            yield
        finally:
            self._listen()

    def footer(self) -> list[str]:
        room = self._screen.size.columns - 3
        waiting = [self._screen.style(f"> {labels.fit(_flat(line), room)}", dim=True) for line in self._held]
        end = _flat(self._line[-room:])
        while labels.width(end) > room:
            end = end[1:]
        return [*waiting, self._screen.style("> ", fg="cyan", bold=True) + end] if end else waiting

    def _listen(self) -> None:
        with self._switch:
            if self._over or sys.platform == "win32":
                return
            stop = threading.Event()
            reader = threading.Thread(target=self._read, args=(stop,), daemon=True)
            self._listening.enter_context(self._keyboard.key_by_key())
            self._tell_terminal(_MARK_PASTES)
            self._listening.callback(self._tell_terminal, _STOP_MARKING)
            reader.start()
            self._listening.callback(reader.join)
            self._listening.callback(stop.set)

    def _tell_terminal(self, code: str) -> None:
        if is_capable(self._screen.err):
            with self._screen.lock:
                print(code, end="", file=self._screen.err, flush=True)

    def _read(self, stop: threading.Event) -> None:
        self._parser.feed(self._keyboard.take_set_aside())
        while not stop.is_set() and (keys := self._keyboard.read_keys()) is not None:
            self._parser.feed(self._decode(keys))
            if not keys:  # An Escape on its own is no start of a longer key.
                self._parser.flush()
                self._after_escape = False

    def _press(self, press: KeyPress) -> None:
        key, after_escape, self._after_escape = press.key, self._after_escape, press.key == Keys.Escape
        if key in (Keys.ControlM, Keys.ControlJ) and after_escape:
            self._line += "\n"
        elif key in (Keys.ControlM, Keys.ControlJ):
            line, self._line = self._line.strip(), ""
            # What follows a command, such as /new, is meant for after it.
            if line and (self._held or not self._send(line)):
                self._held.append(line)
        elif key == Keys.BracketedPaste:
            self._line += re.sub(r"\r\n?", "\n", press.data)
        elif not isinstance(key, Keys):
            self._line += key
        elif key in _ERASES:
            self._line = re.sub(_ERASES[key], "", self._line, count=1, flags=re.DOTALL)


def _flat(line: str) -> str:
    return plain(line.replace("\n", " ↵ ").expandtabs(1))


def _pasted(line: str) -> str:
    return f"\x1b[200~{line}\x1b[201~" if line else ""
