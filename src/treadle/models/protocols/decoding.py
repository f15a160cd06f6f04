"""What every decoder shares: a reply that grows document by document, streamed or not."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Literal

from treadle.core.attachments import File
from treadle.core.errors import Failure
from treadle.core.events import Reasoning, Text, ToolFinished, ToolStarted
from treadle.core.messages import Call, Native, Passage, Reply
from treadle.core.request import Request
from treadle.core.text import encodable
from treadle.models.control_tokens import restore
from treadle.models.framing import too_large
from treadle.models.jsontext import dump
from treadle.models.protocols import hosted
from treadle.models.protocols.parts import Kind, Part
from treadle.models.refusals.causes import Refused
from treadle.models.textcalls.holdback import Holdback
from treadle.models.textcalls.thoughts import Thoughts, split_unopened, without_ending

MAX_CHARACTERS = 8 * 2**20
MAX_PARTS = 5000


class BaseDecoder(ABC):
    steady_kinds: ClassVar[tuple[Kind, ...]] = ("text", "call")  # Once begun, these come without long gaps.
    think_tags: ClassVar[Native] = None  # marks thoughts that came in <think> tags, if they go back so

    def __init__(self, request: Request) -> None:
        self.out: list[Text | Reasoning | Call | ToolStarted | ToolFinished] = []  # to pass on, and clear
        self.whole = False  # the server has said that the reply is complete
        self.ended = False  # and that nothing more will come
        self.finish: Literal["stop", "length", "refusal", "paused"] = "stop"
        self.refusal = ""
        self.parts: list[Part] = []
        self.calls: list[Part] = []
        self.tools = request.tools
        self._messages = request.messages
        self.eager = request.on_call is not None
        self._announced = 0
        self.room = MAX_CHARACTERS
        self.defused = False  # the prompt was, so the reply may copy the breaks
        self._half_pair = ""
        self._written_thoughts, self._thoughts_in_text = Thoughts(), Part("reasoning")
        typed = request.output is not None
        self._holdback = Holdback(request.tools, request.messages, typed) if request.tools else None

    @abstractmethod
    def take(self, document: dict[str, Any]) -> None:
        """Add one streamed event, or a whole plain reply."""

    def take_end(self, streamed: bool) -> None:  # noqa: B027
        """The response is over."""

    def open(self, kind: Kind, native: Native = None) -> Part:
        if len(self.parts) >= MAX_PARTS:
            raise too_large(f"had over {MAX_PARTS:,} calls and passages")
        part = Part(kind)
        self.parts.append(part)
        if kind == "call":
            self.calls.append(part)
        if native:
            self.keep(part, native)
        return part

    def keep(self, part: Part, native: dict[str, Any]) -> None:
        self.spend(len(dump(native)))
        part.native = {**(part.native or {}), **native}

    def current(self, kind: Kind) -> Part:
        parts = self.parts
        return parts[-1] if parts and parts[-1].kind == kind else self.open(kind)

    def write(self, part: Part, text: str) -> None:
        self.room -= len(text)
        if self.room < 0:
            self.spend(0)
        if part.kind == "call":
            part.pieces.append(text)
            return
        if not text.isascii():
            text = self._whole_characters(text)
        if self._written_thoughts.active and part.kind == "text":
            text = self._without_thoughts(part, text)
        if self._holdback and part.kind == "text":
            text = self._holdback.feed(text)
        if self.defused and not text.isascii():  # Only now, so that copied markup is no call.
            text = restore(text, part.pieces[-1] if part.pieces else "")
        if text:
            part.pieces.append(text)
            self.out.append(Text(text) if part.kind == "text" else Reasoning(text))

    def give(self, part: Part, arguments: Any) -> None:
        """Add arguments, be they text or already parsed."""
        if isinstance(arguments, str):
            self.write(part, arguments)
        elif arguments is not None:
            self.spend(len(dump(arguments)))
            part.value = arguments

    def open_call(self, id: Any, name: Any, native: Native = None) -> Part:
        part = self.open("call", native)
        part.id, part.name = str(id or ""), str(name or "")
        self.spend(len(part.id) + len(part.name))
        return part

    def whole_call(self, id: Any, name: Any, arguments: Any, native: Native = None) -> None:
        part = self.open_call(id, name, native)
        self.give(part, arguments)
        self.announce(part)

    def start_hosted(self, part: Part, id: Any, name: Any, arguments: Any) -> Call:
        part.hosted = call = hosted.begun(id, name, arguments)
        self.spend(len(call.id) + len(call.name))
        self.out.append(ToolStarted(call))
        return call

    def running(self, id: Any) -> Call | None:
        """The provider's call with this id, or else its latest. It may have begun in the reply before."""
        before = next((each.parts for each in reversed(self._messages) if isinstance(each, Reply)), ())
        parts = (part for part in reversed([*before, *self.parts]) if not isinstance(part, Call))
        call = next((part.hosted for part in parts if part.hosted and (not id or part.hosted.id == id)), None)
        return call if call and call.content is None else None

    def finish_hosted(
        self, part: Part, call: Call | None, outcome: Any, failed: bool = False, files: tuple[File, ...] = ()
    ) -> None:
        if call:
            text = hosted.readable(outcome)
            error = (text or "It failed.") if failed else None
            part.hosted = replace(call, content=text, error=error, attachments=files)
            self.out.append(ToolFinished(part.hosted))

    def cite(self, part: Part, sources: Iterable[tuple[Any, str]]) -> None:
        """Each source comes with the words of the reply that it is given for, if that is known."""
        for source, claim in sources:
            if citation := hosted.citation(source, claim):
                self.spend(1000 + len(citation.claim))
                part.citations += (citation,)

    def pause(self, fields: dict[str, Any]) -> None:
        """The reply is to go on in another request, with these fields."""
        self.finish = "paused"
        if fields:
            self.open("reasoning").resume = fields

    def refuse(self, text: str) -> None:
        self.spend(len(text))
        self.finish = "refusal"
        self.refusal += text

    def spend(self, characters: int) -> None:
        self.room -= characters
        if self.room < 0:
            raise too_large(f"was over {MAX_CHARACTERS // 2**20} million characters long")

    def announce(self, part: Part) -> None:
        """This call looks complete. Calls are announced in order, so it may have to wait its turn."""
        part.ready = True
        while self.eager and self._announced < len(self.calls) and self.calls[self._announced].ready:
            self.out.append(self.calls[self._announced].call())
            self._announced += 1

    def fail(self, document: dict[str, Any]) -> Failure:
        return Refused(200, {}, document, mid_reply=bool(self.parts))

    def close(self) -> tuple[Passage | Call, ...]:
        """The finished parts. Text that was held back in vain goes to `out`."""
        for part in self.calls:
            # The reply may have stopped just before any call's arguments, if they came interleaved.
            part.cut_off |= self.finish != "stop" and not part.ready
        calls = {part: part.call() for part in self.calls}
        self._name_pictures()
        texts = [part for part in self.parts if part.kind == "text"]
        if texts and self._written_thoughts.active:
            self.write(texts[-1], self._without_thoughts(texts[-1], "", last=True))
        written = self._release(self._holdback, list(calls.values())) if self._holdback else []
        if texts:
            self._trim(texts[0], texts[-1])
        parts = [
            calls.get(part) or part.passage()
            for part in self.parts
            if part.kind == "call" or part.text or part.native or part.hosted or part.citations or part.resume
        ]
        return (*parts, *written)

    def _name_pictures(self) -> None:
        """A picture alone is an answer, but a history cannot hold a reply that has no text."""
        made = [file.name for part in self.parts if part.hosted for file in part.hosted.attachments]
        if (
            made
            and self.finish == "stop"
            and not any(
                part.kind == "call" or (part.kind == "text" and part.text.strip()) for part in self.parts
            )
        ):
            self.write(self.current("text"), f"({', '.join(made)})")

    def _without_thoughts(self, part: Part, text: str, last: bool = False) -> str:
        thought, text = self._written_thoughts.feed(text, last)
        if thought:
            self._thoughts_before(part).pieces.append(thought)
            self.out.append(Reasoning(thought))
        return text

    def _thoughts_before(self, part: Part) -> Part:
        at = self.parts.index(part)
        if not at or self.parts[at - 1] is not self._thoughts_in_text:
            self._thoughts_in_text = Part("reasoning")
            self._thoughts_in_text.native = (
                self.think_tags if self._written_thoughts.opener == "<think>" else None
            )
            self.parts.insert(at, self._thoughts_in_text)
        return self._thoughts_in_text

    def _trim(self, first: Part, last: Part) -> None:
        """Take out of the answer what only its end shows to be no part of it."""
        if not self._written_thoughts.opener and (split := split_unopened(first.text)):
            self._thoughts_before(first).pieces, first.pieces = [split[0]], [split[1]]
        last.pieces = [without_ending(last.text)]

    def _release(self, holdback: Holdback, real: list[Call]) -> list[Call]:
        """Settle the text that was held back, and give the calls that exist only there."""
        rest, written = holdback.finish()
        if len(written) > MAX_PARTS:
            raise too_large(f"had over {MAX_PARTS:,} calls and passages")
        if rest := restore(rest) if self.defused else rest:
            self.out.append(Text(rest))
        made = [(call.name, call.arguments) for call in real]
        missed = [call for call in written if (call.name, call.arguments) not in made]
        # A server that parsed the calls may also leave them in the text, which is then kept as it came.
        if kept := holdback.held if written and not missed else rest:
            next(part for part in reversed(self.parts) if part.kind == "text").pieces.append(kept)
        return missed

    def _whole_characters(self, text: str) -> str:
        """A server that counts in UTF-16 can split an emoji between two chunks."""
        text, self._half_pair = self._half_pair + text, ""
        if "\ud800" <= text[-1] <= "\udbff":
            text, self._half_pair = text[:-1], text[-1]
        return encodable(text)


def count(usage: Any, *path: str) -> int:
    """A token count, or 0 if the server gave none that makes sense."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 < usage < 2**53 else 0
