"""Conversations to and from OpenAI-style message lists."""

from __future__ import annotations

import json
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import Any

from pydantic_core import from_json, to_json

from treadle.core import notes
from treadle.core.attachments import File, Image
from treadle.core.entries import Entry, Finished, InstructionsImported
from treadle.core.errors import UsageError
from treadle.core.messages import Call, Message, Passage, Reply, Results, Said
from treadle.core.secrets import mask
from treadle.core.state import State
from treadle.core.text import encodable
from treadle.core.usage import Usage

# Providers refuse a message with a field of ours, so a call's id says that it is not safe to repeat.
_UNSURE = "_unsure"
_SOUNDS = {"audio/wav": "wav", "audio/mpeg": "mp3"}


def to_openai(
    instructions: str, messages: Iterable[Message], open_calls: list[Call], unsure: Container[str]
) -> list[dict[str, Any]]:
    def id_of(call: Call) -> str:
        return call.id.removesuffix(_UNSURE) + (_UNSURE if call.id in unsure else "")

    if open_calls:  # Providers reject a call with no result.
        messages = [*messages, Results(tuple(open_calls))]
    exported: list[dict[str, Any]] = [{"role": "system", "content": instructions}] if instructions else []
    for message in messages:
        if isinstance(message, Said):
            exported.append(_user(message.parts))
        elif isinstance(message, Reply):
            exported.append({"role": "assistant", "content": message.text or None})
            if message.calls:
                exported[-1]["tool_calls"] = [_call(call, id_of(call)) for call in message.calls]
        else:
            exported += _results(message, id_of)
    return exported


def _user(parts: tuple[str | File, ...]) -> dict[str, Any]:
    if len(parts) == 1 and isinstance(parts[0], str):
        return {"role": "user", "content": parts[0]}
    return {"role": "user", "content": [openai_part(part) for part in parts]}


def openai_part(part: str | File) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    if part.kind == "image":
        return {"type": "image_url", "image_url": {"url": part.url}}
    if sound := _SOUNDS.get(part.media_type):
        return {"type": "input_audio", "input_audio": {"data": part.base64, "format": sound}}
    return {"type": "file", "file": {"filename": part.name, "file_data": part.url}}


def _call(call: Call, id: str) -> dict[str, Any]:
    function = {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": id, "type": "function", "function": function}


def _results(results: Results, id_of: Callable[[Call], str]) -> Iterator[dict[str, Any]]:
    for call in results.calls:
        yield {
            "role": "tool",
            "tool_call_id": id_of(call),
            "content": notes.NOT_RUN if call.content is None else call.content,
        }
    if results.attachments:
        yield _user(results.attachments)


def from_openai(messages: Iterable[Any]) -> list[Entry]:
    """Entries for these messages, which may be dicts or the OpenAI SDK's objects."""
    importer = _Importer()
    for number, message in enumerate(messages):
        try:
            importer.add(message.model_dump() if hasattr(message, "model_dump") else message)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise UsageError(f"history[{number}] is not an OpenAI-style message: {cause}.") from None
    return importer.entries


class _Importer:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._state = State()
        self._open: list[tuple[str, str]] = []  # each open call's id as given, and as we know it

    def add(self, message: Mapping[str, Any]) -> None:
        role, parts = message["role"], _parts(message.get("content") or message.get("refusal"))
        text = "\n".join(part for part in parts if isinstance(part, str))
        if role in ("system", "developer"):
            self._append(
                InstructionsImported("\n\n".join(filter(None, [self._state.imported_instructions, text])))
            )
        elif role == "user":
            if parts:
                self._open = []
                self._append(Said(parts))
        elif role == "assistant":
            self._reply(text, [_read_call(call) for call in message.get("tool_calls") or ()])
        elif role == "tool":
            ids = next((ids for ids in self._open if ids[0] == message["tool_call_id"]), None)
            if ids is None:
                raise ValueError(f"no call with the id {message['tool_call_id']!r} is waiting for a result")
            self._open.remove(ids)
            files = tuple(part for part in parts if isinstance(part, File))
            self._append(Finished(ids[1], mask(text), attachments=files, unknown=ids[0].endswith(_UNSURE)))
        else:
            raise ValueError(f"the role {role!r} is unknown")

    def _reply(self, text: str, calls: list[Call]) -> None:
        for _, id in self._open:
            self._append(Finished(id, notes.NOT_RUN, error=notes.NOT_RUN))
        if not self._state.transcript:  # Some providers want the user to speak first.
            self._append(Said(("(The conversation starts.)",), by="treadle"))
        passages = [Passage(text)] if text else []
        reply = self._state.with_unique_ids(Reply((*passages, *calls), Usage(billed=0.0)))
        self._open = [(given.id, ours.id) for given, ours in zip(calls, reply.calls, strict=True)]
        self._append(reply)

    def _append(self, entry: Entry) -> None:
        self.entries.append(entry)
        self._state.apply(entry)


def _parts(content: Any) -> tuple[str | File, ...]:
    if isinstance(content, Mapping):
        raise TypeError("its content must be a string or a list of parts, so use json.dumps")
    parts = map(_part, [content] if isinstance(content, str) else content or ())
    return tuple(part for part in parts if isinstance(part, File) or part.strip())


def _part(part: Any) -> str | File:
    """Nothing is ever read as a path or fetched: a history may come from a stranger."""
    if isinstance(part, str):
        return encodable(part)
    match part["type"]:
        case "image_url":
            if not (url := part["image_url"]["url"]).startswith("data:"):
                raise ValueError("an image must be a data: URL")
            return Image(url)
        case "input_audio":
            return File(f"data:audio/{part['input_audio']['format']};base64,{part['input_audio']['data']}")
        case "file" | "input_file":
            file = part.get("file", part)
            if inline := file.get("base64") or file.get("data"):  # LangChain's
                return File(f"data:{file.get('mime_type', '')};base64,{inline}", name=file.get("filename"))
            if not (data := file.get("file_data")):
                raise ValueError("a file must come as file_data, since an id or an address cannot be read")
            return File(
                data if data.startswith("data:") else f"data:;base64,{data}", name=file.get("filename")
            )
    if "text" not in part:
        raise ValueError(
            f"a part must be of the type text, image_url, input_audio or file, not {part['type']!r}"
        )
    return encodable(part["text"])


def _read_call(call: Mapping[str, Any]) -> Call:
    name, arguments = call["function"]["name"], call["function"].get("arguments") or {}
    try:
        # Stricter than json.loads, which lets through a NaN that no provider would take.
        arguments = from_json(
            arguments if isinstance(arguments, str) else to_json(arguments), allow_inf_nan=False
        )
    except ValueError:
        arguments = None
    if isinstance(arguments, dict):
        return Call(call.get("id") or "", name, arguments)
    return Call(call.get("id") or "", name, {}, problem="The arguments were not a JSON object.")
