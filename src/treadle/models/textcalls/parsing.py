"""Finds calls that a model wrote as text, because its server did not turn them into real ones.

Marked calls count when they open the reply, or close it after a finished sentence, outside code.
Bare ones count when they name a tool on offer and are all of the reply.
Anything else stays text, for `doubts` to ask about, and so does a call that was copied from a tool's result.
What counts but cannot be read is a call with a problem, so it neither runs nor passes for an answer.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from functools import cache

from treadle.core.messages import Call
from treadle.models.arguments import unfenced
from treadle.models.textcalls.dialects import Found, Tools, listed_calls, marked_calls, skip_closers
from treadle.models.textcalls.signs import REACH, STARTS, Sign, sign_of_call

UNREADABLE = "The call was written in a form that cannot be read, so it was not run. Make a real tool call."
CALL_FENCES = ("```tool_call", "```tool_code", "```tool_use", "```function_call")
_LISTING = r"<tools>|(?:<[^<>]+>\s*){1,3}<description>"  # of tools, and no call
MOST_QUOTED = 50  # Reading a marker can take a pass over the whole text, so failures are rationed.
# After a colon, a question or half a sentence, markup may as well be shown or proposed as meant.
_FULL_STOP = r"""[.!\u2026\u3002\uff01\uff0e\u0964\u06d4\u0589\u1362]["')*_\u201d\u00bb\u300d]*"""
_BREAK = rf"(?:\A|{_FULL_STOP}|</think>)(?:\s|<\|\w+\|>|assistant|commentary(?: to)?)*\Z"


class Prose:
    """Follows a text piece by piece, to tell what the markup that comes next would be. It reads no words."""

    def __init__(self) -> None:
        self._open = 0  # how many backticks opened the code that we are in
        self._tail = ""
        self._doubted = False

    def add(self, text: str) -> None:
        for run in re.findall(r"`+|\n", text):
            if run == "\n":
                self._open = self._open if self._open >= 3 else 0  # Only a fence outlasts its line.
            elif not self._open:
                self._open = len(run)
            elif len(run) >= self._open:
                self._open = 0
        self._doubted &= "</think>" not in self._tail[-7:] + text
        self._tail = (self._tail + text[-120:])[-120:]

    @property
    def quotes(self) -> bool:
        return bool(self._open or re.search(r"""(?:\n> ?|\s["'\u201c])\Z""", self._tail[-3:]))

    @property
    def ends_thoughts(self) -> bool:
        return self._tail.rstrip().endswith("</think>")

    def admits_call(self) -> bool:
        """Once one is in doubt so are the rest, which may be parts of the same example."""
        self._doubted |= re.search(_BREAK, self._tail) is None
        return not self._doubted


def copied_from(results: Iterable[Call]) -> Callable[[str], bool]:
    """A test for markup that is in what these calls returned, and so was written by a file or a page."""
    returned = cache(lambda: _squeezed("".join(call.content or "" for call in results)))
    return lambda markup: _squeezed(markup) in returned()


def _squeezed(text: str) -> str:
    """Without what differs between a text and its copy: spacing, and the escapes of a JSON result."""
    return "".join(text.replace("\\n", "").replace("\\", "").split())


def find_calls(
    text: str, tools: Tools, is_copy: Callable[[str], bool], *, opens_reply: bool, typed: bool
) -> tuple[str, list[Call]]:
    """The text without its calls, and the calls. It starts where a call may; `typed` if JSON is wanted."""
    may_be_bare = opens_reply or text.startswith(CALL_FENCES)
    if may_be_bare and (bare := _bare(text.strip(), tools)):
        return (text, []) if not bare[-1].problem and is_copy(unfenced(text)) else ("", bare)

    prose: list[str] = []  # what comes before each run of markup
    found: list[tuple[int, list[Call]]] = []
    before, position, seen, failures = Prose(), 0, 0, 0
    first = len(text) - len(text.lstrip())
    for start in (candidate.start() for candidate in re.finditer(STARTS, text)):
        if start < position or failures > MOST_QUOTED:
            continue
        on_new_line = start in (first, position) or text[start - 1] == "\n"
        sign = sign_of_call(text[start : start + REACH], tools, on_new_line=on_new_line, growing=False)
        if not sign.sure or not (sign.framed or (opens_reply and start == first and not typed)):
            continue
        before.add(text[seen:start])
        seen = start
        calls, end = ([], 0) if before.quotes or not before.admits_call() else read(text, start, sign, tools)
        # Our own complaint about a broken call quotes it, and it would not run in any case.
        if calls and calls[-1].problem in (None, UNREADABLE) and is_copy(text[start:end]):
            return text, []
        opening = opens_reply and (found[0][0] if found else start) == first
        if not calls or not (opening or all(call.name in tools for call in calls)):
            failures += 1
        else:
            prose.append(text[position:start])
            found.append((start, calls))
            position = seen = skip_closers(text, end)
            before = Prose()
            failures += calls[-1].problem is not None
    # "<tool_call>...</tool_call> is the format" opens with a call too, but its sentence goes on.
    ends_line = position == len(text) or "\n" in text[len(text[:position].rstrip()) : position]
    if found and opens_reply and not prose[0].strip() and ends_line:
        return "".join([*prose, text[position:]]).strip(), [call for _, calls in found for call in calls]
    if not found or position < len(text):
        return text, []
    # Calls within the model's thoughts are only plans.
    thought_until = text.rfind("</think>", 0, found[-1][0])
    planned = sum(start < thought_until for start, _ in found)
    rest = text[: found[planned][0]] + "".join(prose[planned + 1 :])
    return rest.rstrip(), [call for _, calls in found[planned:] for call in calls]


def _bare(text: str, tools: Tools) -> list[Call]:
    for_tools = text.startswith(CALL_FENCES) and "```" not in unfenced(text)
    text = re.sub(r"(?s)\Aprint\((.*)\)\Z", r"\1", unfenced(text)) if for_tools else unfenced(text)
    calls, end = listed_calls(text, 0, tools, marked=for_tools)
    if calls and skip_closers(text, end) == len(text) and all(call.name in tools for call in calls):
        return calls
    return [Call("", calls[0].name if calls else "", {}, UNREADABLE)] if for_tools else []


def read(text: str, start: int, sign: Sign, tools: Tools) -> Found:
    calls, end = marked_calls(text, start, tools)
    if calls:
        return calls, end
    if re.compile(_LISTING).match(text, start):
        return [], 0
    # With no grammar to go by, the markup is taken to end at its last bracket if a sentence follows that.
    end = len(text.rstrip())
    if text[end - 1] in ".!?\u3002":
        end = max(text.rfind(bracket) for bracket in ">]})") + 1
    elif not sign.framed and text[end - 1] not in ")}>":
        return [], 0
    return ([Call("", sign.tool, {}, UNREADABLE)], end) if end > start else ([], 0)
