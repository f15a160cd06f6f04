"""An agent as the loop sees it: plain data."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from treadle.core.limits import Limits
from treadle.core.state import State
from treadle.loop.hooks import Hooks
from treadle.models.base import LanguageModel
from treadle.tools.catalog import ToolSources
from treadle.tools.schema import Invalid

if TYPE_CHECKING:
    from treadle.tools.output import Output


@dataclass(frozen=True, eq=False)
class AgentSpec:
    models: tuple[LanguageModel, ...]
    tools: ToolSources
    instructions: str
    output: Output | None  # None for plain text
    limits: Limits
    approve: Callable[..., Any] | Literal[True] | None
    hooks: tuple[Hooks, ...]
    settings: Mapping[str, Any]

    def system_prompt(self, instructions: str, imported: str) -> str:
        text = with_imported(instructions, imported)
        return f"{text}\n\n{self.output.instructions}".lstrip() if self.output else text

    def read_answer(self, state: State) -> Any:
        """The answer as the output type. Raises `Invalid`, or a validator's `Retry`."""
        text = state.answer.text if state.answer else ""
        if self.output is None:
            return text.strip()
        try:
            return self.output.parse(text)
        except Invalid:
            if not state.seam:
                raise
        # A server that holds each reply to the schema cannot go on from the middle, and starts again.
        return self.output.parse(text[state.seam :])


def with_imported(instructions: str, imported: str) -> str:
    """An agent's instructions, and those that came with an imported history."""
    if instructions in imported:
        return imported
    return f"{instructions}\n\n{imported}" if imported else instructions
