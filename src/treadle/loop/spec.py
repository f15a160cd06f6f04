"""An agent as the loop sees it: plain data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from treadle.core.errors import UsageError
from treadle.core.limits import Limits
from treadle.core.secrets import mask
from treadle.core.state import State
from treadle.core.text import encodable
from treadle.models.base import LanguageModel
from treadle.tools.callback import Callback
from treadle.tools.catalog import ToolSources
from treadle.tools.context import ContextNeed
from treadle.tools.schema import Invalid

if TYPE_CHECKING:
    from treadle.tools.output import Output


@dataclass(frozen=True, eq=False)
class AgentSpec:
    models: tuple[LanguageModel, ...]
    tools: ToolSources
    instructions: str | Callback
    output: Output | None  # None for plain text
    limits: Limits
    approve: Callback | Literal[True] | None
    hooks: Mapping[str, Sequence[Callback]]  # by their name in `Hooks`; only the names that are in use
    settings: Mapping[str, Any]
    # After handoffs: each agent that passed the conversation on, as it was defined and as it then stood.
    handed_by: tuple[tuple[AgentSpec, AgentSpec], ...] = ()
    defined: AgentSpec | None = None  # this agent without what the handoffs added

    @cached_property
    def context_needs(self) -> list[ContextNeed]:
        """Those of all but its tools."""
        callbacks = [
            self.instructions,
            self.approve,
            *(hook for hooks in self.hooks.values() for hook in hooks),
        ]
        needs = [need for each in callbacks if isinstance(each, Callback) for need in each.context_needs]
        return needs + self.tools.context_needs

    def hand_to(self, other: AgentSpec) -> AgentSpec:
        """The other agent, still bound by what this one promised: its guards, limits and output type.

        Handing back to an earlier agent undoes the handoffs since, and what they promised.
        """
        handed_by = (*self.handed_by, (self.defined or self, self))
        for defined, as_it_stood in handed_by:
            if defined is other:
                return as_it_stood
        if other.output and (self.output is None or other.output.hint != self.output.hint):
            raise UsageError(
                "After a handoff the answer keeps the first agent's output type. Give both agents the "
                "same output=, or use as_tool."
            )
        hooks = {
            name: [*other.hooks.get(name, ()), *self.hooks.get(name, ())]
            for name in {*other.hooks, *self.hooks}
        }
        return replace(
            other,
            hooks=hooks,
            approve=other.approve or self.approve,
            limits=self.limits,
            output=self.output,
            handed_by=handed_by,
            defined=other,
        )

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


def as_instructions(given: object) -> str:
    if callable(given) or isinstance(given, list | tuple | Mapping):
        raise UsageError(
            "instructions= takes a string, Instructions(goal=..., ...), or a function that gives one."
        )
    return mask(encodable(str(given or "")))
