"""Turns what a model wrote for a call's arguments into a dict, mending only what has one meaning."""

from __future__ import annotations

import math
import re
from typing import Any

from treadle.core.messages import Call, Native
from treadle.core.text import encodable, shorten
from treadle.models.control_tokens import restore
from treadle.models.jsontext import TooDeep, dump, load

MAX_DEPTH = 100
CUT_OFF = "The arguments were cut off before their end, so the tool was not run. Send the whole call again."
_TOO_DEEP = f"The arguments are nested over {MAX_DEPTH} levels deep."
_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_TOKEN = rf"""(?s)({_STRING})|(//[^\n]*|/\*.*?(?:\*/|\Z))|([\w.+$-]+)(\s*:)?|(,(?=\s*[}}\]]))|(\S)"""
_LITERALS = {"True": "true", "False": "false", "None": "null"}


class Unusable(ValueError):
    """Its message tells the model what was wrong."""


def make_call(id: str, name: str, written: Any, *, cut_off: bool = False, native: Native = None) -> Call:
    """`written` is text or a parsed value. If the reply was `cut_off` here, only whole text will do."""
    try:
        if cut_off and not (isinstance(written, str) and written.strip()):
            raise Unusable(CUT_OFF)
        arguments, problem = _clean(_unwrap(written), MAX_DEPTH), None
    except Unusable as error:
        arguments, problem = {}, str(error)
    # A server's parser can leave the model's control tokens behind, as in "add<|channel|>commentary".
    return Call(encodable(id), encodable(name.partition("<|")[0]), arguments, problem, native)


def read_value(text: str, start: int = 0) -> tuple[Any, int]:
    """The object or list that opens at `start`, in JSON or something close, and where it ends."""
    tokens: list[str] = []
    depth = 0
    for token in re.compile(_TOKEN).finditer(text, start):
        string, _comment, word, colon, _trailing_comma, mark = token.groups()
        if string:
            tokens.append(_json_string(string))
        elif word:
            tokens.append(f'"{word}":' if colon else _LITERALS.get(word, word))
        elif mark in ("'", '"'):
            break
        elif mark:
            tokens.append(mark)
            depth += (mark in "{[") - (mark in "}]")
            if depth > MAX_DEPTH:
                raise Unusable(_TOO_DEEP)
            if depth == 0:
                try:
                    return load(" ".join(tokens)), token.end()
                except ValueError:
                    raise _invalid(text[start:]) from None
    if text.rstrip().endswith("}"):
        raise _invalid(text[start:], "cut off or not valid JSON")
    raise Unusable(CUT_OFF)


def unfenced(text: str) -> str:
    text = text.strip()
    return re.sub(r"\A```\w*", "", text).removesuffix("```").strip() if text.startswith("```") else text


def _unwrap(value: Any) -> dict[str, Any]:
    for _ in range(3):  # Some models encode the object twice.
        if isinstance(value, str):
            value = _parse(value)
    if isinstance(value, list) and len(value) <= 1 and all(isinstance(item, dict) for item in value):
        value = value[0] if value else None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise Unusable("The arguments must be one JSON object that names each parameter.")
    return value


def _parse(text: str) -> Any:
    try:
        return load(text)
    except TooDeep:
        raise Unusable(_TOO_DEEP) from None
    except ValueError:
        text = text.strip().removesuffix("</tool_call>").rstrip()
    if text and not (text := unfenced(text)):
        raise Unusable(CUT_OFF)
    if text in ("", "None"):
        return None
    if text[0] == '"' and text[-1] != '"':
        raise Unusable(CUT_OFF)
    if text[0] not in "{[":
        raise _invalid(text)

    # Some servers send `{}` ahead of the arguments, or the arguments twice.
    chosen, position = None, 0
    while position < len(text):
        if text[position] in "{[":
            value, position = read_value(text, position)
            if chosen and value and dump(value) != dump(chosen):
                raise Unusable("The arguments were several JSON objects. Make a separate call for each.")
            chosen = chosen or value
        elif text[position] in " \t\r\n,}":
            position += 1
        else:
            raise _invalid(text)
    return chosen


def _json_string(quoted: str) -> str:
    """Requote a string. An unknown escape stays a backslash, as in Python: `\\d` is a regex's."""

    def mend(found: re.Match[str]) -> str:
        piece = found[0]
        if piece in ('"', "\\'"):
            return '\\"' if piece == '"' else "'"
        return piece if len(piece) > 2 or piece[1] in '"\\/bfnrt' else "\\" + piece

    body = quoted[1:-1]
    escapes = set(re.findall(r"(?s)\\(u[0-9a-fA-F]{4}|.)", body))
    unknown = {one for one in escapes if len(one) == 1} - set("\"'\\/bfnrt")
    # In C:\dir\new, the \n could be a line break or the start of a name. So could Python's \x41 be an A.
    if (unknown and escapes & set("bfnrt")) or (quoted[0] == "'" and unknown & set("xUNav01234567\n")):
        raise Unusable("The arguments were not valid JSON: write each backslash in a string as \\\\.")
    return '"' + re.sub(r'(?s)\\u[0-9a-fA-F]{4}|\\.|"', mend, body) + '"'


def _clean(value: Any, levels: int) -> Any:
    """A copy that is sure to be valid JSON wherever it is sent or saved."""
    if isinstance(value, str):
        return value if value.isascii() else restore(encodable(value))
    if isinstance(value, float) and not math.isfinite(value):
        raise Unusable("The arguments hold NaN or Infinity, which JSON does not allow.")
    if not isinstance(value, dict | list):
        return value
    if not levels:
        raise Unusable(_TOO_DEEP)
    if isinstance(value, list):
        return [_clean(item, levels - 1) for item in value]
    return {encodable(key): _clean(item, levels - 1) for key, item in value.items()}


def _invalid(text: str, fault: str = "not valid JSON") -> Unusable:
    return Unusable(f"The arguments were {fault}: {encodable(shorten(text, 200))}\nSend one JSON object.")
