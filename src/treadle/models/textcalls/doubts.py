"""Finds what is left in an answer that may have been meant as a call, so that the model can be asked.

It goes by the shape of the text, and by the names and parameters of the tools on offer.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import islice

from treadle.core.messages import Message, Results
from treadle.core.request import ToolSpec
from treadle.models.arguments import unfenced
from treadle.models.textcalls.dialects import ARGUMENT_KEYS, Tools, skip_closers
from treadle.models.textcalls.parsing import MOST_QUOTED, Prose, copied_from, read
from treadle.models.textcalls.signs import REACH, STARTS, sign_of_call

QUESTION = (
    "it holds what looks like a tool call, and that was not run. If you meant to make the call, and have not "
    "made it already, make it now, with no other text. If you only meant to show it, put it in a code block, "
    "after a sentence that says so."
)
_CODE = r"(?s)```(?!(?:json\w*)?\s*[{\[]).*?(?:```|\Z)|```(.*?)(?:```|\Z)|`[^`\n]*`|(?m:^>[^\n]*)"
_KEY = r"""["']([^"'\n]{1,80})["']\s*:"""
_ANY_CALL = r"""["']name["']\s*:\s*["'][\w.-]+["']\s*,\s*["']arguments["']\s*:\s*\{[^{}]{0,300}"""


def may_mean_a_call(
    answer: str, offered: Sequence[ToolSpec], messages: Sequence[Message], *, typed: bool, asked: bool
) -> bool:
    """Once the model has been `asked`, its word stands, unless a call's markup is still outside code."""
    tools, text = {tool.name: tool for tool in offered}, answer.strip()
    if text.startswith("`") and text.endswith("`") and "`" not in unfenced(text).strip("`"):
        text = unfenced(text).strip("`")  # With nothing said about it, it is no example.
    names = [name for name in tools if name in text]
    if not (names or "<" in text or "{" in text) or (typed and text.startswith(("{", "[", '"'))):
        return False
    calls = (call for each in messages if isinstance(each, Results) for call in each.calls)
    is_copy = copied_from(call for call in calls if call.error is None)  # A failure spells out its call.
    suspects = [_marked(text, tools, within_sentences=not asked)]
    if not asked:
        plain = re.sub(_CODE, lambda code: code[1] or "\n", text)  # JSON is kept.
        suspects += [_as_json(plain, tools[name]) for name in names]
        suspects += [_on_a_line(plain, name) for name in names]
        suspects.append(found[0] for found in re.finditer(_ANY_CALL, plain))
    return any(not is_copy(markup) for each in suspects for markup in islice(each, MOST_QUOTED))


def _marked(text: str, tools: Tools, within_sentences: bool) -> Iterator[str]:
    before, seen, end, reads = Prose(), 0, 0, 0
    for start in (candidate.start() for candidate in re.finditer(STARTS, text)):
        if start < end or reads > MOST_QUOTED:
            continue
        on_new_line = not start or text[start - 1] == "\n"
        sign = sign_of_call(text[start : start + REACH], tools, on_new_line=on_new_line, growing=False)
        if not (sign.sure and sign.framed):
            continue
        before.add(text[seen:start])
        seen = start
        if not before.quotes:
            calls, end = read(text, start, sign, tools)
            reads += 1
            if calls and (within_sentences or on_new_line or skip_closers(text, end) == len(text)):
                yield text[start:end]


def _as_json(text: str, tool: ToolSpec) -> Iterator[str]:
    """The tool's name as a key or a value, with its parameters, or a place for them, near by."""
    parameters = tool.parameters.get("properties", {})
    pattern = rf"""(["']){re.escape(tool.name)}\1(?:\s*:\s*\{{(\s*\}})?|(?=\s*[,}}]))"""
    for found in islice(re.finditer(pattern, text), MOST_QUOTED):
        lead, rest = text[max(0, found.start() - REACH) : found.start()], text[found.end() :][:REACH]
        is_key = found[0][-1] in "{}"
        if not is_key and not re.search(rf"{_KEY}\s*\Z", lead):
            continue
        keys = set(re.findall(_KEY, rest if is_key else lead + rest))
        if "description" in keys - set(parameters) and "parameters" in keys:  # its definition
            continue
        has_place = not is_key and any(key.lower().endswith(ARGUMENT_KEYS) for key in keys)
        if found[2] or has_place or not parameters or not keys.isdisjoint(parameters):
            yield found[0] + rest.partition("}")[0]


def _on_a_line(text: str, name: str) -> Iterator[str]:
    name, label = re.escape(name), r"[\w ]{1,30}[:\uff1a] ?"
    shapes = (
        rf"(?:{label})?{name}(?:\((?!\w+:)[^\n]*\)|\[[^\n]*\])",  # add(1), but not its signature
        rf"\[(?:{label}){name}\b[^\n]*\]",
        rf"<{name}\s*/>|<{name}>[^<]*</{name}>",
        rf"(\w{{1,30}})[:\uff1a] ?{name}\s*\n\1[\w ]{{1,30}}[:\uff1a][^\n]*",  # ReAct's Action, Action Input
    )
    return (found[0] for found in re.finditer(rf"(?m)^(?:{'|'.join(shapes)}) *$", text))
