"""The calls that wait for approval, as AG-UI interrupts."""

from __future__ import annotations

from typing import Any

from treadle import Call, Chat
from treadle.review import Question
from treadle.serve import ag_ui_messages
from treadle.serve.ag_ui_input import Decision
from treadle.serve.ag_ui_messages import Json
from treadle.timeline import Timeline


def interrupts(chat: Chat[Any]) -> list[Json]:
    """It blocks: the preview of an edit reads the file."""
    asked = waiting(chat).items()
    return [_interrupt(id, call, Question.about(call, chat.tool_for(call))) for id, call in asked]


def waiting(chat: Chat[Any]) -> dict[str, Call]:
    """By interrupt id. A call that is asked about again gets a new one, which no resent answer has."""
    records = Timeline(chat.log).calls if chat.pending else {}
    return {call.id + "+" * (records[call.id].times_asked - 1): call for call in chat.pending}


def _interrupt(id: str, call: Call, question: Question) -> Json:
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
        },
    }
