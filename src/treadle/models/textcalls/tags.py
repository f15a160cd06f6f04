"""The tags of any chat template, told apart by their shape and their words, not by their family.

<tool_call>   <|tool_call_begin|>   [TOOL_CALLS]   <atem:invoke name="add">   <|open|>call tool="add"<|sep|>
"""

from __future__ import annotations

import re
from typing import NamedTuple

NAMESPACE = "]<]minimax[>["  # MiniMax writes it before every tag.
TAG = (
    r"(?:\]?<\]minimax\[>\[\s*)?(?:<\|(?P<half>open|close)\|>(?P<spelt>[^<>]{1,200})<\|sep\|>"
    r"|<(?P<angled>[^\s<>\]][^<>\n]{0,200})>|\[(?P<square>/?[A-Z_]{4,30}|\|[\w/]{1,30}\|)\])"
)
_CALLING = (
    r"(?:tool|function|func|fn) ?(?:call|use)s?\b|\binvoke\b"
    r"|python (?:tag|start)|start action|action start|^tools( prefix)?$"
)
_CALL_PART = r"\b(?:tool|function|func|fn|call|invoke|action|python)(?:call|use)?s?\b"


class Tag(NamedTuple):
    name: str  # as written, up to the first attribute
    words: str  # the name's, in lower case
    attributes: dict[str, str]  # "" is the key for the value in <function=add>
    closes: bool
    is_token: bool  # no page or document has a tag of this shape
    start: int
    end: int

    def has(self, pattern: str) -> bool:
        return re.search(rf"\b(?:{pattern})\b", self.words) is not None

    @property
    def subject(self) -> str | None:
        """The tool or parameter that it names."""
        return next(
            (self.attributes[key] for key in ("", "name", "tool", "key") if key in self.attributes), None
        )

    @property
    def opens_call(self) -> bool:
        """Whether it is for calls and nothing else."""
        named = self.subject is not None and self.has("function|call")
        token = self.is_token and self.has("call") and self.words != "call"  # which ends gpt-oss's
        return not self.closes and (named or token or re.search(_CALLING, self.words) is not None)

    @property
    def is_framing(self) -> bool:
        """Whether it may stand around or within a call."""
        return self.is_token or re.search(_CALL_PART, self.words) is not None


def tag_at(text: str, position: int) -> Tag | None:
    """The tag that comes next, after any white space."""
    found = re.compile(rf"\s*{TAG}").match(text, position)
    return as_tag(found) if found else None


def as_tag(found: re.Match[str]) -> Tag:
    inside = found["spelt"] or found["angled"] or found["square"]
    bare = re.sub(r"[|\uff5c]+DSML[|\uff5c]+ ?", "", inside).strip("|\uff5c")
    name = re.split(r"[\s=]", bare, maxsplit=1)[0].strip("/")
    words = " ".join(re.findall(r"[a-z]+", name.lower()))
    rest = bare.lstrip("/")[len(name) :]
    pairs = re.findall(r"""([\w-]*)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""", rest)
    is_token = (
        not found["angled"] or bare != inside or found[0].strip().startswith((NAMESPACE, NAMESPACE[1:]))
    )
    closes = (
        found["half"] == "close"
        or bare.startswith("/")
        or (re.search(r"\b(?:end|suffix)\b", words) is not None and (is_token or " " in words))
        or (inside.endswith("|") and not inside.startswith("|"))
    )
    return Tag(name, words, {key: "".join(value) for key, *value in pairs}, closes, is_token, *found.span())
