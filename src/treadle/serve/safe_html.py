"""Markdown as HTML that can neither run nor fetch anything. Each tag is ours, and all else is escaped."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape
from itertools import takewhile
from typing import Any

from pyromark import Markdown, Options

from treadle.serve.code_html import code_block

_parser = Markdown(options=Options.ENABLE_TABLES | Options.ENABLE_TASKLISTS | Options.ENABLE_STRIKETHROUGH)

_LINKABLE = re.compile(r"https?://|mailto:|/", re.IGNORECASE)
# Brackets belong to an address only in pairs, and the punctuation after it does not.
_BARE_LINK = re.compile(
    r"(?P<web>(?:https?://|(?<![\w.@/-])www\.(?=\w))"
    r"(?:[^\s<>()\u3000-\u303f\uff00-\uff65]|\([^\s<>()]{0,200}\))+(?<![.,:;!?'\"*_~\]]))"
    # A colon and a path after it make it a place on a host, as in git@example.org:shop.
    r"|(?a:(?<![\w.+@:/-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,9}[a-zA-Z]{2,63}(?![\w@-]|\.\w|:[\w/~]))"
)
_TAGS = {
    "Paragraph": ("<p>", "</p>"),
    "HtmlBlock": ('<p class="literal">', "</p>"),
    "BlockQuote": ("<blockquote>", "</blockquote>"),
    "Item": ("<li>", "</li>"),
    "Emphasis": ("<em>", "</em>"),
    "Strong": ("<strong>", "</strong>"),
    "Strikethrough": ("<s>", "</s>"),
    "Table": ('<table tabindex="0">', "</table>"),
    "TableHead": ("<tr>", "</tr>"),
    "TableRow": ("<tr>", "</tr>"),
}
_EMPTY = {"SoftBreak": "<br>", "HardBreak": "<br>", "Rule": "<hr>"}
_DEEPEST = 50  # Tags nested deeper than this are left out, and their text stays.


def blocks(text: str) -> list[str]:
    """The HTML of each top-level block."""
    return [html for _, html in _Writer(growing=False).blocks(_encodable(text))]


class Draft:
    """A message that is still growing. All blocks but the last are settled, and are not rendered again."""

    def __init__(self) -> None:
        self.tail = ""
        self._settled = 0

    def add(self, text: str) -> tuple[int, list[str]]:
        """Gives the place of the first block that may have changed, and the blocks from there on."""
        source = (self.tail + text).encode(errors="replace")
        rendered = list(_Writer(growing=True).blocks(source.decode()))
        # Half a line can look like a new block ("2") and turn out to belong to the last ("2. Next").
        last_line = source.rfind(b"\n")
        sure = [start for start, _ in rendered if start < last_line]
        self.tail = source[source.rfind(b"\n", 0, sure[-1]) + 1 if sure else 0 :].decode()
        first, self._settled = self._settled, self._settled + max(len(sure) - 1, 0)
        return first, [html for _, html in rendered]


class _Writer:
    def __init__(self, *, growing: bool) -> None:
        self._growing = growing
        self._closers: list[str] = []
        self._sides: tuple[str, ...] = ()  # of the table's columns
        self._cells = 0  # of the table, so far

    def blocks(self, text: str) -> Iterator[tuple[int, str]]:
        """Each block's offset in bytes, and its HTML."""
        events: Iterator[tuple[Any, Any]] = iter(_parser.events_with_range(text, merge_text=True))
        html: list[str] = []
        for event, span in events:
            kind, value = _named(event)
            if kind == "Start":
                html.append(self._open(*_named(value), events))
            else:
                html.append(self._closers.pop() if kind == "End" else self._leaf(kind, value))
            if not self._closers:
                yield span["start"], "".join(html)
                html.clear()

    def _leaf(self, kind: str, value: Any) -> str:
        if kind == "Text" and ("://" in value or "www." in value or "@" in value):
            return escape(value) if "</a>" in self._closers else "".join(_linked(value))
        if kind == "Code":
            return f"<code>{escape(value)}</code>"
        if kind == "TaskListMarker":
            state = 'checked aria-label="Done"' if value else 'aria-label="Not done"'
            return f'<input type="checkbox" disabled {state}>'
        return _EMPTY.get(kind) or escape(value)

    def _open(self, kind: str, about: Any, events: Iterator[tuple[Any, Any]]) -> str:
        if kind == "CodeBlock":
            code = "".join(event["Text"] for event, _ in takewhile(lambda pair: "Text" in pair[0], events))
            return code_block(code, _named(about)[1] or "", growing=self._growing)
        opener, closer = self._tags(kind, about) if len(self._closers) < _DEEPEST else ("", "")
        self._closers.append(closer)
        return opener

    def _tags(self, kind: str, about: Any) -> tuple[str, str]:
        match kind:
            case "Heading":  # Models skip levels, which misleads a screen reader, so a level is only a look.
                return f'<h2 class="{about["level"].lower()}">', "</h2>"
            case "List":
                return ("<ul>", "</ul>") if about is None else (f'<ol start="{about}">', "</ol>")
            case "Link":
                return _anchor("mailto:" * (about["link_type"] == "Email") + about["dest_url"]), "</a>"
            case "Image":  # Loading it would send its address, and what the model put in that, to a stranger.
                return _anchor(about["dest_url"]) + "Picture: ", "</a>"
            case "Table":
                self._sides, self._cells = about, 0
            case "TableCell":
                row, column = divmod(self._cells, len(self._sides))
                self._cells += 1
                tag = "td" if row else "th"
                return f'<{tag} class="{self._sides[column].lower()}">', f"</{tag}>"
        return _TAGS[kind]


def _named(event: Any) -> tuple[str, Any]:
    """The parser gives a name alone, or a dict from the name to the details."""
    return (event, None) if isinstance(event, str) else next(iter(event.items()))


def _linked(text: str) -> Iterator[str]:
    end = 0
    for link in _BARE_LINK.finditer(text):
        yield escape(text[end : link.start()])
        yield f"{_anchor(link['web'] or f'mailto:{link[0]}')}{escape(link[0])}</a>"
        end = link.end()
    yield escape(text[end:])


def _anchor(address: str) -> str:
    address = "https://" * address.startswith("www.") + address
    if not _LINKABLE.match(address):
        return "<a>"
    return f'<a href="{escape(address)}" target="_blank" rel="noopener noreferrer">'


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
