"""Shows a run to a program: one JSON object a line on stdout."""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import to_jsonable_python

from treadle import (
    Call,
    Compacted,
    Event,
    Partial,
    Reasoning,
    Result,
    Retrying,
    Text,
    ToolFinished,
    ToolProgress,
    ToolStarted,
)
from treadle.cli.screen import Screen
from treadle.cli.view import View


class JsonView(View):
    def show(self, event: Event) -> None:
        record = _record(event)
        if not isinstance(event, Result):
            record["parent"] = event.parent
        write_record(self.screen, record)
        if isinstance(event, Retrying):  # Whoever is watching should know why nothing happens.
            super().show(event)


def write_record(screen: Screen, record: dict[str, Any]) -> None:
    # All ASCII, so exact for a parser and harmless on a terminal.
    screen.write(screen.out, json.dumps(record, default=str) + "\n")


def _record(event: Event) -> dict[str, Any]:
    match event:
        case Text(text):
            return {"type": "text", "text": text}
        case Reasoning(text):
            return {"type": "reasoning", "text": text}
        case ToolStarted(call):
            return {"type": "tool_started", **_call(call)}
        case ToolProgress(call_id, text):
            return {"type": "tool_progress", "id": call_id, "text": text}
        case ToolFinished(call):
            outcome = {"ok": call.error is None, "content": call.content, "files": call.files}
            return {"type": "tool_finished", **_call(call), **outcome, "seconds": round(call.seconds, 3)}
        case Retrying(reason, delay):
            return {"type": "retrying", "reason": reason, "delay": round(delay, 3)}
        case Partial(output):
            return {"type": "partial", "output": to_jsonable_python(output, fallback=str)}
        case Compacted(before, after):
            return {"type": "compacted", "tokens_before": before, "tokens_after": after}
    usage = ("input_tokens", "output_tokens", "cached_tokens", "cost")
    return {
        "type": "result",
        "ok": event.ok,
        "stop_reason": event.stop_reason,
        "text": event.text,
        "partial": event.partial,
        "citations": [vars(citation) for citation in event.citations],
        "pending": [_call(call) | {"warning": call.warning} | _form(call) for call in event.pending],
        "usage": {name: getattr(event.usage, name) for name in usage},
        "chat": event.chat.name,
    }


def _form(call: Call) -> dict[str, Any]:
    return {"form": vars(call.form)} if call.form else {}


def _call(call: Call) -> dict[str, Any]:
    hosted = {"hosted": True} if call.hosted else {}
    return {"id": call.id, "name": call.name, "arguments": call.arguments, **hosted}
