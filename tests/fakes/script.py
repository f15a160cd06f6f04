"""What a fake provider is to do, in no protocol's terms."""

import json
import threading
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Use:
    """A tool call. Text for `arguments` is sent as it is, however broken. With no `id`, one is made up."""

    name: str
    arguments: Any = field(default_factory=dict)
    id: str | None = None

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


def use(name, /, **arguments):
    return Use(name, arguments)


@dataclass
class Say:
    """A reply. A `fault` strikes, and a `gate` is awaited, after all the content and before the ending."""

    text: str = ""
    calls: list[Use] = field(default_factory=list)
    thought: str = ""  # signed, where the protocol signs
    finish: Literal["stop", "length", "refusal"] = "stop"
    usage: tuple[int, int] | None = (10, 5)
    piece: int = 4  # characters to a chunk
    delay: float = 0.0  # seconds before each chunk
    gate: threading.Event | None = None
    fault: Literal["drop", "stall", "early", "error"] | None = None
    plain: bool = False  # one JSON document, although a stream was asked for


@dataclass
class Status:
    """An HTTP error. A string is wrapped as a provider would wrap it; anything else is the JSON body."""

    code: int
    message: Any = "Something went wrong."
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Raw:
    """A 200 response of these bytes, or of an iterable of them, which may be endless."""

    body: Any
    content_type: str = "text/event-stream"


class Drop:
    """Close the connection without answering."""


class Stall:
    """Never answer."""
