"""How a run ended."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from treadle.core.entries import StopReason
from treadle.core.errors import UsageError
from treadle.core.events import Partial, PlainEvent
from treadle.core.messages import Call, Citation, sources
from treadle.core.usage import Usage

if TYPE_CHECKING:
    from treadle.chat import Chat

T = TypeVar("T", default=Any)


@dataclass(frozen=True, eq=False)
class Result(Generic[T]):
    text: str  # the answer or, if there is none, why the run stopped
    stop_reason: StopReason
    calls: list[Call]  # those finished since the user's last message
    pending: list[Call]  # those that wait for approval
    usage: Usage  # of this run, nested agents included
    partial: str = field(repr=False)  # the start of an answer that was stopped or cut; else ""
    chat: Chat[T] = field(repr=False)
    _output: Callable[[], T] = field(repr=False)
    _messages: Callable[[], list[dict[str, Any]]] = field(repr=False)
    citations: list[Citation] = field(default_factory=list, repr=False)  # of the answer, from its provider

    @property
    def sources(self) -> list[Citation]:
        """One of the `citations` for each source."""
        return sources(self.citations)

    @property
    def ok(self) -> bool:
        return self.stop_reason is StopReason.DONE

    @cached_property
    def output(self) -> T:
        """The answer, as the agent's `output` type. Raises unless the run is `ok`."""
        if not self.ok:
            raise UsageError(f"There is no output, so check result.ok first. {self.text}")
        return self._output()

    @cached_property
    def messages(self) -> list[dict[str, Any]]:
        """The conversation up to here, as OpenAI-style messages."""
        return self._messages()

    def __str__(self) -> str:
        return self.text


Event = PlainEvent | Partial[T] | Result[T]
