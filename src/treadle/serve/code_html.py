"""A block of code as HTML, coloured by Pygments."""

from __future__ import annotations

from functools import lru_cache
from html import escape
from itertools import groupby

from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Comment, Generic, Keyword, Name, Number, String
from pygments.util import ClassNotFound

# Lexers are slow, and some take the square of a line's length.
_LONGEST = 30_000
_LONGEST_GROWING = 4_000
_LONGEST_LINE = 1_000
_CLASSES = {
    Comment: "comment",
    Keyword: "keyword",
    Name.Tag: "keyword",
    String: "string",
    Generic.Inserted: "added",
    Generic.Deleted: "removed",
    Number: "number",
    Name.Function: "function",
    Name.Class: "function",
    Name.Builtin: "function",
    Name.Attribute: "function",
    Name.Decorator: "function",
}


def code_block(code: str, info: str, *, growing: bool) -> str:
    """In a message that is `growing`, only whole lines are coloured, so that it is done once for each."""
    language = next(iter(info.split()), "")[:30]
    end = code.rfind("\n", 0, _LONGEST_GROWING) + 1 if growing else len(code)
    html = _coloured(code[:end], language) if end <= _LONGEST else escape(code[:end])
    return (
        f'<div class="code"><div class="bar"><span>{escape(language)}</span>'
        '<button type="button" class="copy" aria-label="Copy the code">Copy</button></div>'
        f'<pre tabindex="0"><code>{html}{escape(code[end:])}</code></pre></div>'
    )


@lru_cache(maxsize=256)
def _coloured(code: str, language: str) -> str:
    lexer = _lexer(language)
    if lexer is None or max(map(len, code.split("\n"))) > _LONGEST_LINE:
        return escape(code)
    html = []
    tokens = list(lexer.get_tokens(code))
    if "".join(text for _, text in tokens) != code:  # What is copied must be what the model wrote.
        return escape(code)
    for name, run in groupby(tokens, lambda token: _class_of(token[0])):
        text = escape("".join(text for _, text in run))
        html.append(f'<span class="{name}">{text}</span>' if name else text)
    return "".join(html)


@lru_cache(maxsize=256)
def _class_of(kind: tuple[str, ...]) -> str:
    return next((name for family, name in _CLASSES.items() if kind[: len(family)] == family), "")


@lru_cache(maxsize=256)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return None
