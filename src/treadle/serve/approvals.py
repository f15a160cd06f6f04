"""The calls that wait for approval, as AG-UI interrupts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from starlette.exceptions import HTTPException

from treadle import Call, Chat, Form, StopReason, Tool, UsageError
from treadle.review import Question, visible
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
            chat.approve(call, rest=decision.rest and bool(call.script), answer=decision.answer)
        else:
            chat.deny(call, decision.reason)


def check(chat: Chat[Any], decisions: Mapping[str, Decision]) -> None:
    """Refuse now what `decide` would, so that it does not end a run."""
    for id, call in waiting(chat).items() if decisions else ():
        decision = decisions.get(id)
        if decision and decision.approved and call.form:
            try:
                call.form.check(decision.answer or {})
            except UsageError as error:
                raise HTTPException(422, str(error)) from None
        elif decision and decision.answer is not None:
            raise HTTPException(422, "Only the approval of an interrupt with a form takes an answer.")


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
    alone = bool(call.warning or call.form or (tool and tool.in_person))  # No yes to many calls may cover it.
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
            **({"form": _form(call.form)} if call.form else {}),
            "alone": alone,
            "inScript": bool(call.script) and not alone,
        },
    }


def _form(form: Form) -> Json:
    return {"message": visible(form.message), "schema": form.schema, "url": visible(form.url)}
