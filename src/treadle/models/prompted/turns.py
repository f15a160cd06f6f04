"""The conversation as a small model is shown it: each request with the facts found for it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import cached_property

from treadle.core import notes
from treadle.core.messages import Call, Reply, Results
from treadle.core.request import Request
from treadle.models.prompted import phrasing, verbs, words

NOTHING = ("[]", "{}", "null", "")  # results
ON_SPEC = "on_spec"  # in `Call.native`: a lookup that was only worth a try, whose failure is no news
_ERROR = re.compile(r"""(?is)(?:error|failed): (.+)|\{["']error["']: ?["'](.+?)["'][,}]""")


def has_failed(call: Call) -> bool:
    return call.error is not None and not (call.native or {}).get(ON_SPEC)


def _with_error(call: Call) -> Call:
    """Many tools return their failures, which the model would report as a success."""
    short = call.error is None and len(call.content or "") < 500
    if short and (found := _ERROR.match(call.content or "")):
        why = found[1] or found[2]
        return replace(call, error=why, content=notes.failed(call, why))
    return call


@dataclass
class Turn:
    request: str = ""  # what the user typed
    attached: tuple[str, ...] = ()  # what came with it, such as piped input
    notes: list[str] = field(default_factory=list)  # from Treadle
    steps: list[tuple[Call, ...]] = field(default_factory=list)  # finished calls
    answer: str = ""

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in step]

    @property
    def done(self) -> list[Call]:
        return [call for call in self.calls if call.error is None]

    @property
    def found(self) -> str:
        return "\n".join(call.content or "" for call in self.done)


class Conversation:
    def __init__(self, request: Request) -> None:
        self.instructions, self.output = request.instructions, request.output
        self.tools = {tool.name: tool for tool in request.tools}
        self.turns: list[Turn] = []
        for message in request.messages:
            if isinstance(message, Results):
                self.now.steps.append(tuple(map(_with_error, message.calls)))
            elif isinstance(message, Reply):
                self.now.answer = "" if message.calls else message.text
            elif message.by != "treadle":
                *attached, typed = [part for part in message.parts if isinstance(part, str)] or [""]
                self.turns.append(Turn(typed, tuple(attached)))
            else:
                self.turns = self.turns or [Turn()]
                self.now.notes.append(message.text)

    @property
    def now(self) -> Turn:
        return self.turns[-1]

    @cached_property
    def wish(self) -> str:
        """What the user asks for now."""
        return phrasing.wanted(self.now.request)

    @cached_property
    def mood(self) -> phrasing.Mood:
        """A remark that answers the assistant's question, such as "It is B-10", carries on that request."""
        mood = phrasing.mood(self.wish)
        for turn in self.turns[-2:-1]:
            if mood == "remark" and ("?" in turn.answer or len(turn.done) < len(turn.calls)):
                return phrasing.mood(phrasing.wanted(turn.request))
        return mood

    @cached_property
    def last_tool(self) -> str | None:
        """The one with which the previous request ended."""
        return next((call.name for turn in self.turns[-2:-1] for call in turn.done[-1:]), None)

    @cached_property
    def is_sum(self) -> bool:
        """Whether the request is mostly numbers, and a tool takes any expression."""
        count = len(words.numbers(self.wish))
        calculators = filter(verbs.computes, self.tools.values())
        shapes = (list(tool.parameters.get("properties", {}).values()) for tool in calculators)
        return 1 < count >= len(words.content(self.wish)) and any(
            len(shape) == 1 and shape != [True] and shape[0].get("type") == "string" for shape in shapes
        )

    @cached_property
    def told(self) -> str:
        """Everything that came from people."""
        said = (text for turn in self.turns for text in (*turn.attached, turn.request, *turn.notes))
        return "\n".join([self.instructions, *said])

    @cached_property
    def found(self) -> str:
        """Everything that came from tools."""
        return "\n".join(call.content or "" for turn in self.turns for call in turn.calls)

    @cached_property
    def known(self) -> str:
        return f"{self.told}\n{self.found}"
