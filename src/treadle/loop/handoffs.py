"""Tools that pass the conversation to another agent, and finding the agent that has it now."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from treadle.core import notes
from treadle.core.entries import Finished
from treadle.loop.spec import AgentSpec
from treadle.tools.catalog import AnyTool, Catalog
from treadle.tools.context import ContextNeed
from treadle.tools.tool import Tool


def _hand_off() -> str:
    return notes.HANDED_OFF


class Handoff(Tool[..., Any]):
    def __init__(self, target: AgentSpec, name: str, description: str) -> None:
        super().__init__(_hand_off, name=name, description=description, read_only=True)
        self.target = target

    def is_same_as(self, other: AnyTool) -> bool:
        return isinstance(other, Handoff) and self.target is other.target and super().is_same_as(other)

    def context_needs(self) -> list[ContextNeed]:
        return super().context_needs() + self.target.context_needs + self.target.tools.fixed.context_needs


def recorded(entry: Finished, tool: AnyTool | None) -> Finished:
    """The result and the handoff are one entry, so that no crash can come between them."""
    return replace(entry, handoff=tool.name) if isinstance(tool, Handoff) and entry.error is None else entry


def follow(agent: AgentSpec, catalog: Catalog, name: str) -> AgentSpec | None:
    """None if there is no such handoff. No other agent may stand in: its tools could have the same names."""
    tool = catalog.tools.get(name)
    return agent.hand_to(tool.target) if isinstance(tool, Handoff) else None


def follow_fixed(agent: AgentSpec, names: Iterable[str]) -> AgentSpec | None:
    """For use outside a run, where no toolset can be asked. None if only a run can tell."""
    for name in names:
        target = follow(agent, agent.tools.fixed, name)
        if target is None:
            return None
        agent = target
    return agent
