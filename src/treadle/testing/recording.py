"""The file that holds a recorded run: a JSON list of exchanges, written for people to read and diff."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import eq
from pathlib import Path
from typing import Any

from treadle.core.attachments import File
from treadle.core.errors import Failure, UsageError
from treadle.core.messages import Call, Message, Passage, Reply, Results, Said
from treadle.core.request import Request
from treadle.core.secrets import each_string, redact
from treadle.core.usage import Usage

Json = dict[str, Any]
_END = b"\n]\n"
_USUAL: Json = {"instructions": "", "tools": [], "may_call": True, "output": None, "settings": "{}"}


@dataclass(frozen=True, eq=False)
class Exchange:
    model: Json  # its name, and what the loop goes by in making requests: window, max_tools, prompted
    request: Json
    outcome: Json


class Recording:
    """Each exchange is stored as what it adds to the one before, so the file grows with the conversation."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last: Exchange | None = None

    def read(self) -> list[Exchange]:
        exchanges: list[Exchange] = []
        model: Json = {}
        request = {**_USUAL, "messages": []}
        try:
            for entry in json.loads(self.path.read_bytes()):
                model, added = entry.get("model", model), entry["request"]
                messages = request["messages"][: added.pop("earlier_messages", 0)] + added["messages"]
                request = {**request, **added, "messages": messages}
                outcome_of(entry["outcome"])
                exchanges.append(Exchange(model, request, entry["outcome"]))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise UsageError(
                f"{self.path} is not a recording ({type(error).__name__}: {error}). Delete it."
            ) from None
        return exchanges

    def add(self, exchange: Exchange) -> None:
        """The first exchange replaces the file. It is valid JSON after each."""
        last = self._last
        before = last.request if last else {**_USUAL, "messages": []}
        messages = exchange.request["messages"]
        kept = shared_start(before["messages"], messages)
        added = {name: exchange.request[name] for name in _USUAL if exchange.request[name] != before[name]}
        entry = {
            **({} if last and last.model == exchange.model else {"model": exchange.model}),
            "request": {**added, **({"earlier_messages": kept} if kept else {}), "messages": messages[kept:]},
            "outcome": exchange.outcome,
        }
        text = json.dumps([entry], indent=2, ensure_ascii=False).removeprefix("[\n").removesuffix("\n]")
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("r+b" if last else "wb") as file:
            if last:
                file.seek(-len(_END), os.SEEK_END)
            file.write((b",\n" if last else b"[\n") + text.encode(errors="backslashreplace") + _END)
        self._last = exchange


def shared_start(ours: Sequence[Any], theirs: Sequence[Any], same: Callable[[Any, Any], bool] = eq) -> int:
    for at, (one, other) in enumerate(zip(ours, theirs, strict=False)):
        if not same(one, other):
            return at
    return min(len(ours), len(theirs))


def request_json(request: Request, clean: Callable[[str], str]) -> Json:
    """What a model is asked, less what differs from run to run: call ids and providers' signatures."""

    def cleaned(message: Message) -> Any:
        if clean not in message.wire:
            message.wire[clean] = each_string(_message_json(message), clean)
        return message.wire[clean]

    tools = [
        {"name": spec.name, "description": spec.description, "parameters": spec.parameters}
        for spec in request.tools
    ]
    # As one text, so that a value can be recognised as a key by the name before it.
    settings = json.dumps(dict(request.settings), sort_keys=True, default=lambda value: type(value).__name__)
    preamble = [request.instructions, tools, request.may_call, request.output, settings]
    return {
        **dict(zip(_USUAL, each_string(preamble, clean), strict=True)),
        "messages": [cleaned(message) for message in request.messages],
    }


def _message_json(message: Message) -> Json:
    match message:
        case Said():
            return {
                message.by: [part if isinstance(part, str) else _attachment(part) for part in message.parts]
            }
        case Reply():
            calls = [{"call": call.name, "arguments": call.arguments} for call in message.calls]
            return {"model": [message.text, *calls] if message.text else calls}
        case Results():
            return {
                "results": [
                    part
                    for call in message.calls
                    for part in (call.content, *map(_attachment, call.attachments))
                ]
            }


def _attachment(file: File) -> Json:
    return {file.kind: file.media_type, "sha256": hashlib.sha256(file.data).hexdigest()}


def outcome_json(outcome: Reply | Failure) -> Json:
    if isinstance(outcome, Failure):
        return {"failure": outcome.kind, "message": outcome.message, "window": outcome.window}
    parts: list[Json] = []
    for part in outcome.parts:
        if isinstance(part, Passage):
            parts.append({"reasoning" if part.reasoning else "text": part.text})
        else:
            problem = {"problem": part.problem} if part.problem else {}
            parts.append({"call": part.name, "arguments": part.arguments, "id": part.id, **problem})
    counts = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")
    usage = {name: getattr(outcome.usage, name) for name in counts} | {"billed": outcome.usage.cost}
    ending = {"finish": outcome.finish, **({"refusal": redact(outcome.refusal)} if outcome.refusal else {})}
    return {"reply": parts, **ending, "usage": usage}


def outcome_of(saved: Json) -> Reply | Failure:
    if "failure" in saved:
        return Failure(saved["failure"], saved["message"], window=saved["window"])
    parts = tuple(map(_part, saved["reply"]))
    return Reply(parts, Usage(**saved["usage"]), saved["finish"], refusal=saved.get("refusal", ""))


def _part(saved: Json) -> Passage | Call:
    if "call" in saved:
        return Call(saved["id"], saved["call"], saved["arguments"], saved.get("problem"))
    return Passage(saved["reasoning"], reasoning=True) if "reasoning" in saved else Passage(saved["text"])
