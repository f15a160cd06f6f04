"""OpenAI's Responses API, used without state: nothing is stored, and every request holds the history."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from treadle.core.attachments import File
from treadle.core.errors import Failure
from treadle.core.messages import Call, Passage, Reply, Results
from treadle.core.request import Request, ToolSpec
from treadle.core.text import safe_name
from treadle.models import schemas
from treadle.models.framing import DONE
from treadle.models.jsontext import dump
from treadle.models.protocols import hosted
from treadle.models.protocols.decoding import BaseDecoder
from treadle.models.protocols.encoding import EMPTY, BaseEncoder, Json
from treadle.models.protocols.parts import Kind, Part

_DELTAS: dict[Any, Kind] = {
    "response.output_text.delta": "text",
    "response.function_call_arguments.delta": "call",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning.delta": "reasoning",
}
_ITEMS: dict[Any, Kind] = {"message": "text", "function_call": "call"}
_STAND_ALONE = (*_ITEMS, "reasoning")  # A hosted tool's item is not valid without its id.
_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done")


class Encoder(BaseEncoder):
    history_field = "input"
    id_pattern = r"[A-Za-z0-9_-]{1,64}"
    setting_paths: ClassVar[Mapping[str, str]] = {
        "max_tokens": "max_output_tokens",
        "reasoning_effort": "reasoning.effort",
    }

    def path(self) -> str:
        return "/responses"

    def fields(self, request: Request) -> Json:
        fields: Json = {"model": self.model, "stream": True, "store": False}
        if self.dialect.encrypted_reasoning:
            fields["include"] = ["reasoning.encrypted_content"]
        if request.instructions:
            fields["instructions"] = request.instructions
        if request.tools and not request.may_call and self.dialect.tool_choice:
            fields["tool_choice"] = "none"
        if schema := self.output_schema(request):
            fields["text"] = {"format": {"type": "json_schema", **self.openai_format(schema)}}
        return fields

    def tool(self, tool: ToolSpec) -> Json:
        parameters = self.parameters(tool)
        strict = self.dialect.strict and schemas.fits_openai(parameters)
        return {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": {"required": []} | parameters if strict else parameters,
            "strict": strict,
        }

    def said(self, parts: Sequence[str | File]) -> list[Json]:
        return [{"role": "user", "content": _content(parts)}]

    def reply(self, reply: Reply, own: bool) -> list[Json]:
        items = [self._item(part, part.native or {} if own else {}) for part in reply.parts]
        kept = [item for item in items if item]
        while kept and kept[-1].get("type") == "reasoning":
            kept.pop()
        # Ids tie each reasoning item to the item after it, so a reply that has lost any goes without them.
        if len(kept) < len(items) or not all("id" in item for item in kept):
            kept = [_without_id(item) for item in kept if item.get("type") in _STAND_ALONE]
        return kept or [{"role": "assistant", "content": EMPTY}]

    def results(self, results: Results) -> list[Json]:
        return [
            {
                "type": "function_call_output",
                "call_id": self.call_id(call.id),
                "output": _content([call.content or EMPTY, *call.attachments]),
            }
            for call in results.calls
        ]

    def _item(self, part: Passage | Call, native: Json) -> Json | None:
        if isinstance(part, Call):
            name, arguments = safe_name(part.name), dump(part.arguments).decode()
            id = self.call_id(part.id)
            return {"type": "function_call", "call_id": id, "name": name, "arguments": arguments, **native}
        if part.reasoning:
            # With nothing stored, reasoning that has only an id cannot be found again.
            hollow = native.get("type") == "reasoning" and not (
                native.get("encrypted_content") or native.get("content")
            )
            return None if hollow else native
        if not part.text.strip():
            return None
        content = [{"type": "output_text", "text": part.text, "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content, **native}


def _without_id(item: Json) -> Json:
    item = {key: value for key, value in item.items() if key not in ("id", "status")}
    return item | {"content": item["content"][0]["text"]} if item["type"] == "message" else item


def _content(parts: Sequence[str | File]) -> str | list[Json]:
    if len(parts) == 1 and isinstance(parts[0], str):
        return parts[0]
    return [_input(part) for part in parts]


def _input(part: str | File) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.kind == "image":
        return {"type": "input_image", "image_url": part.url, "detail": "auto"}
    # OpenAI goes by the suffix.
    name = part.name if part.name.lower().endswith(".pdf") else f"{part.name}.pdf"
    return {"type": "input_file", "filename": name, "file_data": part.url}


class Decoder(BaseDecoder):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._by_place: dict[tuple[Any, Kind], Part] = {}
        self._streamed: set[Part] = set()
        self._finished: set[Part] = set()

    def take(self, document: Json) -> None:
        event = document.get("type")
        if kind := _DELTAS.get(event):
            if delta := document["delta"]:
                part = self._part(document, kind)
                self._streamed.add(part)
                self.write(part, delta)
        elif event == "response.output_item.added":
            item = document["item"]
            place = (document.get("output_index"), _ITEMS.get(item.get("type"), "reasoning"))
            self._by_place[place] = self._begin(item)
        elif event == "response.output_item.done":
            item = document["item"]
            part = self._part(document, _ITEMS.get(item.get("type"), "reasoning"))
            self._end(self._begin(item) if part in self._finished else part, item)
        elif event == "response.function_call_arguments.done":
            self._settle_arguments(self._part(document, "call"), document.get("arguments"))
        elif event == "response.reasoning_summary_part.added" and document.get("summary_index"):
            self.write(self._part(document, "reasoning"), "\n\n")
        elif event in _ENDINGS:
            self._conclude({"status": event.removeprefix("response."), **document["response"]})
        elif event in ("error", "response.error") or document.get("error"):
            raise self.fail(document)
        elif event is None and "output" in document:
            self._conclude(document)
        elif document is DONE:
            self.whole = self.ended = bool(self.parts) and self._finished.issuperset(self.parts)

    def _part(self, event: Json, kind: Kind) -> Part:
        place = (event.get("output_index"), kind)
        if (part := self._by_place.get(place)) is None:
            # Some servers number only some of an item's events.
            going = self.parts and self.parts[-1] not in self._finished and self.parts[-1].kind == kind
            numbered = place[0] is not None and (None, kind) not in self._by_place
            if going and not numbered:
                return self.parts[-1]
            part = self._by_place[place] = self.open(kind)
        return part

    def _begin(self, item: Json) -> Part:
        kind = _ITEMS.get(item.get("type"), "reasoning")
        return self.open_call(item.get("call_id"), item.get("name")) if kind == "call" else self.open(kind)

    def _end(self, part: Part, item: Json) -> None:
        self._finished.add(part)
        if item.get("type") == "reasoning":
            self.keep(part, {k: v for k, v in item.items() if v is not None and k != "status"})
        elif part.kind == "reasoning":  # A hosted tool's item goes back as it came.
            self.keep(part, item)
            self._add_hosted(part, item)
            return
        else:
            self.keep(part, {key: item[key] for key in ("id", "phase") if item.get(key)})
        if part.kind == "call":
            part.id, part.name = str(item.get("call_id") or part.id), str(item.get("name") or part.name)
            self._settle_arguments(part, item.get("arguments"))
            part.cut_off = item.get("status") == "incomplete"
            if item.get("status") == "completed":
                self.announce(part)
            return
        pieces = [*(item.get("summary") or ()), *(item.get("content") or ())]
        for piece in pieces:
            if piece.get("type") == "refusal":
                self.refuse(piece.get("refusal") or "")
        if part not in self._streamed:
            texts = [piece["text"] for piece in pieces if piece.get("text")]
            self.write(part, ("" if part.kind == "text" else "\n\n").join(texts))
        for piece in pieces:
            self.cite(part, hosted.annotated(piece.get("annotations"), piece.get("text") or ""))

    def _add_hosted(self, part: Part, item: Json) -> None:
        """An item with a `call_id` has its outcome in another. Any other call holds its own."""
        kind, call = str(item.get("type")), None
        if kind == "mcp_approval_request":
            fix = (
                'set "require_approval": "never" on that tool, or give the server to the agent, which can ask'
            )
            raise Failure("setup", f"The provider wants approval for an MCP call: {fix}.")
        if kind.endswith("_output"):
            call = self.running(item.get("call_id"))
        elif kind.endswith("_call") or item.get("call_id"):
            name, arguments = item.get("name") or kind.removesuffix("_call"), hosted.item_arguments(item)
            call = self.start_hosted(part, item.get("call_id") or item.get("id"), name, arguments)
            if item.get("call_id"):
                return
        outcome, files = hosted.item_outcome(item)
        self.finish_hosted(
            part, call, outcome, bool(item.get("error")) or item.get("status") == "failed", files
        )

    def _settle_arguments(self, part: Part, arguments: Any) -> None:
        if arguments and arguments != part.text:
            part.pieces = []
            self.give(part, arguments)

    def _conclude(self, response: Json) -> None:
        status = response.get("status")
        if response.get("error") or status in ("failed", "cancelled"):
            raise self.fail({"error": response.get("error") or f"The response was {status}."})
        # A plain reply has its items only here, and so have some streams.
        known = {kind: [part for part in self.parts if part.kind == kind] for kind in _DELTAS.values()}
        for item in response.get("output") or ():
            waiting = known[_ITEMS.get(item.get("type"), "reasoning")]
            part = waiting.pop(0) if waiting else self._begin(item)
            if part not in self._finished:
                self._end(part, item)
        self.whole = self.ended = status not in ("queued", "in_progress")
        if status == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            self.finish = "refusal" if reason == "content_filter" else "length"
