"""Asks the person at the keyboard whether a call may run."""

from __future__ import annotations

import os
import re
import shlex
import textwrap
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from treadle import Call, Form, Tool, UsageError, toolbox
from treadle.cli import allow_rules, labels
from treadle.cli.allow_rules import Words
from treadle.cli.forms import describe_form, fill_in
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
        self._prefixes: set[Words] = set()
        self._rests: set[tuple[str, str]] = set()  # a script's id, and a tool
        self._one_at_a_time = threading.Lock()
        self._given_up = threading.Event()

    def withdraw(self) -> None:
        """Ctrl-C does not reach a question on another thread, which would take the next line typed."""
        self._given_up.set()
        with self._one_at_a_time:
            self._given_up.clear()

    def forget(self) -> None:
        self._always.clear()
        self._prefixes.clear()
        self._rests.clear()

    def rules(self) -> list[tuple[str, Callable[[], object]]]:
        """Each in words, with what removes it."""
        return [
            *allow_rules.listed(),
            *(
                (f"{shlex.join(p)} … (in this chat)", partial(self._prefixes.discard, p))
                for p in sorted(self._prefixes)
            ),
            *(
                (f"{' '.join(grant)} (in this chat)", partial(self._always.remove, grant))
                for grant in sorted(self._always)
            ),
        ]

    def decide(self, call: Call, tool: Tool[..., Any] | None) -> bool | str:
        """True, False, or the reason for a no. Ctrl-D is a no."""
        grant, scope = _always(call)
        is_command = "command" in call.arguments and allow_rules.is_shell(tool)
        words = allow_rules.words_of(call.arguments["command"]) if is_command else ()
        in_person = bool(tool and tool.in_person)
        once_only = in_person and not is_command
        prefixes = [*self._prefixes, *(rule.words for rule in allow_rules.kept())] if words else []
        allowed = (grant in self._always and not once_only) or allow_rules.covers(prefixes, words)
        has_rest = bool(call.script) and not in_person
        allowed |= has_rest and (call.script, call.name) in self._rests and not call.warning
        if (allowed or (self._yes and not in_person)) and not call.may_have_run:
            return True
        with self._one_at_a_time, self._screen.showing(None):
            # What was typed before the question was in sight is no answer to it.
            self._keyboard.set_aside_typed(self._given_up)
            self._screen.note(*describe(call, tool, self._screen))
            self._hint(
                "y yes · n no · n REASON" + ("" if once_only else f" · a always allow {scope} in this chat")
            )
            if has_rest:
                self._hint(f"r allow the rest of this script's {one_line(call.name)} calls too")
            if words:
                start = one_line(shlex.join(allow_rules.suggested(words)))
                self._hint(
                    f"p allow `{start} …` in this chat · d in this directory from now on · p or d PREFIX"
                )
            while True:
                word, rest = self._read(call, "y/n" if once_only else "y/n/a")
                if word in ("n", "no"):
                    return rest or False
                if word in ("p", "d") and words and self._allow_prefix(words, rest, keep=word == "d"):
                    return True
                # "yes, but not the second file" is no yes.
                if word in ("y", "yes") and not rest:
                    return True
                if word in ("r", "rest") and not rest and has_rest:
                    self._rests.add((call.script, call.name))
                    return True
                if word in ("a", "always") and not rest and not once_only:
                    self._always.add(grant)
                    return True

    def answer(self, call: Call, form: Form) -> dict[str, Any] | bool:
        with self._one_at_a_time, self._screen.showing(None):
            self._keyboard.set_aside_typed(self._given_up)
            return fill_in(call, form, self._screen, self._read_line)

    def _allow_prefix(self, words: Words, typed: str, keep: bool) -> bool:
        prefix = allow_rules.words_of(typed) if typed else allow_rules.suggested(words)
        try:
            if not allow_rules.covers([prefix], words):
                raise UsageError("The command does not start with those words.")
            if keep:
                allow_rules.Rule(os.getcwd(), prefix).keep()
            else:
                self._prefixes.add(prefix)
        except (UsageError, OSError) as error:
            self._hint(one_line(str(error)))
            return False
        return True

    def _hint(self, text: str) -> None:
        for row in textwrap.wrap(text, max(10, self._screen.size.columns - 2)):
            self._screen.note(self._screen.style(f"  {row}", dim=True))

    def _read(self, call: Call, keys: str) -> tuple[str, str]:
        line = self._read_line(f"Allow {one_line(call.name)}? [{keys}]")
        word, *reason = re.split(r"[\s,:]+", (line or "no").strip(), maxsplit=1)
        return word.lower(), "".join(reason)

    def _read_line(self, question: str) -> str | None:
        with self._keyboard.echo(True):
            self._screen.err.write(self._screen.style(f"  {question} ", bold=True))
            self._screen.err.flush()
            line = None
            try:
                line = self._keyboard.read_line(self._given_up)
            finally:
                if line is None:
                    self._screen.note("")
        return line


def describe(call: Call, tool: Tool[..., Any] | None, screen: Screen) -> list[str]:
    """All that the call would do. The bar down the side keeps it from passing for our own words."""
    if call.form:
        return describe_form(call, call.form, screen)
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
