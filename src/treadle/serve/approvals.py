"""The calls that wait for approval, as AG-UI interrupts."""

from __future__ import annotations

from typing import Any

from treadle import Call, Chat
from treadle.review import Question
from treadle.serve import messages
from treadle.serve.inputs import Decision
from treadle.serve.messages import Json


def interrupts(chat: Chat[Any]) -> list[Json]:
    """It blocks: the preview of an edit reads the file."""
    return [_interrupt(call, Question.about(call, chat.tool_for(call))) for call in chat.pending]


def _interrupt(call: Call, question: Question) -> Json:
    return {
        "id": call.id,
        "reason": "tool_call",
        "toolCallId": call.id,
        "message": f"Allow {question.name} to run? {question.warning}".rstrip(),
        "responseSchema": Decision.model_json_schema(),
        "metadata": {
            "name": question.name,
            "arguments": messages.arguments(call),
            "preview": question.preview,
            "isDiff": question.is_diff,
            "details": question.arguments,
            "warning": question.warning,
        },
    }
