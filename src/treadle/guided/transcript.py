"""The conversation as a small model is shown it, in the form of the examples."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from treadle.core.messages import Call, Message, Reply, Results
from treadle.core.notes import CONTINUE
from treadle.models.control_tokens import defuse

# Where the turns change. These look like control tokens, so `defuse` keeps any text from forging them.
RESULTS_START, RESULTS_END = "<|results|>", "<|/results|>"
NOTHING = ("[]", "{}", "null", "")  # the results of a lookup that found nothing
NATIVE = "guided"  # the key of `Notes` in the `native` of a reply's first part


@dataclass
class Notes:
    """What the guidance settled about a turn. It is saved with each reply, so nothing is decided twice."""

    language: str = ""
    wants: str = ""
    sure: bool = True  # that an action is wanted
    action: float = 0.0  # the chance that it wants one
    condition: str = ""
    met: bool = False
    lacking: str = ""  # the call that could not be made for lack of a value
    lead: str = ""  # the lines that came before this reply's calls or words


@dataclass
class Turn:
    """One message, and all that followed it."""

    said: str
    notes: Notes = field(default_factory=Notes)
    lines: str = ""  # the assistant's side
    calls: list[Call] = field(default_factory=list)  # finished
    continuing: bool = False  # its answer was cut off, and is to go on


def read_turns(messages: Sequence[Message]) -> list[Turn]:
    turns: list[Turn] = []
    for message in messages:
        if isinstance(message, Results):
            turns[-1].calls += message.calls
            turns[-1].lines += result_lines(message.calls)
        elif isinstance(message, Reply):
            _add_reply(turns[-1], message)
        elif message.by == "treadle" and message.text == CONTINUE and turns:
            turns[-1].lines, turns[-1].continuing = turns[-1].lines.removesuffix("\n"), True
        elif message.by == "treadle" and turns:
            turns[-1].lines += f"Note: {defuse(message.text)}\n"
        else:
            parts = (
                part if isinstance(part, str) else "[an image that you cannot see]" for part in message.parts
            )
            turns.append(Turn(defuse("\n\n".join(parts))))
    return turns


def _add_reply(turn: Turn, reply: Reply) -> None:
    saved = next((part.native.get(NATIVE) for part in reply.parts if part.native), None)
    if saved:
        turn.notes = Notes(**saved)
    if reply.calls:
        turn.lines += (turn.notes.lead if saved else "") + "".join(map(call_line, reply.calls))
    else:
        lead = "" if turn.continuing else turn.notes.lead if saved else "Reply: "
        turn.lines += f"{lead}{defuse(reply.text)}\n"
    turn.continuing = False


def call_line(call: Call) -> str:
    arguments = ", ".join(f"{name}={literal(value)}" for name, value in call.arguments.items())
    return f"Call: {call.name}({defuse(arguments)})\n"


def literal(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def result_lines(calls: Sequence[Call]) -> str:
    return RESULTS_START + "".join(map(_result_line, calls)) + RESULTS_END


def _result_line(call: Call) -> str:
    text = readable(call)
    return ("Result:\n" if "\n" in text else "Result: ") + f"{text}\n"


def readable(call: Call) -> str:
    """A result, with JSON as one record a line, which is shorter and keeps each id with its record."""
    text = (call.content or "").strip()
    # Only a value that a tool returned is so compact. A file's JSON must stay as it is.
    if text[:1] in "[{" and "\n" not in text and text.count('":') > text.count('": '):
        with suppress(ValueError, RecursionError):
            text = _flat(json.loads(text, parse_float=str)).strip()
    return defuse(text)


def _flat(value: Any) -> str:
    if isinstance(value, dict) and value:
        return ", ".join(f"{key}: {_flat(item)}" for key, item in value.items())
    if isinstance(value, list) and value:
        if all(isinstance(item, dict | list) for item in value):
            return "".join(f"\n{_flat(item)}" for item in value) + "\n"
        return f"[{', '.join(map(_flat, value))}]"
    return value if isinstance(value, str) and value else json.dumps(value)
