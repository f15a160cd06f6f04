"""Tell the arguments that came from the conversation from those that the model made up."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.prompted import phrasing, verbs, words
from treadle.models.prompted.turns import Conversation

Kind = Literal["id", "path", "email", "phone", "url"]
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(["id", "ids", "uuid", "sku", "isbn", "token"], "id"),
    **dict.fromkeys(["path", "paths", "file", "filename", "filepath", "folder", "directory"], "path"),
    "email": "email",
    "phone": "phone",
    "url": "url",
}
_PLACEHOLDERS = ("str", "string", "value1", "value2")  # copied from the prompt
# A path, an address or an id. The bounds keep a long run of letters from taking quadratic time.
HANDLE = r"(?<![\w./-])[\w./-]+\.[a-z]{2,4}\b|\b[A-Za-z]{1,20}[-_]?\w{0,60}\d\w*"
_CONSTANTS = {1, 2, 7, 12, 24, 60, 100, 365}
VARIABLE = r"\b([A-Za-z]+_\w+|[A-Za-z]{4,})(?=\s*(?:[-+*/^)]|$))"
FORMULA = r"[\w.%)]\s*[-+*/^]\s*[\w.(]"


class Doubt(NamedTuple):
    parameter: str
    topic: set[str]  # words for what has to be looked up
    invented: bool  # if not, the value is only suspect, and is used when nothing can look up a better one


def leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    else:
        yield value


def as_text(value: Any) -> str:
    """Its values in a row, without the keys."""
    return " ".join(map(str, leaves(value)))


def kind_of(parameter: str, tool: ToolSpec, value: str = "") -> Kind | None:
    """Which sort of value that cannot be guessed this parameter holds, if any."""
    name = words.split(parameter) or [""]
    if re.fullmatch(r"\S+@\S+\.\w+", value) or "email address" in _notes(tool, parameter).lower():
        return "email"
    if name[-1] in ("to", "recipient") and "email" in verbs.about(tool):
        return "email"
    if name[-1] in ("to", "number", "recipient") and "phone" in words.split(tool.description):
        return "phone"
    if name[-1] == "number" and tool.parameters["properties"].get(parameter, {}).get("type") == "string":
        return "id"
    if name[-1] == "code" and not verbs.is_harmless(tool) and re.fullmatch(r"[A-Za-z][a-z_ -]{3,}", value):
        return "id"
    if re.fullmatch(r"https?://\S+", value):
        return "url"
    return _KINDS.get(name[-2] if name[-1] in ("name", "number", "address") and len(name) > 1 else name[-1])


def takes_prose(tool: ToolSpec) -> bool:
    """Whether an argument may be text of any length."""
    parts = tool.parameters.get("properties") or {"": {}}
    free = (json.dumps(part) for name, part in parts.items() if not kind_of(name, tool))
    return any(
        '"enum"' not in part and ('"type"' not in part or re.search('"(?:string|object)"', part))
        for part in free
    )


def mentions(text: str, value: str) -> bool:
    return bool(
        re.search(rf"(?<![^\W_])(?<!\w[-@]){re.escape(value)}(?![^\W_]|[-.@]\w)", text, re.IGNORECASE)
    )


def follows_from(number: float, given: set[float]) -> bool:
    """Whether it is one of them, perhaps in another unit: 15% as 0.15 or 1.15, 2 hours as 120."""
    scales = [10.0**power for power in range(-12, 13)] + [60, 3600, 12, 24, 7, 1 / 60, 1 / 12, 0.5, 2]
    forms = (
        form for one in given for form in (*(one * scale for scale in scales), 1 + one / 100, 1 - one / 100)
    )
    return any(math.isclose(abs(number), form) for form in forms)


def vet(call: Call, conversation: Conversation) -> tuple[Call, list[Doubt]]:
    """The call without the optional arguments that were made up, and the doubts about the rest."""
    tool, arguments, doubts = conversation.tools[call.name], {}, []
    for name, value in call.arguments.items():
        found = [doubt for leaf in leaves(value) if (doubt := _doubt(name, leaf, call, conversation))]
        optional = name not in tool.parameters.get("required", ())
        if not (
            optional
            and (
                value in (None, "", [])
                or any(doubt.invented for doubt in found)
                or (found and isinstance(value, int | float))
            )
        ):
            arguments[name] = value
            doubts += found[:1]
    return replace(call, arguments=arguments), doubts


def _doubt(name: str, value: Any, call: Call, conversation: Conversation) -> Doubt | None:
    tool = conversation.tools[call.name]
    topic = words.content(name) - {"id"}
    if (
        isinstance(value, bool)
        or value is None
        or (value != "" and mentions(_notes(tool, name, "enum", "default"), str(value)))
    ):
        return None
    if kind := kind_of(name, tool, str(value)):
        topic |= {"path": {"fil"}, "id": set()}.get(kind, {kind})
        bare = re.sub(r"^(?:https?://(?:www\.)?|#)|/$", "", str(value))
        if bare != "." and not (bare and mentions(conversation.known, bare)):
            return Doubt(name, topic, invented=True)
        return Doubt(name, topic, invented=False) if _is_other_thing(name, kind, bare, conversation) else None
    if not isinstance(value, str):
        # A calculation may take common knowledge, such as the 52 cards of a deck.
        invented = verbs.verb(tool) not in verbs.COMPUTING
        return Doubt(name, topic, invented) if _is_made_up(value, call, conversation) else None
    if re.search(FORMULA, value) and verbs.verb(tool) in verbs.COMPUTING:
        given, topic = words.quantities(conversation.known), words.content(f"{value} {conversation.wish}")
        if len(call.arguments) == 1 and words.content(" ".join(re.findall(VARIABLE, value))) - {"pi"}:
            return Doubt(name, topic, invented=True)
        if any(not follows_from(number, given) for number in words.numbers(value) - _CONSTANTS) or any(
            words.content(value) & words.content(other) for other in conversation.tools if other != tool.name
        ):
            # Once figures have been looked up, another one is no common knowledge.
            return Doubt(
                name, topic, invented=len(call.arguments) == 1 and bool(words.numbers(conversation.now.found))
            )
    elif _stands_for_a_code(name, value, tool, conversation):
        return Doubt(name, topic, invented=False)
    elif not words.content(value) & (words.content(conversation.known) - topic) and not words.numbers(value):
        return Doubt(name, topic, invented=value.strip() in ("", name, *_PLACEHOLDERS))
    return None


def _stands_for_a_code(name: str, value: str, tool: ToolSpec, conversation: Conversation) -> bool:
    """Whether an action is given plain words for something that a lookup is said to tell."""
    if verbs.is_harmless(tool) or re.search(r"\d", value) or mentions(conversation.found, value):
        return False
    topic = words.content(name) - words.stems("body content date day message name note text time title")
    return bool(topic) and any(
        topic <= words.content(other.description)
        and not topic & words.content(" ".join([other.name, *other.parameters.get("properties", ())]))
        for other in filter(verbs.is_harmless, conversation.tools.values())
    )


def _is_other_thing(name: str, kind: Kind, value: str, conversation: Conversation) -> bool:
    """Whether it is a name where an id belongs, or the id of something else."""
    if kind == "email":
        return "@" not in value
    if kind == "path" or kind == "url":
        return False
    results = "\n".join(turn.found for turn in conversation.turns)
    keys = set(re.findall(rf"""(\w+)["']?\s*[:=]\s*["']?{re.escape(value)}\b""", results))
    parameters = {
        key for tool in conversation.tools.values() for key in tool.parameters.get("properties", ())
    }
    if keys and name not in keys and keys <= parameters - {"id"}:
        return True
    return not mentions(results, value) and (" " in value or not re.search(r"\d", value))


def _is_made_up(number: float, call: Call, conversation: Conversation) -> bool:
    """Whether nothing that was said could have led to it."""
    tool = conversation.tools[call.name]
    if follows_from(number, words.quantities(conversation.known)) or phrasing.hints_at_number(
        conversation.wish
    ):
        return False
    unused = words.numbers(conversation.wish) - words.quantities(json.dumps(call.arguments))
    return not unused and (number not in (0, 1) or not tool.parameters.get("required"))


def _notes(tool: ToolSpec, parameter: str, *keys: str) -> str:
    schema = tool.parameters.get("properties", {}).get(parameter)
    return (
        " ".join(str(schema.get(key, "")) for key in keys or ["description"])
        if isinstance(schema, dict)
        else ""
    )
