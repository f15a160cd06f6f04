"""The pieces that a decoder builds a reply from."""

from __future__ import annotations

from typing import Any, Literal

from treadle.core.messages import Call, Citation, Native, Passage
from treadle.models.arguments import make_call
from treadle.models.jsontext import dump, load

Kind = Literal["text", "reasoning", "call"]


class Part:
    """A passage or a call in the making."""

    __slots__ = (
        "citations",
        "cut_off",
        "hosted",
        "id",
        "kind",
        "name",
        "native",
        "pieces",
        "problem",
        "ready",
        "resume",
        "value",
    )

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.pieces: list[str] = []
        self.native: Native = None
        self.id = self.name = ""
        self.value: Any = None  # arguments that came parsed
        self.ready = self.cut_off = False
        self.problem: str | None = None
        self.citations: tuple[Citation, ...] = ()
        self.hosted: Call | None = None
        self.resume: Native = None

    @property
    def text(self) -> str:
        if len(self.pieces) != 1:
            self.pieces = ["".join(self.pieces)]
        return self.pieces[0]

    def call(self) -> Call:
        if self.problem:
            return Call(self.id, self.name, {}, self.problem, self.native)
        return make_call(
            self.id, self.name, self.text or self.value, cut_off=self.cut_off, native=self.native
        )

    def passage(self) -> Passage:
        native, resume = _encodable(self.native), _encodable(self.resume)
        return Passage(self.text, self.kind == "reasoning", native, self.citations, self.hosted, resume)


def _encodable(native: Native) -> Native:
    return load(dump(native)) if native else None
