"""OpenAI's Chat Completions, as its many imitators speak it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from treadle.core.attachments import File
from treadle.core.errors import Failure
from treadle.core.history import openai_part
from treadle.core.messages import Call, Native, Passage, Reply, Results
from treadle.core.request import Request
from treadle.core.text import safe_name
from treadle.models.dialect import UNSIGNED
from treadle.models.framing import DONE
from treadle.models.jsontext import dump
from treadle.models.protocols import hosted
from treadle.models.protocols.chat_calls import OPAQUE_FIELDS, CallFragments
from treadle.models.protocols.decoding import BaseDecoder, count
from treadle.models.protocols.encoding import EMPTY, ChatStyleEncoder, Json
from treadle.models.protocols.parts import Part

_USUAL_FIELDS = frozenset(("role", "content", "tool_calls"))
_BROKEN_OFF = r"error|abort|cancel|time.?out|insufficient"  # finish reasons


class Encoder(ChatStyleEncoder):
    def path(self) -> str:
        return "/chat/completions"

    def fields(self, request: Request) -> Json:
        fields: Json = {"model": self.model, "stream": True}
        if self.dialect.stream_options:
            fields["stream_options"] = {"include_usage": True}
        if self.dialect.cache_marks and "claude" in self.model:
            fields["cache_control"] = {"type": "ephemeral"}
        if request.tools and not request.may_call and self.dialect.tool_choice:
            fields["tool_choice"] = "none"
        if schema := self.output_schema(request):
            fields["response_format"] = {"type": "json_schema", "json_schema": self.openai_format(schema)}
        return fields

    def said(self, parts: Sequence[str | File]) -> list[Json]:
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) == len(parts):
            return [{"role": "user", "content": "\n\n".join(texts)}]
        return [{"role": "user", "content": [openai_part(part) for part in parts]}]

    def reply(self, reply: Reply, own: bool) -> list[Json]:
        text, calls = reply.text, [self._call(call, own) for call in reply.calls]
        message: Json = {"role": "assistant", "content": text if text.strip() or calls else EMPTY}
        if calls:
            message["tool_calls"] = calls
            if self.dialect.signed_calls:
                calls[0].setdefault("extra_content", {"google": {"thought_signature": UNSIGNED}})
        if self.dialect.reasoning_content:
            message["reasoning_content"] = ""
        for part in reply.parts if own else ():
            if isinstance(part, Passage) and part.native:
                native = dict(part.native)
                field = native.pop("field", None)
                signed = {"signature": native.pop("signature")} if "signature" in native else {}
                message |= native
                if field == "content":
                    thinking = {
                        "type": "thinking",
                        "thinking": [{"type": "text", "text": part.text}],
                    } | signed
                    message["content"] = [thinking, *([{"type": "text", "text": text}] if text else ())]
                elif field == "<think>":  # Some models reason across their calls, and need it back.
                    message["content"] = f"<think>{part.text}</think>{text}" if calls else message["content"]
                elif field:
                    message[field] = part.text
        return [message]

    def results(self, results: Results) -> list[Json]:
        answers = [
            {"role": "tool", "tool_call_id": self.call_id(call.id), "content": call.content or EMPTY}
            for call in results.calls
        ]
        return answers + self.images_after(results)

    def _call(self, call: Call, own: bool) -> Json:
        function = {"name": safe_name(call.name), "arguments": dump(call.arguments).decode()}
        native = call.native if own and call.native else {}
        return {"id": self.call_id(call.id), "type": "function", "function": function, **native}


class Decoder(BaseDecoder):
    think_tags: ClassVar[Native] = {"field": "<think>"}

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._fragments = CallFragments(self)
        self._thoughts: Part | None = None
        self._details: list[tuple[Json, dict[str, list[str]]]] = []
        self._last: Json = {}
        self._has_message = False
        self._annotations: list[Any] = []
        self._listed: Json = {}  # the last chunk with a list of sources

    def take(self, document: Json) -> None:
        if document.get("error") or document.get("object") == "error":
            raise self.fail(document)
        if document is DONE:
            # Proxies add it to a stream that broke, too. It is believed if it follows a real chunk.
            self.whole |= "choices" in self._last or "usage" in self._last
            self.ended = True
            return
        self._last = document
        if type(document.get("search_results") or document.get("citations")) is list:
            self._listed = document
        if "x_groq" in document and (document["x_groq"] or {}).get("error"):
            raise self.fail(document["x_groq"])
        if not (choices := document.get("choices")):
            if document.get("message") or document.get("detail"):
                raise self.fail(document)
            return
        choice = choices[0]
        if choice.get("index"):
            return
        delta = choice.get("delta")
        # Perplexity sends both: an empty delta beside a plain reply, and the text so far beside each delta.
        if not self.parts and choice.get("message") and not (delta and delta.get("content")):
            self._add(choice["message"], streamed=False)
            self._has_message = True
        elif delta and len(delta) == 1 and type(text := delta.get("content")) is str and text:
            self.write(self.current("text"), text)  # nearly every chunk
        elif delta:
            self._add(delta, streamed=True)
        if reason := choice.get("finish_reason"):
            self._stop(reason, choice)

    def take_end(self, streamed: bool) -> None:
        self._fragments.settle()
        del self._fragments  # It refers back to us, and a cycle for each reply keeps the collector busy.
        # Where no finish reason came, a last chunk of usage alone or a whole document shows the end.
        closed = not self._last.get("choices") and count(self._last, "usage", "completion_tokens") > 0
        self.whole |= closed if streamed else self._has_message
        self._add_citations()
        if self._details:
            details = [fixed | {k: "".join(v) for k, v in texts.items()} for fixed, texts in self._details]
            part = self._thinking()
            part.native = {**(part.native or {}), "reasoning_details": details}

    def _add_citations(self) -> None:
        # Perplexity repeats its list in every chunk, and the text refers to it by number.
        listed = self._listed.get("search_results") or self._listed.get("citations")
        sources = [({"url": each} if isinstance(each, str) else each, "") for each in listed or ()]
        if self._annotations:
            text = "".join(part.text for part in self.parts if part.kind == "text")
            sources += hosted.annotated(self._annotations, text)
        if sources:
            self.cite(self.open("reasoning"), sources)

    def _add(self, delta: Json, streamed: bool) -> None:
        if not _USUAL_FIELDS.issuperset(delta):
            self._add_unusual(delta, streamed)
        if content := delta.get("content"):
            if type(content) is list:
                self._add_pieces(content)
            else:
                self.write(self.current("text"), content)
        if fragments := delta.get("tool_calls"):
            for fragment in fragments:
                self._fragments.add(fragment, streamed)

    def _add_unusual(self, delta: Json, streamed: bool) -> None:
        field = "reasoning_content" if delta.get("reasoning_content") else "reasoning"
        if (thought := delta.get(field)) and isinstance(thought, str):
            self._think(thought, field)
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail, streamed)
        for field in OPAQUE_FIELDS:
            if delta.get(field):
                self.keep(self._thinking(), {field: delta[field]})
        if annotations := delta.get("annotations"):
            self.spend(len(dump(annotations)))
            self._annotations += annotations
        for step in (
            delta.get("executed_tools") or ()
        ):  # Groq's come once without their output, and once with.
            if step.get("output") is not None:
                self.spend(len(dump(step)))
                part = self.open("reasoning")
                call = self.start_hosted(part, None, step.get("type"), step.get("arguments"))
                self.finish_hosted(part, call, step["output"])
        if refusal := delta.get("refusal"):
            self.refuse(refusal)
        if legacy := delta.get("function_call"):
            self._fragments.add({"function": legacy}, streamed)

    def _add_pieces(self, content: list[Json | str]) -> None:
        """Mistral's reasoning models send a list of thoughts and texts."""
        for piece in content:
            piece = {"text": piece} if isinstance(piece, str) else piece
            thoughts = piece.get("thinking") or ()
            for thought in [{"text": thoughts}] if isinstance(thoughts, str) else thoughts:
                self._think(thought.get("text", ""), "content")
            if signature := piece.get("signature"):
                self.keep(self._thinking(), {"field": "content", "signature": signature})
            if text := piece.get("text"):
                self.write(self.current("text"), text)

    def _thinking(self) -> Part:
        self._thoughts = self._thoughts or self.open("reasoning")
        return self._thoughts

    def _think(self, text: str, field: str) -> None:
        part = self._thinking()
        if not part.pieces:
            self.keep(part, {"field": field})
        self.write(part, text)

    def _add_detail(self, detail: Json, streamed: bool) -> None:
        """OpenRouter streams each block of reasoning in fragments, with the signature in the last."""
        self.spend(sum(len(value) for value in detail.values() if isinstance(value, str)) + 1)
        last = self._details[-1][0] if self._details and streamed else None
        if (
            last is None
            or "data" in detail
            or any(last.get(key) != detail.get(key) for key in ("type", "index"))
            or (last.get("signature") and detail.get("text"))
        ):
            self.spend(1000)
            self._details.append(({}, {}))
        fixed, texts = self._details[-1]
        for key, value in detail.items():
            if key in ("text", "summary") and isinstance(value, str):
                texts.setdefault(key, []).append(value)
            elif not fixed.get(key):
                fixed[key] = value

    def _stop(self, reason: str, choice: Json) -> None:
        reason = reason.lower()
        if "malformed_function_call" in (reason, str(choice.get("native_finish_reason")).lower()):
            raise Failure("slip", "The server could not read the model's tool call.")
        if re.search(_BROKEN_OFF, reason):
            raise self.fail(
                {"error": choice.get("error") or f"The reply was stopped by the server ({reason})."}
            )
        self.whole = True
        if reason in ("length", "max_tokens", "model_length"):
            self.finish = "length"
        elif reason in ("content_filter", "refusal", "sensitive"):
            self.finish = "refusal"
