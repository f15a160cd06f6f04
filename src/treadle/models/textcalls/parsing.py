"""Finds calls that a model wrote as text, because its server did not turn them into real ones.

Marked calls count when they open or close the reply or follow a line that announces them, outside code.
Bare ones count when they name a tool on offer and are all of the reply, or all that was announced.
Anything else is a quotation, and so is a call that was copied from a tool's result.
What counts but cannot be read is a call with a problem, so it neither runs nor passes for an answer.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from treadle.core.messages import Call
from treadle.models.arguments import unfenced
from treadle.models.textcalls.dialects import Found, Tools, listed_calls, marked_calls, skip_closers
from treadle.models.textcalls.signs import REACH, STARTS, Sign, sign_of_call

UNREADABLE = "The call was written in a form that cannot be read, so it was not run. Make a real tool call."
CALL_FENCES = ("```tool_call", "```tool_code", "```tool_use", "```function_call")
_LISTING = r"<tools>|(?:<[^<>]+>\s*){1,3}<description>"  # of tools, and no call
_MOST_QUOTED = 50  # Reading a marker can take a pass over the whole text, so failures are rationed.
_QUOTING = r"(?i)\b(?:example|for instance|looks? like|like this|would|format|syntax|says|reads|contains)\b"
_EXAMPLE = r"(?i)\b(?:an example|looks like this)\b"  # These reach past the end of their sentence.
_ACTING = r"(?i)\b(?:let me|let's|I'll|I will|I need|I'm going|(?:like|glad|happy) to)\b"


class Quoting:
    """Follows a text piece by piece, to tell whether what comes next is code or an example."""

    def __init__(self) -> None:
        self._open = 0  # how many backticks opened the code that we are in
        self._tail = ""
        self._in_example = False
        self.announced = False  # the line before is of the kind "Let me look."

    def inside_after(self, text: str) -> bool:
        for run in re.findall(r"`+|\n", text):
            if run == "\n":
                self._open = self._open if self._open >= 3 else 0  # Only a fence outlasts its line.
            elif not self._open:
                self._open = len(run)
            elif len(run) >= self._open:
                self._open = 0
        # An example of several tags is one quotation.
        is_markup = re.match(r"[<\[\]]|[a-z ]*(?:=|\Z)", text) is not None
        goes_on = self._in_example and is_markup and not re.search(rf"{_ACTING}|\n\n", text)
        text = self._tail = (self._tail + text[-120:])[-120:]
        if self._open or re.search(r"""(?:\n> ?|\s["'\u201c])\Z""", text[-3:]):
            return True
        *finished, lead_in = re.split(r"[.!?\n>]", text.rstrip())  # the last is unfinished, or empty
        sentence = lead_in or "".join(finished[-1:])
        acting = bool(re.search(_ACTING, sentence))
        self.announced = acting and text.endswith("\n") and not re.search(_QUOTING, sentence)
        self.announced |= text.rstrip().endswith("</think>")  # The reply proper starts here.
        introduced = not acting and bool(re.search(_QUOTING if lead_in else _EXAMPLE, sentence))
        self._in_example = goes_on or introduced
        return self._in_example


def find_calls(
    text: str,
    tools: Tools,
    is_copy: Callable[[str], bool],
    *,
    opens_reply: bool,
    announced: bool,
    typed: bool,
) -> tuple[str, list[Call]]:
    """The text without its calls, and the calls. The options say where in the reply the text starts,
    and whether the answer is to be JSON.
    """
    may_be_bare = opens_reply or announced or text.startswith(CALL_FENCES)
    if may_be_bare and (bare := _bare(text.strip(), tools)):
        return (text, []) if not bare[-1].problem and is_copy(unfenced(text)) else ("", bare)
    stands_apart = opens_reply or (announced and "</think>" not in text)

    prose: list[str] = []  # what comes before each run of markup
    found: list[tuple[int, list[Call]]] = []
    quoting, position, seen, failures = Quoting(), 0, 0, 0
    first = len(text) - len(text.lstrip())
    for start in (candidate.start() for candidate in re.finditer(STARTS, text)):
        if start < position or failures > _MOST_QUOTED:
            continue
        on_new_line = start in (first, position) or text[start - 1] == "\n"
        sign = sign_of_call(text[start : start + REACH], tools, on_new_line=on_new_line, growing=False)
        if not sign.sure or not (sign.framed or (opens_reply and start == first and not typed)):
            continue
        quoted, seen = quoting.inside_after(text[seen:start]), start
        calls, end = ([], 0) if quoted else _read(text, start, sign, tools)
        # Our own complaint about a broken call quotes it, and it would not run in any case.
        if calls and calls[-1].problem in (None, UNREADABLE) and is_copy(text[start:end]):
            return text, []
        opening = stands_apart and (found[0][0] if found else start) == first
        if not calls or not (opening or all(call.name in tools for call in calls)):
            failures += 1
        else:
            prose.append(text[position:start])
            found.append((start, calls))
            position = seen = skip_closers(text, end)
            failures += calls[-1].problem is not None
    # "<tool_call>...</tool_call> is the format" opens with a call too, but its sentence goes on.
    ends_line = position == len(text) or "\n" in text[len(text[:position].rstrip()) : position]
    if found and stands_apart and not prose[0].strip() and ends_line:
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


def _read(text: str, start: int, sign: Sign, tools: Tools) -> Found:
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
