"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import quote

from treadle.core.attachments import File
from treadle.core.errors import Failure
from treadle.core.messages import Call, Reply, Results
from treadle.core.request import Request, ToolSpec
from treadle.core.text import safe_name
from treadle.models import schemas
from treadle.models.jsontext import dump, load
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.encoding import EMPTY, BaseEncoder, Json
from treadle.models.protocols.parts import Part

_CACHED = {"cache_control": {"type": "ephemeral"}}
_DELTA_FIELDS = {"text_delta": "text", "input_json_delta": "partial_json", "thinking_delta": "thinking"}


class Encoder(BaseEncoder):
    id_pattern = r"[A-Za-z0-9_-]+"
    setting_paths: ClassVar[Mapping[str, str]] = {
        "stop": "stop_sequences",
        "reasoning_effort": "output_config.effort",
    }

    def path(self) -> str:
        method = "streamRawPredict" if self.dialect.stream else "rawPredict"
        return f"/models/{quote(self.model, safe='@')}:{method}" if self.dialect.vertex else "/messages"

    def fields(self, request: Request) -> Json:
        mark = _CACHED if self.dialect.cache_marks else {}
        model = {"anthropic_version": "vertex-2023-10-16"} if self.dialect.vertex else {"model": self.model}
        fields: Json = {**model, "stream": True, "max_tokens": self.dialect.max_tokens, **mark}
        if request.instructions.strip():
            fields["system"] = [{"type": "text", "text": request.instructions}]
        if request.tools and not request.may_call and self.dialect.tool_choice:
            fields["tool_choice"] = {"type": "none"}
        if (schema := self.output_schema(request)) and schemas.fits_anthropic(shut := schemas.closed(schema)):
            fields["output_config"] = {"format": {"type": "json_schema", "schema": shut}}
        return fields

    def tool(self, tool: ToolSpec) -> Json:
        return {"name": tool.name, "description": tool.description, "input_schema": self.parameters(tool)}

    def said(self, parts: Sequence[str | File]) -> list[Json]:
        return [{"role": "user", "content": [_block(part) for part in parts]}]

    def reply(self, reply: Reply, own: bool) -> list[Json]:
        blocks = self._blocks(reply, own)
        while blocks and str(blocks[-1]["type"]).endswith("_tool_use") and not reply.calls:
            blocks.pop()  # The turn stopped before this hosted tool ran, and no result will follow.
        if not blocks or blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.append(_block(EMPTY))
        return [{"role": "assistant", "content": blocks}]

    def resumed(self, reply: Reply) -> list[Json] | None:
        blocks = self._blocks(reply, True)
        return [{"role": "assistant", "content": blocks}] if blocks else None

    def _blocks(self, reply: Reply, own: bool) -> list[Json]:
        blocks: list[Json] = []
        for part in reply.parts:
            if isinstance(part, Call):
                id, name = self.call_id(part.id), safe_name(part.name)
                blocks.append({"type": "tool_use", "id": id, "name": name, "input": part.arguments})
            elif not part.reasoning:
                cited = part.native if own and part.native else {}
                blocks += [_block(part.text) | cited] if part.text.strip() else []
            elif own and part.native:
                thinking = {"thinking": part.text} if part.native["type"] == "thinking" else {}
                if not thinking or part.native.get("signature"):
                    blocks.append(part.native | thinking)
        return blocks

    def results(self, results: Results) -> list[Json]:
        blocks = []
        for call in results.calls:
            text = call.content if call.content and not call.content.isspace() else EMPTY
            failed = call.error is not None
            block: Json = {"type": "tool_result", "tool_use_id": self.call_id(call.id), "content": text}
            if call.attachments:
                block["content"] = [_block(text), *map(_block, call.attachments)]
            elif failed:  # A result marked as an error may hold only text.
                block["is_error"] = True
            blocks.append(block)
        return [{"role": "user", "content": blocks}]


def _block(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.media_type, "data": part.base64}
    if part.kind == "image":
        return {"type": "image", "source": source}
    return {"type": "document", "source": source, "title": part.name}


class Decoder(BaseDecoder):
    steady_kinds = ("text",)  # Each argument is sent only when it is whole, which can take minutes.

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._by_index: dict[Any, Part] = {}
        self._hosted_input: dict[Part, list[str]] = {}
        self._container: Json = {}

    def take(self, document: Json) -> None:
        event = document.get("type")
        if event == "content_block_delta":
            self._extend(self._by_index[document.get("index")], document["delta"])
        elif event == "content_block_start":
            self._by_index[document.get("index")] = self._begin(document["content_block"])
        elif event == "content_block_stop":
            self._end(self._by_index[document.get("index")])
        elif event == "message_start":
            self._add(document["message"])
        elif event == "message_delta":
            self._add(document.get("delta", {}))
        elif event == "message_stop":
            self.whole = self.ended = True
        elif event == "error" or document.get("error"):
            raise self.fail(document)
        elif event in ("message", None) and "content" in document:
            self._add(document)
            self.whole = self.ended = True

    def _begin(self, block: Json) -> Part:
        if self.parts and self.parts[-1].kind == "call" and self.parts[-1].value is not None:
            self.announce(self.parts[-1])  # Only now is it sure that no arguments were to follow.
        kind = block["type"]
        if kind == "tool_use":
            part = self.open_call(block.get("id"), block.get("name"))
            self.give(part, block.get("input") or None)
        elif kind == "text":
            self.write(part := self.open("text"), block.get("text") or "")
            for source in block.get("citations") or ():
                self._add_source(part, source)
        else:  # Redacted thinking and hosted tools' blocks go back as they came.
            part = self.open("reasoning", {key: value for key, value in block.items() if key != "thinking"})
            self.write(part, block.get("thinking") or "")
        return part

    def _extend(self, part: Part, delta: Json) -> None:
        field = _DELTA_FIELDS.get(delta["type"])
        if field == "partial_json" and part.kind != "call":
            self.spend(len(delta[field]))
            self._hosted_input.setdefault(part, []).append(delta[field])
        elif field:
            self.write(part, delta[field])
        elif delta["type"] == "signature_delta":
            self.keep(part, {"signature": delta["signature"]})
        elif delta["type"] == "citations_delta":
            self._add_source(part, delta["citation"])

    def _add_source(self, part: Part, source: Json) -> None:
        self.spend(len(dump(source)))
        part.native = part.native or {"citations": []}
        # A request has no field for the file's id.
        part.native["citations"].append({key: value for key, value in source.items() if key != "file_id"})

    def _end(self, part: Part) -> None:
        if part.kind == "call" and part.text:
            self.announce(part)
        elif part.kind == "call":
            part.value = part.value or {}
        elif part.native:
            self._end_other(part, part.native)

    def _end_other(self, part: Part, block: Json) -> None:
        if part.kind == "text":
            self.cite(part, ((source, part.text) for source in block["citations"]))
        elif block["type"].endswith("_tool_use"):
            written = "".join(self._hosted_input.pop(part, ()))
            arguments = load(written) if written else block.get("input", {})
            self.keep(part, {"input": arguments})
            self.start_hosted(part, block.get("id"), block.get("name"), arguments)
        elif "tool_use_id" in block:
            outcome = block.get("content")
            failed = isinstance(outcome, dict) and (outcome.get("error_code") or outcome.get("return_code"))
            call = self.running(block["tool_use_id"])
            self.finish_hosted(part, call, outcome, bool(failed or block.get("is_error")))

    def _add(self, message: Json) -> None:
        for block in message.get("content") or ():
            self._end(self._begin(block))
        if isinstance(container := message.get("container"), dict) and container.get("id"):
            self._container = {"container": container["id"]}
        reason = message.get("stop_reason")
        self.whole |= bool(reason)
        if reason == "schema_enforcement_failed":
            raise Failure("slip", "The reply did not follow its schema.")
        if reason == "refusal":
            self.refuse((message.get("stop_details") or {}).get("explanation") or "")
        elif reason in ("max_tokens", "model_context_window_exceeded"):
            self.finish = "length"
        elif reason == "pause_turn":
            self.pause(self._container)
