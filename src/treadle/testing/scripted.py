"""A model that says what it is told to, for testing agents."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, NoReturn

from treadle.core.effects import Flow
from treadle.core.errors import UsageError
from treadle.core.messages import Call, Reply
from treadle.core.request import Request
from treadle.loop.hooks import Hooks
from treadle.models.base import LanguageModel
from treadle.models.custom import Answer, deliver


def call(name: str, /, **arguments: Any) -> Call:
    """A tool call for a script."""
    return Call("", name, arguments)


def _raise(call: Call, error: BaseException) -> NoReturn:
    raise error


RAISE_TOOL_ERRORS = Hooks(on_error=_raise)
"""Pass as `hooks=` to have a tool's exception fail the test, where it would go to the model."""


class ScriptedModel(LanguageModel):
    """Gives these replies in order, and keeps what it was asked in `requests`.

    A reply is a text, a `call(...)`, a list of those, a `Reply`, an exception to raise, or a
    function that makes any of these from the request.
    """

    def __init__(
        self, replies: Iterable[Answer | Callable[[Request], Answer]], *, window: int | None = None
    ) -> None:
        self.name = "scripted"
        self.window = window
        self.requests: list[Request] = []
        self._replies = iter([replies] if isinstance(replies, str) else replies)

    def converse(self, request: Request) -> Flow[Reply]:
        self.requests.append(replace(request, on_call=None))
        scripted = next(self._replies, None)
        if scripted is None:
            raise UsageError(f"The script has no reply for request {len(self.requests)}. Add one.")
        answer = scripted(request) if callable(scripted) else scripted
        return (yield from deliver(answer, request, billed=0.0))
