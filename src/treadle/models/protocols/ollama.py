"""Ollama's own API, which unlike its OpenAI imitation can set the window and refuse to truncate."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from treadle.core.attachments import File
from treadle.core.messages import Passage, Reply, Results
from treadle.core.request import Request
from treadle.core.text import safe_name
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.encoding import EMPTY, ChatStyleEncoder, Json

_OPTIONS = ("temperature", "top_p", "top_k", "min_p", "seed", "stop", "num_ctx", "num_predict")
_PENALTIES = ("repeat_penalty", "presence_penalty", "frequency_penalty")
_EFFORTS = {"none": False, "minimal": "low", "xhigh": "high"}  # Ollama's nearest, for names that it lacks


class Encoder(ChatStyleEncoder):
    setting_paths: ClassVar[Mapping[str, str]] = {
        **{name: f"options.{name}" for name in _OPTIONS + _PENALTIES},
        "max_tokens": "options.num_predict",
        "reasoning_effort": "think",
    }

    def path(self) -> str:
        return "/api/chat"

    def fields(self, request: Request) -> Json:
        # Left to itself, Ollama drops the oldest messages of a long prompt and says nothing.
        fields: Json = {"model": self.model, "stream": True, "truncate": False, "shift": False}
        if schema := self.output_schema(request):
            fields["format"] = schema
        return fields

    def _set(self, fields: Json, name: str, value: Any) -> None:
        if name == "reasoning_effort" and isinstance(value, str):
            value = _EFFORTS.get(value, value)
        super()._set(fields, name, value)

    def said(self, parts: Sequence[str | File]) -> list[Json]:
        message: Json = {"role": "user", "content": "\n\n".join(p for p in parts if isinstance(p, str))}
        if images := [part.base64 for part in parts if isinstance(part, File)]:
            message["images"] = images
        return [message]

    def reply(self, reply: Reply, own: bool) -> list[Json]:
        text, calls = reply.text, reply.calls
        message: Json = {"role": "assistant", "content": text if text.strip() or calls else EMPTY}
        thoughts = "".join(part.text for part in reply.parts if isinstance(part, Passage) and part.reasoning)
        if own and thoughts:
            message["thinking"] = thoughts
        if calls:
            message["tool_calls"] = [
                {"id": call.id, "function": {"name": safe_name(call.name), "arguments": call.arguments}}
                for call in calls
            ]
        return [message]

    def results(self, results: Results) -> list[Json]:
        answers = [
            {
                "role": "tool",
                "tool_call_id": call.id,
                "tool_name": safe_name(call.name),
                "content": call.content or EMPTY,
            }
            for call in results.calls
        ]
        return answers + self.images_after(results)


class Decoder(BaseDecoder):
    def take(self, document: Json) -> None:
        if document.get("error"):
            raise self.fail(document)
        message = document.get("message") or {}
        if thought := message.get("thinking"):
            self.write(self.current("reasoning"), thought)
        if text := message.get("content"):
            self.write(self.current("text"), text)
        for call in message.get("tool_calls") or ():
            self.whole_call(call.get("id"), call["function"].get("name"), call["function"].get("arguments"))
        if document.get("done"):
            self.whole = self.ended = True
            if document.get("done_reason") == "length":
                self.finish = "length"
