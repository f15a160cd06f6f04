"""The calls that wait for approval, as AG-UI interrupts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from treadle import Agent, Call, Chat, Tool, toolbox
from treadle.serve import messages
from treadle.serve.inputs import Decision
from treadle.serve.messages import Json

_MAY_HAVE_RUN = "The same call may already have had its effect."


def interrupts(chat: Chat[Any]) -> list[Json]:
    """It blocks: the preview of an edit reads the file."""
    ready = set(_of_ready_tools([chat.agent], chat.open_calls, messages.nested_calls(chat.log)))
    return [_interrupt(call, toolbox.preview(call) if call.id in ready else None) for call in chat.pending]


def _interrupt(call: Call, preview: str | None) -> Json:
    warning = _MAY_HAVE_RUN if call.may_have_run else ""
    return {
        "id": call.id,
        "reason": "tool_call",
        "toolCallId": call.id,
        "message": f"Allow {call.name} to run? {warning}".rstrip(),
        "responseSchema": Decision.model_json_schema(),
        "metadata": {
            "name": call.name,
            "arguments": messages.arguments(call),
            "preview": preview,
            "warning": warning,
        },
    }


def _of_ready_tools(
    agents: list[Agent[Any]], calls: Iterable[Call], nested: dict[str, dict[str, Call]]
) -> Iterator[str]:
    """Their ids. For a site's own `write_file`, a preview would show its users a file on the server."""
    offered = [tool for agent in agents for tool in agent.tools if isinstance(tool, Tool)]
    for call in calls:
        tools = [tool for tool in offered if tool.name == call.name]
        if tools and all(_is_ready(tool) for tool in tools):
            yield call.id
        inner = [stage for tool in tools for stage in getattr(tool, "stages", ()) if isinstance(stage, Agent)]
        yield from _of_ready_tools(inner, nested[call.id].values(), nested)


def _is_ready(tool: Tool[..., Any]) -> bool:
    return getattr(tool.function, "__module__", "").startswith(toolbox.__name__)
