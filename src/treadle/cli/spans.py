"""Styles the inside of one line: Markdown's emphasis and links, or the syntax of code."""

from __future__ import annotations

import re
from collections import deque

from markdown_it import MarkdownIt
from markdown_it.token import Token
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, String, is_token_subtype
from pygments.util import ClassNotFound
from rich.syntax import ANSI_DARK, ANSISyntaxTheme
from rich.text import Text

from treadle.cli.sanitise import plain

# With HTML on, List<String> would lose its type.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("strikethrough").disable("image")
_MARKS = re.compile(r"[*_`~\[<&\\\r\0]")  # Most lines have none, and need no parsing.
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "a": "underline"}
_THEME = ANSISyntaxTheme(ANSI_DARK)  # the terminal's own colours, so it suits light ones too
_LOOKBACK = 20  # lines of an unclosed string or comment that are read again with each new line
_LONGEST = 300  # Lexers are regular expressions, and some crawl on long lines.


def inline(source: str, colour: bool) -> Text:
    """Made plain after parsing, because an entity such as &#8238; becomes a control only then."""
    if not _MARKS.search(source):
        return Text(plain(source))
    text = Text()
    opened: list[tuple[Token, int]] = []
    for token in _PARSER.parseInline(source)[0].children or []:
        if token.nesting == 1:
            opened.append((token, len(text)))
            if token.tag != "a" and not _is_emphasis(token, text, len(text), colour):
                text.append(token.markup)
        elif token.nesting == -1:
            _close(text, *opened.pop(), colour)
        elif token.type == "code_inline":
            text.append(plain(token.content if colour else f"`{token.content}`"), "cyan")
        else:
            text.append(plain(token.content))
    return text


def _close(text: Text, opener: Token, start: int, colour: bool) -> None:
    if opener.tag != "a" and not _is_emphasis(opener, text, start, colour):
        text.append(opener.markup)
        return
    text.stylize(_STYLES[opener.tag], start)
    # The address is always in sight: a terminal's own hyperlinks would hide where they lead.
    if (address := plain(str(opener.attrs.get("href", "")))) not in ("", text.plain[start:]):
        text.append(f" ({address})", "dim")


def _is_emphasis(opener: Token, text: Text, start: int, colour: bool) -> bool:
    """Not in 2*3*4 or __init__, which lose their meaning with their marks, nor where no style can show."""
    before = text.plain[start - 1 : start] if start else ""
    return colour and opener.markup != "__" and not (before.isascii() and (before.isalnum() or before == ")"))


class Highlighter:
    """Colours the lines of one code block in turn. An unknown language is left as it is."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language) if language else None
        self._opening = ""
        self._unclosed: deque[str] = deque(maxlen=_LOOKBACK)

    def line(self, source: str) -> Text:
        source = plain(source)
        text = Text(source, tab_size=4)
        if self._lexer is None or len(source) > _LONGEST:
            return text
        before = self._opening + "".join(self._unclosed)
        still_open = False
        for at, kind, value in self._lexer.get_tokens_unprocessed(f"{before}{source}\n"):
            start, end = at - len(before), at - len(before) + len(value)
            if end > 0 and value.strip() and (style := _THEME.get_style_for_token(kind)):
                text.stylize(style, max(0, start), end)
            still_open = is_token_subtype(kind, String) or is_token_subtype(kind, Comment.Multiline)
        if not still_open:
            self._opening = ""
            self._unclosed.clear()
        elif self._opening:
            self._unclosed.append(source + "\n")
        else:
            self._opening = source + "\n"
        return text


def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language)
    except ClassNotFound:
        return None
