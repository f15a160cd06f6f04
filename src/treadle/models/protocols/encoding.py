"""What every request builder shares: each message and tool is encoded once, and a request joins bytes."""

from __future__ import annotations

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from treadle.core.attachments import File
from treadle.core.errors import UsageError
from treadle.core.messages import Message, Passage, Reply, Results, Said
from treadle.core.request import Request, ToolSpec
from treadle.core.text import safe_name
from treadle.core.window import paused_reply
from treadle.models import schemas
from treadle.models.control_tokens import defuse
from treadle.models.dialect import Dialect
from treadle.models.jsontext import dump
from treadle.models.protocols import caching
from treadle.models.refusals.images import without_images

Json = dict[str, Any]

EMPTY = "(empty)"  # Most providers reject a message with no text.
_BRIDGE = Reply(())
_BY_STEP = ("tool_choice", "toolConfig", "response_format", "format", "text", "generationConfig")


class BaseEncoder(ABC):
    history_field: ClassVar[str] = "messages"
    id_pattern: ClassVar[str] = r"(?s).+"
    # Where the protocol keeps the settings that all share, as dotted paths.
    setting_paths: ClassVar[Mapping[str, str]] = {}

    def __init__(self, model: str, issuer: str, dialect: Dialect) -> None:
        self.model = model
        self.issuer = issuer
        self.dialect = dialect
        self._key = sys.intern(f"{issuer} {tuple(dialect)}")

    @abstractmethod
    def path(self) -> str: ...

    @abstractmethod
    def fields(self, request: Request) -> Json:
        """All of the body but the tools and the history."""

    @abstractmethod
    def tool(self, tool: ToolSpec) -> Json: ...

    @abstractmethod
    def said(self, parts: Sequence[str | File]) -> list[Json]: ...

    @abstractmethod
    def reply(self, reply: Reply, own: bool) -> list[Json]:
        """Native fields may be sent only if the reply is this model's `own`."""

    @abstractmethod
    def results(self, results: Results) -> list[Json]: ...

    def system(self, instructions: str) -> list[Json]:
        """The instructions, where they are a part of the history."""
        return []

    def resumed(self, reply: Reply) -> list[Json] | None:
        """What ends the history when this paused reply is to go on; None to ask for the rest in words."""
        return None

    def tool_list(self, tools: bytes) -> bytes:
        """The items of the body's `tools`, given the encoded tools joined by commas."""
        return tools

    def body(self, request: Request, *overrides: Mapping[str, Any]) -> bytes:
        fields = self.fields(request)
        if self.dialect.cache_key:
            fields["prompt_cache_key"] = caching.cache_key(request)
        for settings in overrides:
            for name, value in settings.items():
                self._set(fields, name, value)
        if not self.dialect.stream and fields.pop("stream_options", fields.get("stream")):
            fields["stream"] = False
        key, messages, ending = self._key, request.messages, None
        paused = paused_reply(messages)
        if paused and self.dialect.native and paused.issuer == self.issuer:
            ending = self.resumed(paused)
            if ending is not None:
                messages = messages[:-2]
                fields = resume_fields(paused) | fields
        history = [dump(item) for item in self.system(request.instructions)] if request.instructions else []
        if self.dialect.alternate:
            history += self._alternating(messages)
        else:
            history += [message.wire.get(key) or self._encode(message) for message in messages]
        history += map(dump, ending or ())
        tools = [
            tool.wire.get(key) or tool.wire.setdefault(key, dump(self.tool(tool))) for tool in request.tools
        ]
        if self.dialect.cache_marks and not self.dialect.alternate:
            caching.add_marks(self.model, self.dialect.mark_on_body, key, request, fields, tools, history)
        # What may differ from step to step comes last, so that each request starts with the same bytes.
        last = {name: fields.pop(name) for name in _BY_STEP if name in fields}
        theirs = fields.pop("tools", ())
        if not (isinstance(theirs, list | tuple) and all(isinstance(tool, Mapping) for tool in theirs)):
            raise UsageError(
                "The setting tools must be a list of dicts, each a tool in the provider's own form."
            )
        try:
            hosted_tools = [dump(tool) for tool in theirs]
            start = dump(fields)[:-1] + b"," if fields else b"{"
            end = b"]," + dump(last)[1:] if last else b"]}"
        except (TypeError, ValueError) as error:
            raise UsageError(f"The model's settings must be JSON values: {error}.") from None
        if listed := [self.tool_list(b",".join(tools)), *hosted_tools] if tools else hosted_tools:
            start += b'"tools":[%b],' % b",".join(listed)
        # Added to the ends, so that a long history is copied only once.
        history = history or [b""]
        history[0] = b'%b"%b":[%b' % (start, self.history_field.encode(), history[0])
        history[-1] += end
        return b",".join(history)

    def adopt(self, other: BaseEncoder, messages: Iterable[Message]) -> None:
        """From now on, send these messages as `other` did."""
        for message in messages:
            message.wire[self._key] = message.wire.get(other._key)

    def output_schema(self, request: Request) -> Json | None:
        """The schema to enforce, unless that would keep the model from calling tools."""
        way = self.dialect.output
        if request.output is None or way == "never":
            return None
        if request.tools and request.may_call and way != "beside_tools":
            return None
        schema = request.output if self.dialect.references else schemas.inlined(request.output)
        return schemas.for_grammar(schema) if self.dialect.grammar else schema

    def openai_format(self, schema: Json) -> Json:
        shut = schemas.closed(schema)
        strict = self.dialect.strict and schemas.fits_openai(shut)
        return {"name": "answer", "schema": shut if strict else schema, "strict": strict}

    def parameters(self, tool: ToolSpec) -> Json:
        schema = schemas.as_object(tool.parameters)
        schema = schema if self.dialect.references else schemas.inlined(schema)
        return schemas.for_grammar(schema) if self.dialect.grammar else schema

    def call_id(self, id: str) -> str:
        if re.fullmatch(r"[A-Za-z0-9]{9}" if self.dialect.short_ids else self.id_pattern, id):
            return id
        import hashlib

        # Nine letters and digits suit every provider.
        number = int.from_bytes(hashlib.sha256(id.encode(errors="replace")).digest())
        return "".join("0123456789abcdefghijklmnopqrstuvwxyz"[number // 36**place % 36] for place in range(9))

    def _set(self, fields: Json, name: str, value: Any) -> None:
        if name == "stop" and isinstance(value, str):
            value = [value]
        *parents, last = self.setting_paths.get(name, name).split(".")
        for parent in parents:
            fields[parent] = dict(fields.get(parent, ()))  # It may be the user's own dict.
            fields = fields[parent]
        if value is None:
            fields.pop(last, None)
        elif isinstance(value, Mapping) and isinstance(fields.get(last), dict):
            fields[last] = {**fields[last], **value}
        else:
            fields[last] = value

    def _alternating(self, messages: Sequence[Message]) -> Iterable[bytes]:
        """Put a stand-in reply before any user message that does not follow a real one."""
        for index, message in enumerate(messages):
            if index and isinstance(message, Said) and not isinstance(messages[index - 1], Reply):
                yield _BRIDGE.wire.get(self._key) or self._encode(_BRIDGE)
            yield message.wire.get(self._key) or self._encode(message)

    def _encode(self, message: Message) -> bytes:
        sent = message if self.dialect.images else without_images(message)
        if isinstance(sent, Reply):
            items = self.reply(sent, self.dialect.native and sent.issuer == self.issuer)
        elif isinstance(sent, Results):
            items = self.results(sent)
        else:
            items = self.said(
                [part for part in sent.parts if isinstance(part, File) or part.strip()] or [EMPTY]
            )
        encoded = dump(items)[1:-1]
        if self.dialect.defuse:
            encoded = defuse(encoded.decode(), markup=not isinstance(message, Reply)).encode()
        message.wire[self._key] = encoded
        return encoded

    def images_after(self, results: Results) -> list[Json]:
        """For protocols whose results hold only text: their attachments, as a user message."""
        parts: list[str | File] = []
        for call in results.calls:
            if call.attachments:
                parts += [f"From the {safe_name(call.name)} call above:", *call.attachments]
        if not parts:
            return []
        return (self.reply(_BRIDGE, False) if self.dialect.alternate else []) + self.said(parts)


class ChatStyleEncoder(BaseEncoder):
    """Ollama takes its instructions and tools in the same form as Chat Completions."""

    def system(self, instructions: str) -> list[Json]:
        return [{"role": "system", "content": instructions}]

    def tool(self, tool: ToolSpec) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": self.parameters(tool)}
        return {"type": "function", "function": function}


def resume_fields(reply: Reply) -> Json:
    return next((part.resume for part in reply.parts if isinstance(part, Passage) and part.resume), {})


def has_images(messages: Iterable[Message]) -> bool:
    return any(file.kind == "image" for message in messages for file in message.attachments)
