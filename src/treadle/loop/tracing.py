"""Where the loop would start and end spans. These do nothing, unless the program has set up OpenTelemetry."""

from __future__ import annotations

from contextvars import Context
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treadle.core.entries import Finished, Stopped
    from treadle.core.messages import Call, Reply
    from treadle.core.request import Request
    from treadle.models.base import LanguageModel


class Span:
    def agent(self, model: LanguageModel) -> Span:
        return self

    def request(self, model: LanguageModel, request: Request) -> Span:
        return self

    def tool(self, call: Call) -> Span:
        return self

    def enter(self, context: Context) -> None:
        """Make this the current span for code that runs in `context`."""

    def end(self, outcome: Stopped | Reply | Finished | BaseException | None) -> None:
        """End it, and any child that was left open."""


NOTHING = Span()
