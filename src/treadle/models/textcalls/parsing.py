"""Finds calls that a model wrote as text, because its server did not turn them into real ones.

    Hermes, Qwen    <tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>
    Qwen3-Coder     <tool_call><function=add><parameter=a>1</parameter></function></tool_call>
    Llama           <|python_tag|>{"name": "add", "parameters": {"a": 1}}    <function=add>{"a": 1}</function>
    Mistral         [TOOL_CALLS][{"name": "add", "arguments": {"a": 1}}]     [TOOL_CALLS]add[ARGS]{"a": 1}
    bare            {"name": "add", "arguments": {"a": 1}}                   [add(a=1)]

Marked calls count when they open or close the reply or follow a line that announces them, outside code.
Bare ones count when they are the whole reply and name a tool on offer. Anything else is a quotation,
and so is a call that was copied from a tool's result.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.arguments import CUT_OFF, Unusable, make_call, read_value, unfenced
from treadle.models.jsontext import load

_TAGS = ("tool_call", "function_call", "tools")  # Qwen2.5-Coder writes the last two for the first.
MARKERS = (*(f"<{tag}>" for tag in _TAGS), "<function=", "<|python_tag|>", "<|python_start|>", "[TOOL_CALLS]")
MARKER = "|".join(map(re.escape, MARKERS))
NAME_KEYS = ("name", "tool", "tool_name", "function")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
CALL_KEYS = (*NAME_KEYS, *ARGUMENT_KEYS, "id", "type", "tool_calls")
_MOST_QUOTED = 50  # Reading a marker can take a pass over the whole text, so failures are rationed.
_QUOTING = r"(?i)\b(?:example|for instance|looks? like|like this|would|format|syntax|says|reads|contains)\b"
_EXAMPLE = r"(?i)\b(?:an example|looks like this)\b"  # These reach past the end of their sentence.
_ACTING = r"(?i)\b(?:let me|let's|I'll|I will|I need|I'm going|(?:like|glad|happy) to)\b"
_NAME_FIRST = r"""[\[\s]*\{\s*["']name["']\s*:\s*["']([\w.-]+)["']"""
_THEN_ARGUMENTS = r"""\s*,\s*["'](?:arguments|parameters)"""
_CLOSER = rf"</(?:{'|'.join(_TAGS)}|function)>"
_CLOSERS = rf"(?:\s|{_CLOSER}|<\|(?:eom_id|eot_id|eot|im_end|python_end)\|>|</s>)*"
_PYTHONIC = r"\[\s*\w+\("


class Quoting:
    """Follows a text piece by piece, to tell whether what comes next is code or an example."""

    def __init__(self) -> None:
        self._open = 0  # how many backticks opened the code that we are in
        self._tail = ""
        self.announced = False  # the line before is of the kind "Let me look."

    def inside_after(self, text: str) -> bool:
        for run in re.findall(r"`+|\n", text):
            if run == "\n":
                self._open = self._open if self._open >= 3 else 0  # Only a fence outlasts its line.
            elif not self._open:
                self._open = len(run)
            elif len(run) >= self._open:
                self._open = 0
        text = self._tail = (self._tail + text[-120:])[-120:]
        if self._open or re.search(r"""(?:\n> ?|\s["'\u201c])\Z""", text[-3:]):
            return True
        *finished, lead_in = re.split(r"[.!?\n>]", text.rstrip())  # the last is unfinished, or empty
        sentence = lead_in or "".join(finished[-1:])
        acting = bool(re.search(_ACTING, sentence))
        self.announced = acting and text.endswith("\n") and not re.search(_QUOTING, sentence)
        return not acting and bool(re.search(_QUOTING if lead_in else _EXAMPLE, sentence))


def find_calls(
    text: str,
    tools: Sequence[ToolSpec],
    is_copy: Callable[[str], bool],
    *,
    opens_reply: bool,
    announced: bool,
) -> tuple[str, list[Call]]:
    """The text without its calls, and the calls. The options say where in the reply the text starts."""
    offered = {tool.name: tool for tool in tools}
    if opens_reply and (bare := _bare(unfenced(text), offered)):
        return (text, []) if not bare[-1].problem and is_copy(unfenced(text)) else ("", bare)
    stands_apart = opens_reply or (announced and "</think>" not in text)

    prose: list[str] = []  # what comes before each run of markup
    found: list[tuple[int, list[Call]]] = []
    quoting, position, seen, failures = Quoting(), 0, 0, 0
    for marker in re.finditer(MARKER, text):
        if marker.start() < position or failures > _MOST_QUOTED:
            continue
        quoted, seen = quoting.inside_after(text[seen : marker.start()]), marker.start()
        calls, end = ([], 0) if quoted else _marked(text, marker, offered)
        # Our own complaint about a broken call quotes it, and it would not run in any case.
        if calls and not calls[-1].problem and is_copy(text[marker.start() : end]):
            return text, []
        opening = stands_apart and not (prose[0] if prose else text[: marker.start()]).strip()
        if not calls or not (opening or all(call.name in offered for call in calls)):
            failures += 1
        else:
            prose.append(text[position : marker.start()])
            found.append((marker.start(), calls))
            position = seen = _skip(_CLOSERS, text, end)
            failures += calls[-1].problem is not None
    # "<tool_call>...</tool_call> is the format" opens with a call too, but its sentence goes on.
    ends_line = position == len(text) or "\n" in text[len(text[:position].rstrip()) : position]
    if found and stands_apart and not prose[0].strip() and ends_line:
        return "".join([*prose, text[position:]]).strip(), [call for _, calls in found for call in calls]
    if not found or position < len(text):
        return text, []
    # Calls within the model's thoughts are only plans.
    thought_until = text.rfind("</think>", 0, found[-1][0])
    planned = sum(start < thought_until for start, _ in found)
    rest = text[: found[planned][0]] + "".join(prose[planned + 1 :])
    return rest.rstrip(), [call for _, calls in found[planned:] for call in calls]


def _bare(text: str, offered: dict[str, ToolSpec]) -> list[Call]:
    calls, end = _listed_calls(text, 0, marked=False)
    whole = _skip(_CLOSERS, text, end) == len(text)
    return calls if whole and all(call.name in offered for call in calls) else []


def _marked(text: str, marker: re.Match[str], offered: dict[str, ToolSpec]) -> tuple[list[Call], int]:
    start = _skip(r"\s*(?:```\w*\s*)?", text, marker.end())
    if marker[0] == "<function=":
        start = marker.start()
    if head := re.compile(r"<function=([\w.-]+)>\s*").match(text, start):
        if not text.startswith("{", head.end()):
            return _xml_call(text, head, offered)
    else:
        head = re.compile(r"([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?=\{)").match(text, start)
    if head is None:
        calls, end = _listed_calls(text, start, marked=marker[0] != "<tools>")  # It may be plain XML.
        return calls, _skip("```" if "```" in text[marker.end() : start] else "", text, end)
    try:
        arguments, end = read_value(text, head.end())
    except Unusable as error:
        return [Call("", head[1], {}, str(error))], _next_closer(text, start)
    return [make_call("", head[1], arguments)], end


def _listed_calls(text: str, position: int, *, marked: bool) -> tuple[list[Call], int]:
    if re.compile(_PYTHONIC).match(text, position):
        end = text.rfind("]") + 1
        return _pythonic(text[position:end]), end
    calls: list[Call] = []
    while text.startswith(("{", "["), position) and not text.startswith(MARKERS, position):
        try:
            value, end = read_value(text, position)
        except Unusable as error:
            # A broken call is still no answer: the model is told, and can try again.
            name = re.compile(_NAME_FIRST if marked else _NAME_FIRST + _THEN_ARGUMENTS).match(text, position)
            if name is None and (calls or not marked or text[position] != "{"):
                break
            return [*calls, Call("", name[1] if name else "", {}, str(error))], _next_closer(text, position)
        if isinstance(value, dict):
            value = value["tool_calls"] if list(value) == ["tool_calls"] else [value]
        more = [_as_call(item, marked) for item in value] if isinstance(value, list) else []
        if not more or None in more:
            break
        calls += filter(None, more)
        position = _skip(r"[\s,;]*", text, end)
    return calls, position


def _as_call(value: Any, marked: bool) -> Call | None:
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not (marked or all(key in CALL_KEYS for key in value)):
        return None
    name = next((value[key] for key in NAME_KEYS if isinstance(value.get(key), str)), None)
    given = [value[key] for key in ARGUMENT_KEYS if key in value]
    is_definition = "description" in value and "parameters" in value
    if name is None or is_definition or not (given or marked):
        return None
    beside_name = {key: item for key, item in value.items() if key not in (*NAME_KEYS, "id", "type")}
    return make_call("", name, given[0] if given else beside_name)


def _xml_call(text: str, head: re.Match[str], offered: dict[str, ToolSpec]) -> tuple[list[Call], int]:
    name, position = head[1], head.end()
    declared = offered[name].parameters.get("properties", {}) if name in offered else {}
    arguments = {}
    parameter = re.compile(r"(?s)<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>\s*")
    while given := parameter.match(text, position):
        arguments[given[1]], position = _typed(given[2], declared.get(given[1])), given.end()
    if text.startswith("</function>", position):
        return [make_call("", name, arguments)], position
    if position < len(text) and text[position] != "<":
        return [], 0
    return [Call("", name, {}, CUT_OFF)], _next_closer(text, position)


def _typed(text: str, schema: Any) -> Any:
    """This dialect quotes nothing, so only the schema can tell 007 the string from a number."""
    options = schema.get("anyOf", [schema]) if isinstance(schema, dict) else []
    if any(isinstance(option, dict) and "string" in option.get("type", "") for option in options):
        return text
    try:
        return load(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text


def _pythonic(text: str) -> list[Call]:
    import ast

    if len(text) > 100_000:  # Python's parser takes some hundred times the text's size in memory.
        return []
    try:
        calls = []
        for node in getattr(ast.parse(text, mode="eval").body, "elts", ()):
            if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name) or node.args:
                return []
            arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
            calls.append(make_call("", node.func.id, json.dumps(arguments)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
    return calls


def _next_closer(text: str, position: int) -> int:
    closer = re.compile(_CLOSER).search(text, position)
    return closer.start() if closer else len(text)


def _skip(pattern: str, text: str, position: int) -> int:
    found = re.compile(pattern).match(text, position)
    return found.end() if found else position
