"""A chat's briefing is asked for once, and logged, so that its requests start alike even after reopening."""

from __future__ import annotations

import os
from dataclasses import replace

from treadle.core.effects import Flow
from treadle.core.entries import Briefing
from treadle.core.state import State
from treadle.loop.run import Run
from treadle.loop.spec import AgentSpec, as_instructions
from treadle.models.base import LanguageModel


def obtain(run: Run) -> Flow[None]:
    hooks, known = run.agent.hooks.get("brief"), run.state.briefing
    if not hooks or (known and known.directory == os.getcwd()):
        return
    parts: list[Briefing] = []
    for hook in hooks:
        given = yield run.invoke(hook)
        if not isinstance(given, Briefing):
            given = Briefing(as_instructions(given), as_instructions(given))
        parts.append(given)
    leading = max(parts, key=lambda part: len(part.loaded))
    text = as_instructions("\n\n".join(part.text for part in parts))
    short = as_instructions("\n\n".join(part.short for part in parts))
    run.journal.append(replace(leading, text=text, short=short, directory=os.getcwd()))


def added_to(instructions: str, agent: AgentSpec, state: State, model: LanguageModel) -> str:
    """The agent's own instructions come last, where they weigh most."""
    if state.briefing is None or "brief" not in agent.hooks:
        return instructions
    short = state.briefing.is_short_for(model.guided, model.window)
    text = state.briefing.short if short else state.briefing.text
    return f"{text}\n\n# Instructions\n{instructions}" if instructions else text
