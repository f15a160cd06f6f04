"""Reads the calls that start at one place in a text.

The dialects differ in their tags, but share a grammar: opening tags, the tool's name (in a tag, after
one, or within JSON), the arguments (as JSON, Python or tags), and closing tags.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.arguments import CUT_OFF, Unusable, make_call, read_value
from treadle.models.schemas import inlined
from treadle.models.textcalls.parameters import read_parameters
from treadle.models.textcalls.tags import Tag, tag_at

Tools = Mapping[str, ToolSpec]
Found = tuple[list[Call], int]  # and where they end

NAME_KEYS = ("name", "tool", "tool_name", "function", "recipient_name")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "params", "tool_input")
_LISTS = ("tool_calls", "tool_call", "function_call", "tool_use", "tool_uses")
CALL_KEYS = (*NAME_KEYS, *ARGUMENT_KEYS, *_LISTS, "id", "type", "tool_call_id")
_NAME_FIRST = r"""[\[\s]*\{\s*["']name["']\s*:\s*["']([\w.-]+)["']"""
_THEN_ARGUMENTS = r"""\s*,\s*["'](?:arguments|parameters)"""
_HEAD_ATTRIBUTES = {"", "name", "tool", "id", "index"}  # Any other may be an argument.
_FENCE = r"\s*(?:```\w*\s*)?"
# What some put before or after a name: a role, a channel, a format, an id.
_FILLER = r"\s*(?:(?:assistant|commentary|analysis|function|json|code)+\b(?![\w.=-])|(?<=\[CALL_ID\])\w+)"
_NAME = r"\s*(?:(?:to)?=|call:)?([\w.-]+)(?::\d+)?"
_PYTHON = r"\s*\[?\s*[\w.]+\("
_TOKEN_STRING = r'(?s)(<\|"\|>|<escape>)(.*?)\1'  # Gemma's


def skip(pattern: str, text: str, position: int) -> int:
    found = re.compile(pattern).match(text, position)
    return found.end() if found else position


def skip_closers(text: str, position: int) -> int:
    while (tag := tag_at(text, position)) and not tag.opens_call:
        if (
            not (tag.is_framing if tag.closes else tag.is_token and tag.has("eo[mt]|call"))
            and tag.name != "s"
        ):
            break
        position = tag.end
    return skip(
        r"\s*(?:(?:\]?<\]minimax\[>\[)?(?:<\|close\|>\w*)?(?:\]?<[^\s>]*|\]|``?)?\Z)?", text, position
    )  # Cut short


def marked_calls(text: str, position: int, tools: Tools) -> Found:
    """No calls, if the markup is in no form that we can be sure of."""
    start, name, head = position, "", None
    marked = bool(re.compile(r"[a-z ]*=|functools\[").match(text, position))
    position = skip("functools", text, position)
    while True:
        if (tag := tag_at(text, position)) and _is_lead(tag, name):
            if tag.opens_call or tag.subject:
                head, marked = tag, True
            name, position = tag.subject or name, tag.end
            if tag.subject:
                break
        elif (end := skip(_FILLER, text, position)) > position and text[position:end].strip() not in tools:
            position = end
        elif name or re.compile(_PYTHON).match(text, position):
            break
        elif found := re.compile(_NAME).match(text, position):
            name, position, marked = found[1], found.end(), marked or "to=" in found[0]
        else:
            break
    if not marked:
        return [], 0
    opened = skip(_FENCE, text, position)
    if name:
        calls, end = _named_call(text, opened, _own_name(name), head, tools)
    else:
        # <tools> may be plain XML.
        calls, end = listed_calls(text, opened, tools, marked=not text.startswith("<tools>", start))
    return calls, skip(r"\s*```" if "```" in text[position:opened] else "", text, end)


def _is_lead(tag: Tag, name: str) -> bool:
    """Whether it comes before the arguments."""
    is_argument = tag.has("arg key") or (tag.subject and not tag.has("function|call|invoke|tool"))
    return tag.is_framing and not (tag.closes or is_argument or (name and tag.subject and not tag.opens_call))


def _own_name(name: str) -> str:
    return re.sub(r"\A(?:functions?|tools?|default(?:_api)?)\.", "", name)


def _named_call(text: str, position: int, name: str, head: Tag | None, tools: Tools) -> Found:
    try:
        if text.startswith("{", position):
            arguments, end = _object(text, position)
            whole = _as_call(arguments, tools, marked=False)  # Some give the name twice.
            declared = tools[name].parameters.get("properties", ()) if name in tools else ()
            twice = whole and whole.name == name and not set(arguments) <= set(declared)
            return [whole if whole and twice else make_call("", name, arguments)], end
        if head is None or head.attributes.keys() - _HEAD_ATTRIBUTES:
            return [], 0
        schema = inlined(tools[name].parameters) if name in tools else {}
        arguments, end = read_parameters(text, position, schema, head)
        if text[head.end - 2 : head.end] == "/>":
            return [make_call("", name, {})], head.end
        if (closer := tag_at(text, end)) and closer.closes and (closer.is_token or closer.name == head.name):
            return [make_call("", name, arguments)], end
        if re.compile(r"\s*(?:\]?<[^>]*)?\Z").match(text, end):
            raise Unusable(CUT_OFF)
    except Unusable as error:
        return [Call("", name, {}, str(error))], len(text)
    return [], 0


def _object(text: str, position: int) -> tuple[Any, int]:
    """JSON, in which the strings may be set off by tokens in place of quotation marks."""
    if not re.compile(r"""[^"']*?(?:<\|"\|>|<escape>)""").match(text, position):
        return read_value(text, position)
    end = skip(rf"(?s)(?:{_TOKEN_STRING[4:]}|[^<])*", text, position)
    written = re.sub(_TOKEN_STRING, lambda string: json.dumps(string[2]), text[position:end]).rstrip()
    value, size = read_value(written)
    return value, end - len(written[size:])


def listed_calls(text: str, position: int, tools: Tools, *, marked: bool) -> Found:
    """Calls that carry their own names: JSON objects, or Python."""
    if re.compile(_PYTHON).match(text, position) and (marked or text.startswith("[", position)):
        return _python_calls(text, position)
    calls: list[Call] = []
    while text.startswith(("{", "["), position) and not tag_at(text, position):
        try:
            value, end = read_value(text, position)
        except Unusable as error:
            # A broken call is still no answer: the model is told, and can try again.
            name = re.compile(_NAME_FIRST if marked else _NAME_FIRST + _THEN_ARGUMENTS).match(text, position)
            if name is None and (calls or not marked or text[position] != "{"):
                break
            closer = re.compile(r"</(?:tool_call|function_call|tools|function)>").search(text, position)
            broken = Call("", name[1] if name else "", {}, str(error))
            return [*calls, broken], closer.start() if closer else len(text)
        if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in _LISTS:
            (value,) = value.values()
        more = [_as_call(item, tools, marked) for item in (value if isinstance(value, list) else [value])]
        if not more or None in more:
            break
        calls += filter(None, more)
        position = skip(r"[\s,;]*", text, end)
    return calls, position


def _as_call(value: Any, tools: Tools, marked: bool) -> Call | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not (marked or all(key in CALL_KEYS for key in value)):
        return None
    name = next((value[key] for key in NAME_KEYS if isinstance(value.get(key), str)), None)
    if name is None and marked and len(value) == 1 and next(iter(value)) in tools:
        return make_call("", *next(iter(value.items())))
    given = [value[key] for key in ARGUMENT_KEYS if key in value]
    is_definition = "description" in value and "parameters" in value
    if name is None or is_definition or not (given or marked):
        return None
    beside_name = {key: item for key, item in value.items() if key not in (*NAME_KEYS, "id", "type")}
    return make_call("", _own_name(name), given[0] if given else beside_name)


def _python_calls(text: str, position: int) -> Found:
    import ast

    strings = r"""(?s)(?:'''.*?'''|\"\"\".*?\"\"\"|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[^<`"'])*+"""
    end = skip(strings, text, position)
    if end - position > 100_000:  # Python's parser takes some hundred times the text's size in memory.
        return [], 0
    calls, constants = [], {"true": True, "false": False, "null": None}
    try:
        for statement in ast.parse(text[position:end].strip()).body:
            value = getattr(statement, "value", None)
            for node in getattr(value, "elts", [value]):
                if not isinstance(node, ast.Call) or node.args or not isinstance(statement, ast.Expr):
                    return [], 0
                arguments = {
                    one.arg: constants[one.value.id]
                    if isinstance(one.value, ast.Name)
                    else ast.literal_eval(one.value)
                    for one in node.keywords
                }
                calls.append(make_call("", _own_name(ast.unparse(node.func)), json.dumps(arguments)))
    except (SyntaxError, ValueError, TypeError, KeyError, RecursionError, MemoryError):
        return [], 0
    return calls, end
