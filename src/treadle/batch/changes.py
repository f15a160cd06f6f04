"""What a change of input or agent means for the work that a batch has done."""

from __future__ import annotations

from typing import Any

from treadle import Agent, Reply, StopReason, Tool, UsageError, toolbox
from treadle.batch.ledger import Batch, Ledger
from treadle.batch.worker import signature
from treadle.entries import Entry, Nested, Started, Stopped


def refuse_changes(ledger: Ledger, batch: Batch, digest: str, agent: Agent[Any]) -> None:
    """Raises `UsageError` if something has changed, and any row has an answer or has had an effect."""
    if batch.input != digest:
        change = "The input has changed since this batch began."
    elif batch.agent == signature(agent):
        return
    elif batch.agent == signature(agent.replace(tools=[t for t in agent.tools if t not in _data_tools()])):
        return  # The command's default tools gain these when their extra is installed.
    elif not agent.tools and batch.agent in (
        signature(agent.replace(tools=[*toolbox.DEFAULT, *more])) for more in ([], _data_tools())
    ):
        if not any(isinstance(entry, Reply) and entry.calls for entry in ledger.entries(batch.id)):
            return  # Nothing that was done rests on them.
        change = "This batch has used the default tools. To go on with them, give --tools default."
    else:
        change = "The model, instructions or tools have changed since this batch began."
    if any(_is_effect(entry) or _is_answer(entry) for entry in ledger.entries(batch.id)):
        raise UsageError(
            f"{change} --accept-changes keeps the answers to prompts that are the same, and runs the rest. "
            "--restart runs every row again, and repeats what its tools did."
        )


def _is_effect(entry: Entry) -> bool:
    return _is_effect(entry.entry) if isinstance(entry, Nested) else isinstance(entry, Started)


def _is_answer(entry: Entry) -> bool:
    return isinstance(entry, Stopped) and entry.reason is StopReason.DONE


def _data_tools() -> list[Tool[..., Any]]:
    try:
        return toolbox.tool_set("data")
    except UsageError:
        return []
