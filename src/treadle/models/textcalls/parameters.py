"""Arguments written as tags. Nothing is quoted or escaped there, so a value's end and type are inferred.

<parameter=a>1</parameter>                    <parameter name="a" string="false">1</parameter>
<arg_key>a</arg_key><arg_value>1</arg_value>  <a>1</a>
"""

from __future__ import annotations

import re
from collections.abc import Container
from contextlib import suppress
from typing import Any, NamedTuple

from treadle.core.json_schema import walk
from treadle.models.arguments import CUT_OFF, MAX_DEPTH, Unusable, read_value
from treadle.models.jsontext import load
from treadle.models.schemas import Schema
from treadle.models.textcalls.tags import TAG, Tag, as_tag, tag_at

_UNCLEAR = (
    "It is not clear where a parameter ends, so the tool was not run. Close each one, and give it once."
)
_PARAMETER = "parameter|param|argument|arg"
_WRAPPERS = ("arguments", "parameters", "args")


class _Opening(NamedTuple):
    key: str
    tag: Tag  # the one that the value follows


def read_parameters(text: str, position: int, schema: Schema, head: Tag) -> tuple[dict[str, Any], int]:
    """The arguments of the call that `head` opened, and where they end. Raises `Unusable`."""
    declared, arguments = schema.get("properties", {}), dict[str, Any]()
    while tag := tag_at(text, position):
        if tag.name in _WRAPPERS and tag.name not in declared:
            position = tag.end
            continue
        if not (opening := _opening(text, tag, declared)):
            break
        if opening.key in arguments:
            raise Unusable(_UNCLEAR)
        awaited = declared.keys() - {*arguments, opening.key}
        value, position = _value(text, opening, head, awaited)
        stated = opening.tag.attributes
        if stated.get("string") == "true" or stated.get("type") == "string":
            arguments[opening.key] = value
        else:
            arguments[opening.key] = _typed(value, declared.get(opening.key), MAX_DEPTH)
    return arguments, position


def _opening(text: str, tag: Tag, declared: Container[str]) -> _Opening | None:
    if tag.closes:
        return None
    if tag.has(_PARAMETER) and tag.subject:
        return _Opening(tag.subject, tag)
    if tag.has("arg key"):
        pair = r"([^<]{1,200})<[^<>]+>\s*(?:<[^<>]*arg_type[^<>]*>[^<]*<[^<>]+>)?"
        key = re.compile(pair).match(text, tag.end)
        value = tag_at(text, key.end()) if key else None
        return _Opening(key[1].strip(), value) if key and value and value.has("arg value") else None
    return _Opening(tag.name, tag) if tag.name in declared else None


def _value(text: str, opening: _Opening, head: Tag, awaited: set[str]) -> tuple[str, int]:
    """It ends at a closing tag that markup follows or, if that was forgotten, at the next parameter."""
    start, name = opening.tag.end, opening.tag.name
    data = re.compile(r"(?s)\s*<!\[CDATA\[(.*?)\]\]>(?=\s*</)").match(text, start)
    if data and (closer := tag_at(text, data.end())):
        return data[1].replace("]]]]><![CDATA[>", "]]>"), closer.end
    quoted = 0  # calls that are open within the value, as in a page about this markup
    stray = 0  # parameters likewise
    left_call = False
    for tag in map(as_tag, re.compile(TAG).finditer(text, start)):
        apart = text[tag.start - 1] in " `\"'("
        if tag.name == head.name and not tag.closes:
            quoted += not apart
        elif tag.name == head.name:
            left_call, quoted = left_call or not quoted, max(quoted - 1, 0)
        elif quoted:
            continue
        elif tag.closes and tag.name == name:
            if _is_markup_next(text, tag.end, opening, head, awaited):
                if stray:
                    raise Unusable(_UNCLEAR)
                return _trimmed(text[start : tag.start], opening.tag), tag.end
            stray = max(stray - 1, 0)
        elif name != opening.key and (inner := _opening(text, tag, ())):
            if inner.key in awaited and (apart or left_call):
                raise Unusable(_UNCLEAR)
            if inner.key in awaited:
                return _trimmed(text[start : tag.start], opening.tag), tag.start
            stray += not apart
    raise Unusable(_UNCLEAR if left_call else CUT_OFF)


def _is_markup_next(text: str, position: int, opening: _Opening, head: Tag, awaited: set[str]) -> bool:
    tag = tag_at(text, position)
    if tag is None:
        return re.compile(r"\s*(?:\]?<[^>]*)?\Z").match(text, position) is not None
    if tag.closes:
        return tag.name != opening.tag.name and (tag.is_framing or tag.name in (head.name, *_WRAPPERS))
    return opening.tag.name == opening.key or _opening(text, tag, awaited) is not None


def _trimmed(value: str, tag: Tag) -> str:
    """Without the line breaks that only set it apart from its tags."""
    laid_out = "" in tag.attributes or (value[:1] == value[-1:] == "\n" and not tag.is_token)
    return value.removeprefix("\n").removesuffix("\n") if laid_out else value


def _typed(text: str, schema: Any, levels: int) -> Any:
    """Only the schema can tell 007 the string from a number."""
    schema = schema if isinstance(schema, dict) else {}
    alternatives = {key: schema[key] for key in ("anyOf", "oneOf", "allOf") if key in schema}
    options = [schema, *(node for node, depth in walk(alternatives) if depth == 1)]
    for option in options:
        if "string" in option.get("type", "") or text in (*option.get("enum", ()), option.get("const")):
            return text
    word = text.strip()
    with suppress(ValueError):
        return load({"True": "true", "False": "false", "None": "null"}.get(word, word))
    with suppress(ValueError):
        value, end = read_value(word) if word.startswith(("{", "[")) else (None, -1)
        if end == len(word):
            return value
    shaped = next((option for option in options if option.get("type") in ("array", "object")), None)
    return _elements(text, shaped, levels) if shaped and levels else text


def _elements(text: str, schema: Schema, levels: int) -> Any:
    """MiniMax writes a list or an object as nested tags."""
    pairs, position = [], 0
    while (tag := tag_at(text, position)) and not tag.closes:
        depth = 1
        for other in map(as_tag, re.compile(TAG).finditer(text, tag.end)):
            depth += (other.name == tag.name) * (-1 if other.closes else 1)
            if not depth:
                break
        if depth:
            return text
        inner = schema.get("items") or schema.get("properties", {}).get(tag.name)
        pairs.append((tag.name, _typed(text[tag.end : other.start], inner, levels - 1)))
        position = other.end
    if text[position:].strip():
        return text
    return [value for _, value in pairs] if schema["type"] == "array" else dict(pairs)
