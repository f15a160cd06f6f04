"""Markdown as HTML that can neither run nor fetch anything, rendered as it streams."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

_LINKABLE = re.compile(r"https?://|mailto:|/", re.IGNORECASE)
_MARKS = re.compile(r"[\n*_`~|)>#]")  # Text without these reads the same before and after rendering.
_LINE_ENDS = re.compile(r"\r\n?|\n")
_LONG_TAIL = 8000


class _Renderer(RendererHTML):
    def link_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        return _anchor(tokens[idx].attrs["href"])

    def image(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        # Loading a picture would send its address, and whatever the model put in it, to a stranger.
        return f"{_anchor(tokens[idx].attrs['src'])}{escape(tokens[idx].content or 'Image')}</a>"

    def td_open(self, tokens: Sequence[Token], idx: int, *_: Any) -> str:
        # The content security policy forbids the style attribute that would align the cell.
        side = str(tokens[idx].attrs.get("style", "")).removeprefix("text-align:")
        return f'<{tokens[idx].tag} class="{side}">' if side else f"<{tokens[idx].tag}>"

    th_open = td_open


def _anchor(address: object) -> str:
    if not _LINKABLE.match(str(address)):
        return "<a>"
    return f'<a href="{escape(str(address))}" target="_blank" rel="noopener noreferrer">'


_parser = MarkdownIt("js-default", {"html": False, "breaks": True}, renderer_cls=_Renderer)


def render(text: str) -> str:
    return str(_parser.render(text))


class StreamingHtml:
    """A message that is still growing. The work of rendering it is linear in its length.

    Every block but the last is settled, and is rendered once. The last is the tail. It is rendered
    again only when it has grown by a share of its length; meanwhile the page shows new text as it is.
    """

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._rendered = 0  # how many of the pieces
        self._fresh = 0  # the length of the others
        self._marked = True  # whether they may look different once rendered
        self._tail = ""

    def add(self, text: str) -> bool:
        """Take the next piece, and say whether an `update` is due."""
        self._pieces.append(text)
        self._fresh += len(text)
        self._marked = self._marked or bool(_MARKS.search(text))
        return self._marked and self._fresh * (32 if len(self._tail) < _LONG_TAIL else 4) >= len(self._tail)

    def update(self) -> dict[str, str]:
        """The HTML of the newly settled blocks and of the tail, and the white space that it leaves out."""
        text = self._tail + "".join(self._pieces[self._rendered :])
        self._rendered, self._fresh = len(self._pieces), 0
        tokens = _parser.parse(text)
        line_starts = [0, *(match.end() for match in _LINE_ENDS.finditer(text))]
        # Half a line can look like a new block ("2") and turn out to belong to the last ("2. Next").
        blocks = [
            (index, token.map[0])
            for index, token in enumerate(tokens)
            if token.level == 0 and token.map and token.map[0] < len(line_starts) - 1
        ]
        split, line = blocks[-1] if blocks else (0, 0)
        self._tail = text[line_starts[line] :]
        # Until a line has a word, it is not known what kind of block it starts.
        self._marked = not any(map(str.isalpha, text[line_starts[-1] :]))
        in_code = bool(tokens) and tokens[-1].type == "fence"
        return {
            "settled": _parser.renderer.render(tokens[:split], _parser.options, {}),
            "tail": _parser.renderer.render(tokens[split:], _parser.options, {}),
            "rest": " " if text.endswith(" ") and not in_code else "",
        }

    def finish(self) -> dict[str, str]:
        """The HTML of the whole, in which a link may be defined long after its use."""
        return {"whole": render("".join(self._pieces))}
