"""Asks the person at the keyboard whether a call may run."""

from __future__ import annotations

import os
import re
import textwrap
import threading
from typing import Any

from treadle import Call, Tool, toolbox
from treadle.cli import labels
from treadle.cli.keyboard import Keyboard
from treadle.cli.sanitise import one_line
from treadle.cli.screen import Screen
from treadle.review import Question

# For these tools the danger is in one argument, so "always" covers just that value of it.
_SUBJECTS = {"command": "command", "path": "file", "url": "address"}
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Approver:
    def __init__(self, screen: Screen, keyboard: Keyboard, *, yes: bool) -> None:
        self._screen = screen
        self._keyboard = keyboard
        self._yes = yes
        self._always: set[tuple[str, ...]] = set()
        self._one_at_a_time = threading.Lock()
        self._given_up = threading.Event()

    def withdraw(self) -> None:
        """Ctrl-C does not reach a question on another thread, which would take the next line typed."""
        self._given_up.set()
        with self._one_at_a_time:
            self._given_up.clear()

    def forget(self) -> None:
        self._always.clear()

    def decide(self, call: Call, tool: Tool[..., Any] | None) -> bool | str:
        """True, False, or the reason for a no. Ctrl-D is a no."""
        grant, scope = _always(call)
        if (self._yes or grant in self._always) and not call.may_have_run:
            return True
        with self._one_at_a_time, self._screen.showing(None):
            # What was typed before the question was in sight is no answer to it.
            self._keyboard.set_aside_typed(self._given_up)
            self._screen.note(*describe(call, tool, self._screen))
            keys = f"y yes · n no · n REASON · a always allow {scope} in this chat"
            for row in textwrap.wrap(keys, max(10, self._screen.size.columns - 2)):
                self._screen.note(self._screen.style(f"  {row}", dim=True))
            while True:
                word, reason = self._read(call)
                if word in ("n", "no"):
                    return reason or False
                # "yes, but not the second file" is no yes.
                if word in ("y", "yes", "a", "always") and not reason:
                    if word.startswith("a"):
                        self._always.add(grant)
                    return True

    def _read(self, call: Call) -> tuple[str, str]:
        with self._keyboard.echo(True):
            self._screen.err.write(self._screen.style(f"  Allow {one_line(call.name)}? [y/n/a] ", bold=True))
            self._screen.err.flush()
            line = None
            try:
                line = self._keyboard.read_line(self._given_up)
            finally:
                if line is None:
                    self._screen.note("")
        word, *reason = re.split(r"[\s,:]+", (line or "no").strip(), maxsplit=1)
        return word.lower(), "".join(reason)


def describe(call: Call, tool: Tool[..., Any] | None, screen: Screen) -> list[str]:
    """All that the call would do. The bar down the side keeps it from passing for our own words."""
    question = Question.about(call, tool)
    texts = [text for text in (question.preview, question.arguments) if text] or ["(no arguments)"]
    lines = "\n".join(texts).expandtabs().split("\n")
    colours = _DIFF_COLOURS if question.is_diff else {}
    bar = screen.style("  │ ", fg="yellow")
    shown = [
        bar + (screen.style(line, fg=colours[line[0]]) if line[:1] in colours else line) for line in lines
    ]
    warnings = [question.warning] if question.warning else []
    rows = sum(labels.width(f"  │ {line}") // screen.size.columns + 1 for line in [*lines, *warnings])
    if rows > screen.size.lines - 4:
        warnings = ["This is longer than the window: scroll up to see it all.", *warnings]
    shown += [screen.style(f"  {warning}", fg="yellow") for warning in warnings]
    return [screen.style(f"? {question.name} needs approval", fg="yellow", bold=True), *shown]


def _always(call: Call) -> tuple[tuple[str, ...], str]:
    """What an answer of "always" grants, and the same in words."""
    if any(call.name in names for names in toolbox.SETS.values()):
        for argument, noun in _SUBJECTS.items():
            if isinstance(value := call.arguments.get(argument), str):
                value = os.path.realpath(value) if argument == "path" else value
                return (call.name, value), f"this {noun}"
    return (call.name,), f"any {one_line(call.name)} call"
