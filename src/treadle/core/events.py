"""What a stream yields before its `Result`.

`parent` is None for the agent's own events. For those of a nested agent it is the id of the call
that the agent is serving.
"""

from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import TypeVar

from treadle.core.messages import Call

T = TypeVar("T", default=Any)


@dataclass(frozen=True, slots=True)
class Text:
    """The next piece of the model's reply."""

    text: str
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class Reasoning:
    """The next piece of the model's thoughts."""

    text: str
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class ToolStarted:
    """A call is taken up. One that is refused or invalid is started too, and finishes at once."""

    call: Call
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class ToolProgress:
    """The next piece of what a running call has to show, such as a command's output. It is not saved."""

    call_id: str
    text: str
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class ToolFinished:
    """A call has its `result` or `error`."""

    call: Call
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class Retrying:
    """This reply's text and reasoning so far are void. Another attempt starts in `delay` seconds."""

    reason: str
    delay: float = 0.0
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class Compacted:
    """Older messages gave way to a summary, to fit the window. The sizes are estimates."""

    tokens_before: int
    tokens_after: int
    parent: str | None = None


@dataclass(frozen=True, slots=True)
class Partial(Generic[T]):
    """The typed answer so far, for display. It is not validated, and a field yet to come is None."""

    output: T
    parent: str | None = None


PlainEvent = Text | Reasoning | ToolStarted | ToolProgress | ToolFinished | Retrying | Compacted
RunEvent = PlainEvent | Partial[Any]
