"""OpenAI's Chat Completions, as its many imitators speak it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from treadle.core.errors import Failure
from treadle.core.image import Image
from treadle.core.messages import Call, Passage, Reply, Results
from treadle.core.request import Request, ToolSpec
from treadle.models.framing import DONE
from treadle.models.jsontext import dump, load
from treadle.models.protocols.decoding import BaseDecoder, Part, count
from treadle.models.protocols.encoding import EMPTY, BaseEncoder, Json, call_name
from treadle.models.vendors import UNSIGNED

_OPAQUE = ("extra_content", "provider_specific_fields", "thought_signature", "reasoning_opaque")
_CALL_FIELDS = frozenset(("index", "id", "type", "function"))


class Encoder(BaseEncoder):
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

    def system(self, instructions: str) -> list[Json]:
        return [{"role": "system", "content": instructions}]

    def tool(self, tool: ToolSpec) -> Json:
        function = {"name": tool.name, "description": tool.description, "parameters": self.parameters(tool)}
        return {"type": "function", "function": function}

    def said(self, parts: Sequence[str | Image]) -> list[Json]:
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) == len(parts):
            return [{"role": "user", "content": "\n\n".join(texts)}]
        content = [
            {"type": "text", "text": part}
            if isinstance(part, str)
            else {"type": "image_url", "image_url": {"url": part.url}}
            for part in parts
        ]
        return [{"role": "user", "content": content}]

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
                message |= native
                if field == "content":
                    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": part.text}]}
                    message["content"] = [thinking, *([{"type": "text", "text": text}] if text else ())]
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
        function = {"name": call_name(call.name), "arguments": dump(call.arguments).decode()}
        native = call.native if own and call.native else {}
        return {"id": self.call_id(call.id), "type": "function", "function": function, **native}


class Decoder(BaseDecoder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._by_index: dict[Any, Part] = {}
        self._named_again: Part | None = None
        self._thoughts: Part | None = None
        self._details: list[tuple[Json, dict[str, list[str]]]] = []
        self._parsing_allowance = 2**16

    def take(self, document: Json) -> None:
        if document.get("error") or document.get("object") == "error":
            raise self.fail(document)
        choices = document.get("choices")
        if usage := document.get("usage") or ("x_groq" in document and document["x_groq"].get("usage")):
            self._count(usage)
            # A closing chunk of usage alone shows that the reply is whole, even with no finish reason.
            self.whole |= not choices and bool(self.parts) and self.output_tokens > 0
        if not choices:
            if document is DONE:
                self.whole = self.ended = True
            return
        choice = choices[0]
        if choice.get("index"):
            return
        delta = choice.get("delta")
        if not delta and (message := choice.get("message")):
            self._add(message, streamed=False)
            self.whole = True
        elif delta:
            text = delta.get("content")
            if len(delta) == 1 and type(text) is str and text:
                self.write(self.current("text"), text)
            else:
                self._add(delta, streamed=True)
        if reason := choice.get("finish_reason"):
            self._stop(reason, choice)

    def take_end(self, streamed: bool) -> None:
        if self._details:
            details = [fixed | {k: "".join(v) for k, v in texts.items()} for fixed, texts in self._details]
            part = self._thinking()
            part.native = {**(part.native or {}), "reasoning_details": details}

    def _add(self, delta: Json, streamed: bool) -> None:
        for field in ("reasoning_content", "reasoning"):
            if (thought := delta.get(field)) and isinstance(thought, str):
                self._think(thought, field)
                break
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail, streamed)
        for field in _OPAQUE:
            if delta.get(field):
                self.keep(self._thinking(), {field: delta[field]})
        content = delta.get("content")
        for piece in content if isinstance(content, list) else (content,):
            if isinstance(piece, dict):  # Mistral
                thought = piece.get("thinking") or ""
                if (
                    thought := thought
                    if isinstance(thought, str)
                    else "".join(t.get("text", "") for t in thought)
                ):
                    self._think(thought, "content")
                piece = piece.get("text")
            if piece:
                self.write(self.current("text"), piece)
        if refusal := delta.get("refusal"):
            self.refuse(refusal)
        for fragment in delta.get("tool_calls") or ():
            self._add_call(fragment, streamed)
        if legacy := delta.get("function_call"):
            self._add_call({"function": legacy}, streamed)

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

    def _add_call(self, fragment: Json, streamed: bool) -> None:
        function = fragment.get("function") or {}
        id, name, arguments = fragment.get("id"), function.get("name"), function.get("arguments")
        index = fragment.get("index")
        part = self._by_index.get(index) if streamed else None
        if id or name or part is None or part is self._named_again:
            id, name = str(id or ""), str(name or "")
            if not (id or name or arguments):
                return
            part = (self._continued(part, index, id, name, arguments) if streamed else None) or self._begin()
            self._by_index[index] = part
            self.spend(len(id) + len(name) if not part.name else 0)
            part.id, part.name = part.id or id, part.name or name
        if not _CALL_FIELDS.issuperset(fragment):
            self.keep(part, {field: fragment[field] for field in _OPAQUE if fragment.get(field)})
        if type(arguments) is str:
            self.write(part, arguments)
            if self.eager:
                self._parsing_allowance += 2 * len(arguments)
                if "}" in arguments and arguments.rstrip()[-1] == "}" and self._has_all_arguments(part):
                    self.announce(part)
        elif arguments is not None:
            self.give(part, arguments)
            if arguments:
                self.announce(part)

    def _continued(self, part: Part | None, index: Any, id: str, name: str, arguments: Any) -> Part | None:
        """The call that a fragment belongs to, or None if it starts one. No field alone can be trusted."""
        if id and (part is None or part.id != id) and (index is None or not name):
            part = next((call for call in reversed(self.calls) if call.id == id), part)
        if part is None:
            return self.calls[-1] if self.calls and not (name or id) else None
        if name and id and part.id and id != part.id:
            return None
        if name and part.name and name != part.name:
            if not any(tool.name.startswith(part.name + name) for tool in self.tools) or part.text:
                return None
            part.name += name
            return part
        # The same name again: either it comes with every fragment, or this is a second call.
        starts = arguments.lstrip().startswith("{") if isinstance(arguments, str) else bool(arguments)
        again = self._named_again
        self._named_again = part if name and part.name and not arguments else None
        if starts and (name or again is part) and self._has_all_arguments(part):
            resent = id and id == part.id and part.text in ("{}", arguments)
            return part if resent else None
        return part

    def _begin(self) -> Part:
        if self.eager and self.calls and not self.calls[-1].ready and self._has_all_arguments(self.calls[-1]):
            self.announce(self.calls[-1])
        return self.open("call")

    def _has_all_arguments(self, part: Part) -> bool:
        if part.value:
            return True
        # Source code in an argument ends many fragments with a brace. Parsing at each would be quadratic.
        if self._parsing_allowance < 0:
            return False
        try:
            return isinstance(load(part.text), dict)
        except ValueError:
            self._parsing_allowance -= len(part.text)
            return False

    def _stop(self, reason: str, choice: Json) -> None:
        reason = reason.lower()
        if "malformed_function_call" in (reason, str(choice.get("native_finish_reason")).lower()):
            raise Failure("slip", "The server could not read the model's tool call.")
        if reason in ("error", "network_error", "insufficient_system_resource", "abort"):
            raise self.fail(
                {"error": choice.get("error") or f"The reply was stopped by the server ({reason})."}
            )
        self.whole = True
        if reason in ("length", "max_tokens", "model_length"):
            self.finish = "length"
        elif reason in ("content_filter", "refusal", "sensitive"):
            self.finish = "refusal"

    def _count(self, usage: Json) -> None:
        self.input_tokens = count(usage, "prompt_tokens") or self.input_tokens
        self.output_tokens = count(usage, "completion_tokens") or self.output_tokens
        cached = count(usage, "prompt_tokens_details", "cached_tokens")
        self.cached_tokens = cached or count(usage, "prompt_cache_hit_tokens") or self.cached_tokens
        self.cache_write_tokens = count(usage, "prompt_tokens_details", "cache_write_tokens")
        self.bill(usage)
