"""Whether a text looks like the start of a call, in a dialect that we may never have seen.

Every dialect has to name the tool, and then its parameters, with only markup and a few stock words
before and between them. Prose has other words there.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from treadle.core.request import ToolSpec
from treadle.models.textcalls.tags import NAMESPACE, TAG, Tag, tag_at

REACH = 300  # characters within which a call shows itself
# Where one can start: at a bracket, at gpt-oss's recipient, or on a new line.
STARTS = r"\]<\]|<|\[(?=[A-Z|]|\Z)|(?:(?:assistant)?commentary)?(?: ?to)?=(?=f|\Z)|(?m:^)(?=[^\n])"

_CALL_WORDS = (
    *("tool", "tools", "toolcall", "function", "functions", "functools", "call", "calls", "calling"),
    *("called", "invoke", "action", "execute", "use", "to", "commentary"),
)
_OTHER_WORDS = (
    "name",
    "assistant",
    "json",
    "id",
    "type",
    "request",
    "begin",
    "start",
    "default",
    "api",
    "assistantcommentary",
)
_ARGUMENT_WORDS = ("arguments", "args", "parameters", "params", "input", "with")
_STOCK = frozenset((*_CALL_WORDS, *_OTHER_WORDS, *_ARGUMENT_WORDS))
_STOCK_STARTS = frozenset(word[:length] for word in _STOCK for length in range(len(word) + 1))
_HTML = (
    r"(?i)[!?].*|html|head|body|title|meta|link|script|style|main|nav|header|footer|section|article|div|span|p|a"
    r"|h\d|[uod]l|li|d[td]|table|t[rdh]|form|input|button|label|select|textarea|details|svg|img|[bi]|em|strong"
    r"|code|pre|kbd|samp|blockquote"
)
_WORD_OR_MARKDOWN = r"""([A-Za-z]+)|[-+>] |[*#|`"'\u201c\t]"""
_LIST_OR_INDENT = r"""\[\s*[{"\d]|\s\s"""
_RECIPIENT = r"(?:<\|channel\|>\w+ to=|[a-z ]*=functions\.)[\w.-]+\s*(?:json|code)?\s*[<{]"
_MAY_BE_RECIPIENT = r"(?:<\|channel\|>\w+ to|(?:[a-z ]*to)?)=[\w.-]*\s*[a-z]*\s*"
_MOST_WORDS = 12  # before the tool's name
_STRUCTURE = r"\s*(?:[{\[<]|\]<|```|[\w.:-]+(?:[>\[(]|\s*[{<]))"
_MAY_BE_STRUCTURE = r"\s*(?:[\w.:-]*\s*|``?|\])"
_OPEN_TAG = r"\]?<(?:[^\s<>][^<>\n]*)?\Z|\]?<\]minimax\[>\[?\s*(?:<[^<>]*)?\Z|\[[A-Z_|]*\Z"
_OPEN_SPELT_TAG = r"<\|(?:open|close)\|>[^<>]*(?:<[^<>]*)?\Z"


class Sign(NamedTuple):
    sure: bool | None  # None while it is too early to say
    tool: str = ""
    framed: bool = True  # by a tag or a word for calls; otherwise it may well be code or data


_NO = Sign(False)


def sign_of_call(head: str, tools: Mapping[str, ToolSpec], *, on_new_line: bool, growing: bool) -> Sign:
    """`head` is the text from a possible start, and is `growing` if more may follow."""
    usual = re.match(_WORD_OR_MARKDOWN, head)
    if usual and not (usual[1] and _may_become(usual[1], [usual[1].lower()], tools)):
        return _NO  # nearly every line
    head, growing = head[:REACH], growing and len(head) < REACH
    undecided = Sign(None) if growing else _NO
    if growing and (re.match(f"{_OPEN_TAG}|{_OPEN_SPELT_TAG}", head) or NAMESPACE.startswith(head)):
        return undecided
    if re.match(_RECIPIENT, head):
        return Sign(True, _first_tool(head, tools))
    if growing and re.fullmatch(_MAY_BE_RECIPIENT, head):
        return undecided
    if tag := tag_at(head, 0) if head[:1].strip() else None:
        if tag.opens_call:
            after = head[tag.end :]
            # Where it is only mentioned, a sentence goes on after it.
            stands_alone = on_new_line and re.match(
                r"\s*\n|[^ ,.:;]" if growing else r"\s*(?:\n|\Z)|[^ ,.:;]", after
            )
            if stands_alone or re.match(_STRUCTURE, after):
                return Sign(True, _first_tool(head, tools))
            if growing and re.fullmatch(_MAY_BE_STRUCTURE, after):
                return undecided
        if (
            tag.closes
            or re.fullmatch(_HTML, tag.name)
            or not (on_new_line or tag.is_framing or tag.name in tools)
        ):
            return _NO
    elif not on_new_line or re.match(_LIST_OR_INDENT, head):
        return _NO
    return _read_words(head, tools, tag, undecided)


def _first_tool(head: str, tools: Mapping[str, ToolSpec]) -> str:
    return next((word for word in re.findall(r"[\w-]+", head) if word in tools), "")


def _read_words(head: str, tools: Mapping[str, ToolSpec], first: Tag | None, undecided: Sign) -> Sign:
    spans = [found.span() for found in re.finditer(f"{TAG}|{_OPEN_TAG}", head)]
    tool, called = "", False
    for number, found in enumerate(re.finditer(r"[\w-]+", head)):
        word, after = found[0], head[found.end() :]
        in_tag = any(start <= found.start() < end for start, end in spans)
        pieces = re.findall(r"[^\W\d_]+", word.lower())
        if number > _MOST_WORDS and not tool:
            return _NO
        if not after and undecided.sure is None:
            may_grow = in_tag or tool or _may_become(word, pieces, tools)
            return undecided if may_grow else _NO
        if not tool and word in tools:
            lead = head[: found.start()]
            if re.fullmatch(r"[A-Z]?[a-z]+(?: [a-z]+)* ", lead):  # as in "Call add with a=1"
                return _NO
            tool = word
            if (
                called
                and head[0] != "{"
                and re.match(r"\W*(?:\(\)|\{\})" if not first else r"""["']?\s*(?:/>|>\s*</)""", after)
            ):
                return Sign(True, tool)
        elif tool and word in tools[tool].parameters.get("properties", ()):
            if head[0] == "{":  # It may be data.
                return Sign(called, tool, framed=False)
            framed = called or bool(first) or not head[0].isalnum() or head.startswith("name=")
            is_signature = not framed and after[:1] == ":" and "{" not in head
            if in_tag or (re.match(r"""["']?\s*(?:[:=>]|</)""", after) and not is_signature):
                return Sign(True, tool, framed)
            return undecided if re.fullmatch(r"""["']?\s*<?""", after) else _NO
        elif word == "description" or not (in_tag or word == tool or _STOCK.issuperset(pieces)):
            return _NO  # a tool's definition, or prose
        called |= not set(pieces).isdisjoint(_CALL_WORDS)
    if tool and called and first and undecided.sure is False:
        return Sign(True, tool)
    return undecided


def _may_become(word: str, pieces: list[str], tools: Mapping[str, ToolSpec]) -> bool:
    *whole, last = pieces or [""]
    stock = _STOCK.issuperset(whole) and last in _STOCK_STARTS
    return stock or f"\n{word}" in "\n".join(["", *tools])  # A tool's name starts so.
