"""Google's generateContent API."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import quote

from treadle.core.attachments import File
from treadle.core.errors import Failure
from treadle.core.messages import Call, Reply, Results
from treadle.core.request import Request, ToolSpec
from treadle.core.text import safe_name
from treadle.models import schemas
from treadle.models.dialect import UNSIGNED
from treadle.models.jsontext import dump
from treadle.models.protocols import hosted
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.encoding import EMPTY, BaseEncoder, Json, resume_fields
from treadle.models.protocols.parts import Kind, Part

_SLIPS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MALFORMED_RESPONSE")
_METADATA = ("groundingMetadata", "citationMetadata", "urlContextMetadata")
_REFUSALS = r"SAFETY|RECITATION|LANGUAGE|BLOCKLIST|PROHIBITED|SPII|ARMOR"


class Encoder(BaseEncoder):
    history_field = "contents"
    setting_paths: ClassVar[Mapping[str, str]] = {
        "max_tokens": "generationConfig.maxOutputTokens",
        "temperature": "generationConfig.temperature",
        "top_p": "generationConfig.topP",
        "top_k": "generationConfig.topK",
        "seed": "generationConfig.seed",
        "stop": "generationConfig.stopSequences",
        "reasoning_effort": "generationConfig.thinkingConfig.thinkingLevel",
    }

    def path(self) -> str:
        method = "streamGenerateContent?alt=sse" if self.dialect.stream else "generateContent"
        return f"/models/{quote(self.model.removeprefix('models/'), safe='@')}:{method}"

    def fields(self, request: Request) -> Json:
        fields: Json = {}
        if request.instructions.strip():
            fields["systemInstruction"] = {"parts": [{"text": request.instructions}]}
        if request.tools and not request.may_call and self.dialect.tool_choice:
            fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        if schema := self.output_schema(request):
            schema = schemas.inlined(schema)  # No other keyword may stand beside a reference.
            fields["generationConfig"] = {
                "responseMimeType": "application/json",
                "responseJsonSchema": schema,
            }
        return fields

    def tool(self, tool: ToolSpec) -> Json:
        schema = schemas.inlined(self.parameters(tool))
        return {"name": tool.name, "description": tool.description, "parametersJsonSchema": schema}

    def tool_list(self, tools: bytes) -> bytes:
        return b'{"functionDeclarations":[%b]}' % tools

    def said(self, parts: Sequence[str | File]) -> list[Json]:
        encoded: list[Json] = []
        for part in parts:
            if isinstance(part, str):
                encoded.append({"text": part})
                continue
            if part.kind != "image":  # There is no field for its name.
                encoded.append({"text": f"Contents of {part.name}:"})
            encoded.append({"inlineData": {"mimeType": part.media_type, "data": part.base64}})
        return [{"role": "user", "parts": encoded}]

    def reply(self, reply: Reply, own: bool) -> list[Json]:
        parts: list[Json] = []
        unsigned = {"thoughtSignature": UNSIGNED}  # Only a reply's first call must have a signature.
        for part in reply.parts:
            native = part.native if own and part.native else {}
            if isinstance(part, Call):
                call = {"id": part.id, "name": safe_name(part.name), "args": part.arguments}
                parts.append({"functionCall": call, **unsigned, **native})
                unsigned = {}
            elif native.keys() - {"thoughtSignature"}:
                parts.append(native)
            elif native or (part.text and not part.reasoning):
                parts.append({"text": part.text, **({"thought": True} if part.reasoning else {}), **native})
        if not reply.calls and not reply.text.strip():
            parts.append({"text": EMPTY})
        return [{"role": "model", "parts": parts}]

    def resumed(self, reply: Reply) -> list[Json] | None:
        return [] if resume_fields(reply) else None  # The token stands for the reply so far.

    def results(self, results: Results) -> list[Json]:
        parts = []
        for call in results.calls:
            response = {"output" if call.error is None else "error": call.content or ""}
            answer = {"id": call.id, "name": safe_name(call.name), "response": response}
            parts.append({"functionResponse": answer})
        return [{"role": "user", "parts": parts}, *self.images_after(results)]


class Decoder(BaseDecoder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._answers = 0
        self._token = ""
        self._grounds: dict[str, list[Any]] = {}  # lists of the metadata, which come a few items at a time

    def take(self, document: Json) -> None:
        if document.get("error"):
            raise self.fail(document)
        if candidates := document.get("candidates"):
            self._answers += 1
            candidate = candidates[0]
            if candidate.get("index"):
                return
            for piece in (candidate.get("content") or {}).get("parts") or ():
                self._add(piece)
            self._token = candidate.get("continuationToken") or self._token
            for field in _METADATA:
                if metadata := candidate.get(field):
                    self._add_grounds(metadata)
            if reason := candidate.get("finishReason"):
                self._stop(reason, candidate.get("finishMessage") or "")
        elif reason := (feedback := document.get("promptFeedback") or {}).get("blockReason"):
            self.refuse(feedback.get("blockReasonMessage") or f"The prompt was blocked ({reason}).")
            self.whole = True

    def take_end(self, streamed: bool) -> None:
        self.whole |= self._answers == 1 and not streamed
        if self._grounds:
            self._cite_grounds()

    def _add_grounds(self, metadata: Json) -> None:
        self.spend(len(dump(metadata)))
        for name, items in metadata.items():
            if isinstance(items, list) and items:
                known = self._grounds.setdefault(name, [])
                known += items[len(known) :] if items[: len(known)] == known else items

    def _cite_grounds(self) -> None:
        grounds, count = self._grounds, len(self.parts)
        chunks = [hosted.first_object(chunk) for chunk in grounds.get("groundingChunks", ())]
        # Unless it is asked to, Gemini tells of these tools only afterwards.
        if not any(part.native and "toolCall" in part.native for part in self.parts):
            if queries := grounds.get("webSearchQueries"):
                self._add_past(
                    "google_search", {"queries": queries}, [hosted.page(chunk) for chunk in chunks]
                )
            if pages := grounds.get("urlMetadata"):
                self._add_past("url_context", {}, pages)
        recited = [*grounds.get("citationSources", ()), *grounds.get("citations", ())]
        cited = [
            *hosted.supported(grounds.get("groundingSupports", ()), chunks),
            *((each, "") for each in recited),
        ]
        self.cite(self.open("reasoning"), cited)
        self.parts[:] = self.parts[count:] + self.parts[:count]  # They came before the text.

    def _add_past(self, name: str, arguments: Json, outcome: Any) -> None:
        part = self.open("reasoning")
        self.finish_hosted(part, self.start_hosted(part, None, name, arguments), outcome)

    def _add_hosted(self, part: Part, piece: Json) -> None:
        if code := piece.get("executableCode"):
            self.start_hosted(part, code.get("id"), "code_execution", {"code": code.get("code")})
        elif end := piece.get("codeExecutionResult"):
            failed = end.get("outcome", "OUTCOME_OK") != "OUTCOME_OK"
            self.finish_hosted(part, self.running(end.get("id")), end.get("output"), failed)
        elif (blob := piece.get("inlineData")) and not piece.get("thought"):
            if files := hosted.made(blob.get("data"), blob.get("mimeType")):
                self.finish_hosted(
                    part, self.start_hosted(part, None, "file", {}), files[0].name, files=files
                )
        elif call := piece.get("toolCall"):
            name = call.get("toolName") or str(call.get("toolType") or "").lower()
            self.start_hosted(part, call.get("id"), name, call.get("args"))
        elif end := piece.get("toolResponse"):
            self.finish_hosted(part, self.running(end.get("id")), end.get("response"))

    def _add(self, piece: Json) -> None:
        signature = piece.get("thoughtSignature")
        native = {"thoughtSignature": signature} if signature else None
        kind: Kind = "reasoning" if piece.get("thought") else "text"
        if call := piece.get("functionCall"):
            self.whole_call(call.get("id"), call.get("name"), call.get("args"), native)
        elif "text" not in piece and piece.keys() - {"thought", "thoughtSignature"}:
            # A hosted tool's step, or a picture, goes back as it came.
            self._add_hosted(self.open("reasoning", piece), piece)
        elif native:
            self.write(self.open(kind, native), piece.get("text") or "")
        elif text := piece.get("text"):
            part = self.current(kind)
            self.write(self.open(kind) if part.native else part, text)  # A signed part is never extended.

    def _stop(self, reason: str, message: str) -> None:
        if reason in _SLIPS:
            raise Failure("slip", message or f"The server could not read the model's tool call ({reason}).")
        if reason == "MAX_TOKENS":
            self.finish = "length"
        elif reason == "CONTINUATION":
            self.pause({"continuationToken": self._token} if self._token else {})
        elif re.search(_REFUSALS, reason):
            self.refuse(message or f"The reply was blocked ({reason}).")
        elif reason == "FINISH_REASON_UNSPECIFIED":
            return
        elif reason != "STOP":
            raise self.fail({"error": f"The reply was stopped by the server ({reason}). {message}"})
        self.whole = True
