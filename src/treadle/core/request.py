"""What the loop asks of a model."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from treadle.core.effects import Flow
from treadle.core.messages import CachesEncoding, Call, Message
from treadle.core.usage import Usage


@dataclass(frozen=True)
class ToolSpec(CachesEncoding):
    """A tool as a model sees it. The name suits every provider; `parameters` is a JSON Schema object."""

    name: str
    description: str
    parameters: dict[str, Any]
    read_only: bool = False
    recover_with: str | None = None
    proactive: bool = False


@dataclass(slots=True)
class Request:
    """The messages start and end in the user's role, no reply is empty, and `Results` follow calls."""

    instructions: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    # False asks for an answer. The tools are still sent, so that the prompt starts as before.
    may_call: bool = True
    # The final answer's JSON Schema, which the instructions already describe. Its root is an object.
    output: dict[str, Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    # To be run on each call that looks complete while the reply is still streaming, in call order.
    on_call: Callable[[Call], Flow[None]] | None = None
    is_saved: bool = field(default=False, repr=False, compare=False)  # If so, the reply is priced at once.
    # A model adds what each response reports, however it ends. The loop logs what the reply leaves out.
    spent: list[Usage] = field(default_factory=list, repr=False, compare=False)
