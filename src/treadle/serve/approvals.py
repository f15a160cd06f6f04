"""The calls that wait for approval, as AG-UI interrupts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from treadle import Call, Chat, StopReason, Tool
from treadle.review import Question
from treadle.serve import ag_ui_messages
from treadle.serve.ag_ui_input import Decision
from treadle.serve.ag_ui_messages import Json
from treadle.timeline import Timeline

PASSED_OVER = Decision(approved=False, reason="They sent a new message instead.")


def interrupts(chat: Chat[Any]) -> list[Json]:
    """It blocks."""
    return [interrupt(id, call, chat.tool_for(call)) for id, call in waiting(chat).items()]


def waiting(chat: Chat[Any]) -> dict[str, Call]:
    """By interrupt id. A call that is asked about again gets a new one, which no resent answer has."""
    records = Timeline(chat.log).calls if chat.pending else {}
    return {call.id + "+" * (records[call.id].times_asked - 1): call for call in chat.pending}


def decide(chat: Chat[Any], id: str, decision: Decision) -> None:
    """If that interrupt still waits. It blocks."""
    if call := waiting(chat).get(id):
        if decision.approved:
            chat.approve(call, rest=decision.rest and bool(call.script))
        else:
            chat.deny(call, decision.reason)


def any_approved(chat: Chat[Any], decisions: Mapping[str, Decision]) -> bool:
    """Whether a paused chat has a call that is approved, by the log or by these, and has yet to run."""
    result = chat.last_result if chat.pending else None
    if result is None or result.stop_reason is not StopReason.APPROVAL:
        return False
    records = Timeline(chat.log).calls.values()
    logged = [
        each.decision for each in records if each.decision and each.position is None and not each.started
    ]
    return any(each.approved for each in logged) or any(each.approved for each in decisions.values())


def interrupt(id: str, call: Call, tool: Tool[..., Any] | None) -> Json:
    """It blocks: the preview of an edit reads the file."""
    question = Question.about(call, tool)
    alone = bool(call.warning or (tool and tool.in_person))  # No yes to many calls may cover it.
    return {
        "id": id,
        "reason": "tool_call",
        "toolCallId": call.id,
        "message": f"Allow {question.name} to run? {question.warning}".rstrip(),
        "responseSchema": Decision.model_json_schema(),
        "metadata": {
            "name": question.name,
            "arguments": ag_ui_messages.arguments(call),
            "preview": question.preview,
            "isDiff": question.is_diff,
            "details": question.arguments,
            "warning": question.warning,
            "alone": alone,
            "inScript": bool(call.script) and not alone,
        },
    }
