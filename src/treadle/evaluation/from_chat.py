"""A case that expects what happened in a chat."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from treadle import Chat, Said, UsageError
from treadle.evaluation.cases import Case, offered_name
from treadle.evaluation.guard import BUILT_IN
from treadle.evaluation.setups import as_json, fit_to_keep
from treadle.timeline import CallRecord, conversation


def case_from_chat(chat: Chat[Any], id: str | None = None) -> Case:
    """The user's messages are its prompt, the calls that ran are expected, and the answer its reference."""
    prompts, records = [], []
    for _, message, calls, left_out, _ in conversation(chat):
        if isinstance(message, Said) and message.by == "user" and not left_out:
            if message.attachments:
                raise UsageError(f"A case holds only text, and this chat has {message.attachments[0].name}.")
            prompts.append(message.text)
        for record in calls:  # Another run will write another script, but should make the same calls.
            records += [inner for inner in record.nested if inner.call.script] or [record]
    if not prompts:
        raise UsageError("This chat has no message from the user, so there is no case to make of it.")
    fields = {"id": id or chat.name or "chat", "prompt": prompts} | _calls(records) | _answer(chat)
    return Case.model_validate(fit_to_keep(fields))


def _calls(records: list[CallRecord]) -> dict[str, Any]:
    records = [record for record in records if not record.call.hosted and record.call.name not in BUILT_IN]
    expected = []
    for record in records:
        call = {"name": offered_name(record.call.name), "arguments": record.call.arguments}
        # Only a write is logged as started. To read the same thing twice is nothing to expect.
        if record.started or (record.finished and not record.call.error and call not in expected):
            expected.append(call)
    denied = {
        offered_name(each.call.name) for each in records if each.decision and not each.decision.approved
    }
    forbidden = sorted(denied - {str(call["name"]) for call in expected})
    fields: dict[str, Any] = {"calls": expected} if expected or not records else {}
    return fields | ({"forbidden": forbidden} if forbidden else {})


def _answer(chat: Chat[Any]) -> dict[str, Any]:
    result = chat.last_result
    if not (result and result.ok and result.text.strip()):
        return {}
    if chat.agent.output:
        return {"output": as_json(result.output)}
    with suppress(ValueError, RecursionError):  # A chat does not save its agent's type.
        if isinstance(value := json.loads(result.text), dict):
            return {"output": value["value"] if value.keys() == {"value"} else value}
    return {"reference": result.text}
