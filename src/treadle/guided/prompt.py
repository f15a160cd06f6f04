"""Lays out the prompt: the examples, this agent's tools and instructions, and the conversation."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from treadle.core.request import Request
from treadle.guided import examples
from treadle.guided.signatures import signature
from treadle.guided.transcript import RESULTS_END, RESULTS_START, Turn
from treadle.models.control_tokens import defuse
from treadle.models.selfhosted.completion import Frame

_NEW = "A new conversation starts. From now on, your only tools are:\n"
_REMINDER = 300  # characters
_ROOMY = 6000  # tokens. In a smaller window, all the examples would leave no room for the conversation.


def prefixes(frame: Frame, request: Request, actions: Collection[str], window: int | None) -> tuple[str, str]:
    """What every prompt starts with, and what every prompt of this agent does."""
    ready = f"{frame.to_assistant}Ready.{frame.to_user}"
    fixed = f"{frame.opening}{examples.RULES}{frame.to_user}"
    for tools, exchanges in examples.SETS if (window or _ROOMY) >= _ROOMY else examples.SETS[:1]:
        shown = "".join(_exchange(frame, said, lines) + frame.to_user for said, lines in exchanges)
        fixed += f"{_NEW}{tools}{ready}{shown}"
    own = "\n".join(
        f"{signature(tool)}\n    # side effects: {'yes' if tool.name in actions else 'no'}"
        for tool in request.tools
    )
    if request.instructions:
        own += f"\n\nYour instructions:\n{defuse(request.instructions).strip()}"
    return fixed, f"{fixed}{_NEW}{own}{ready}"


def conversation(frame: Frame, turns: Sequence[Turn]) -> str:
    earlier = (_exchange(frame, turn.said, turn.lines).rstrip("\n") + frame.to_user for turn in turns[:-1])
    return "".join(earlier) + _exchange(frame, turns[-1].said, turns[-1].lines)


def _exchange(frame: Frame, said: str, lines: str) -> str:
    """Results go in a turn of the user's that ends with the message again, where the model attends to it."""
    reminder = said if len(said) <= _REMINDER else f"…{said[-_REMINDER:]}"
    lines = lines.replace(RESULTS_START, f"Wait{frame.to_user}")
    lines = lines.replace(RESULTS_END, f"Message: {reminder}{frame.to_assistant}")
    return f"{said}{frame.to_assistant}{lines}"
