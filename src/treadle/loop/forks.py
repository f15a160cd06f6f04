"""What a copy of a chat needs, so that no effect happens in both."""

from __future__ import annotations

from collections.abc import Iterable

from treadle.core import notes
from treadle.core.entries import Entry, Finished, Nested, Stopped, StopReason
from treadle.core.state import State
from treadle.loop.chains import find_tool
from treadle.loop.spec import AgentSpec

_LEFT_BEHIND = Stopped(
    StopReason.CANCELLED, "Copied before an answer. The open calls stay with the original."
)


def closing_entries(agent: AgentSpec, entries: Iterable[Entry]) -> list[Entry]:
    """Close the open calls at every depth. The original may run them, so a repeat of a write must ask."""
    state = State()
    for entry in entries:
        state.apply(entry)
    closing = _close(agent, state, state)
    return [*closing, _LEFT_BEHIND] if closing else []


def _close(agent: AgentSpec, root: State, state: State) -> list[Entry]:
    closing: list[Entry] = []
    for id, slot in state.slots.items():
        if slot.finished:
            continue
        for stage, nested in state.nested.get(id, {}).items():
            closing += [Nested(id, stage, entry) for entry in _close(agent, root, nested)]
        tool = find_tool(agent, root, id)
        harmless = slot.denied or (tool is not None and tool.read_only)
        closing.append(Finished(id, notes.FORKED, error=notes.FORKED, unknown=not harmless))
    return closing
