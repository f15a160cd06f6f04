"""Keeps text out of the stream for as long as it may be a written call, and no longer."""

from __future__ import annotations

import re
from collections.abc import Sequence

from treadle.core.messages import Call, Message, Results
from treadle.core.request import ToolSpec
from treadle.models.textcalls.dialects import ARGUMENT_KEYS, CALL_KEYS
from treadle.models.textcalls.parsing import CALL_FENCES, Prose, copied_from, find_calls
from treadle.models.textcalls.signs import REACH, STARTS, sign_of_call


class Holdback:
    def __init__(
        self, tools: Sequence[ToolSpec], messages: Sequence[Message] = (), typed: bool = False
    ) -> None:
        self._typed = typed
        self._tools = {tool.name: tool for tool in tools}
        self._results = (call for each in messages if isinstance(each, Results) for call in each.calls)
        self._opening = True  # nothing has been shown yet
        self._on_new_line = True
        self._unsure = ""  # the next piece may settle it
        self._held: list[str] = []  # looks like a call, so it waits for the end
        self._shown: list[str] = []  # not yet given to `_prose`
        self._prose = Prose()

    def feed(self, text: str) -> str:
        """What can be shown now."""
        if self._held:
            self._held.append(text)
            return ""
        if self._on_new_line or self._unsure or "<" in text or "[" in text or "\n" in text or "=" in text:
            return self._sift(self._unsure + text)
        self._shown.append(text)
        return text

    @property
    def held(self) -> str:
        return "".join(self._held)

    def finish(self) -> tuple[str, list[Call]]:
        """The text still to be shown, and the calls."""
        shown = self._sift(self._unsure, growing=False)
        if not self._held:
            return shown + self._unsure, []
        opens_reply = self._opening or self._prose.ends_thoughts
        rest, calls = find_calls(
            self.held, self._tools, copied_from(self._results), opens_reply=opens_reply, typed=self._typed
        )
        return shown + rest, calls

    def _sift(self, text: str, growing: bool = True) -> str:
        self._unsure = ""
        if not text:
            return ""
        if self._opening and (verdict := self._is_bare_call(text)) is not False and (verdict or growing):
            return self._keep(text, 0, verdict)
        seen, first = 0, len(text) - len(text.lstrip()) if self._opening else None
        for found in re.finditer(STARTS, text):
            start = found.start()
            on_new_line = start == first or (text[start - 1] == "\n" if start else self._on_new_line)
            head = text[start : start + REACH]
            sign = sign_of_call(head, self._tools, on_new_line=on_new_line, growing=growing)
            counts = sign.framed or (start == first and not self._typed)
            verdict = sign.sure if counts else False
            may_be_bare = on_new_line and head[0] in "{`" and start != first
            if may_be_bare:
                verdict = self._is_bare_call(head) if head[0] == "{" else _is_call_fence(head)
            if verdict is False or (verdict is None and not growing):
                continue
            prose = self._prose
            prose.add("".join(self._shown) + text[seen:start])
            self._shown, seen = [], start
            if prose.quotes or (may_be_bare and head[0] == "{" and not prose.ends_thoughts):
                continue
            if verdict and not prose.admits_call():
                continue
            self._on_new_line = on_new_line
            return self._keep(text, start, verdict)
        self._opening, self._on_new_line = False, text[-1] == "\n"
        self._shown.append(text[seen:])
        return text

    def _keep(self, text: str, start: int, sure: bool | None) -> str:
        if self._opening and not text[:start].strip():
            start = 0
        self._opening = self._opening and start == 0
        if sure:
            self._held.append(text[start:])
        else:
            self._unsure = text[start:]
        return text[:start]

    def _is_bare_call(self, text: str) -> bool | None:
        """None while it is too early to say."""
        text = text[:REACH]
        undecided = None if len(text) < REACH else False
        start = text.lstrip()
        if start and start[0] not in "{[`":
            return False
        if start.startswith(CALL_FENCES):
            return True
        fences = ("```json", "```")
        if any(fence.startswith(start) for fence in fences + CALL_FENCES):
            return undecided
        start = next((start[len(fence) :] for fence in fences if start.startswith(fence)), start)
        start = re.sub(r"\s", "", start).replace("'", '"')
        names = list(self._tools)
        objects = [f'{{"{key}":' for key in CALL_KEYS if key != "name"] + [f'{{"name":"{n}"' for n in names]
        openings = [*objects, *(f"[{one}" for one in objects), *(f"[{name}(" for name in names)]
        if start.startswith(tuple(openings)):
            # Ordinary data opens with "id" or "type" too, and then it should not wait for its end.
            signs = (*(f'"{word}"' for word in (*names, *ARGUMENT_KEYS)), *(f"[{name}(" for name in names))
            return any(sign in start for sign in signs) or undecided
        return undecided if any(opening.startswith(start) for opening in openings) else False


def _is_call_fence(text: str) -> bool | None:
    return text.startswith(CALL_FENCES) or (
        None if any(one.startswith(text) for one in CALL_FENCES) else False
    )
