"""Put right the slips of a small model whose correction the conversation shows."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.jsontext import load
from treadle.models.prompted import words
from treadle.models.prompted.grounding import FORMULA, kind_of, leaves, mentions
from treadle.models.prompted.turns import Conversation

_MOST_LOOKALIKES = 30


def mend(call: Call, conversation: Conversation) -> Call:
    tool, found, arguments = conversation.tools[call.name], conversation.now.found, {}
    for name, value in call.arguments.items():
        kind = kind_of(name, tool, str(value)) if isinstance(value, str | int) else None
        if kind == "path":
            value = _known_tail(str(value), conversation.known)
        elif kind:
            offered = _values_of(name if kind == "id" else kind, found)
            guessed = not mentions(found, str(value)) and not mentions(conversation.told, str(value))
            if offered and (guessed or str(value).replace(" ", "").isalpha()) and value not in offered:
                value = offered[0]
            value = _best_fitting(value, tool, conversation)
        elif isinstance(value, str) and words.verb(tool) in words.COMPUTING and re.search(FORMULA, value):
            value = _filled_in(value, conversation)
        arguments[name] = value
    return replace(call, arguments=arguments)


def lookalikes(value: str, text: str) -> list[str]:
    """What else in the text has this value's shape, as META has that of FB. For an id, any id will do."""
    shapes = ("[A-Z]+", "[a-z]+", r"\d+")
    runs = re.findall(f"(?s){'|'.join(shapes)}|.", value)
    shape = "".join(next((one for one in shapes if re.fullmatch(one, run)), re.escape(run)) for run in runs)
    alike = [one for one in re.findall(rf"(?<!\w){shape}(?!\w)", text) if one != value and len(one) > 1]
    ids = re.findall(r'(?:"id|_id|Id)": ?"([^"\\]+)"', text) if words.names_a_thing(value) else []
    return list(dict.fromkeys(alike or ids))[:_MOST_LOOKALIKES]


def _values_of(key: str, found: str) -> list[Any]:
    """The strings and numbers that results give under this JSON key."""
    return [load(text) for text in re.findall(rf'"{re.escape(key)}": ?("[^"\\]*"|-?\d+(?:\.\d+)?)', found)]


def _filled_in(formula: str, conversation: Conversation) -> str:
    """Replace a name such as the one in "37 * price" by the figure that was looked up."""
    found = conversation.now.found

    def figure(name: re.Match[str]) -> str:
        figures = _values_of(name[1], found) or list(words.numbers(found))
        return f"{figures[0]:.15g}" if len(figures) == 1 and not isinstance(figures[0], str) else name[0]

    return re.sub(r"\b([A-Za-z_]{3,})(?=\s*(?:[-+*/^)]|$))", figure, formula)


def _best_fitting(value: str | int, tool: ToolSpec, conversation: Conversation) -> Any:
    """Small models take the first of a list. Take the record that the request describes, or "" if none."""
    turn = conversation.now
    taken = {leaf for call in turn.done if call.name == tool.name for leaf in leaves(call.arguments)}
    for records in (records for call in reversed(turn.done) for records in _lists_in(call.content or "")):
        key = next((key for record in records for key in record if record[key] == value), None)
        if key is None or mentions(conversation.told, str(value)):
            continue
        topic = words.content(conversation.wish) | words.numbers(conversation.wish)
        fits = {}
        for record in records:
            text = " ".join(map(str, leaves(record)))
            if isinstance(record.get(key), str | int) and record[key] not in taken:
                fits[record[key]] = len(topic & (words.content(text) | words.numbers(text)))
        best = max(fits, key=lambda one: (fits[one], one == value), default=value)
        unsure = len(fits) > 1 and not fits[best] and words.acts(tool) and not words.ranks(conversation.wish)
        return "" if unsure else best
    return value


def _lists_in(text: str) -> list[list[dict[str, Any]]]:
    try:
        value = load(text)
    except ValueError:
        return []
    lists = [one for one in (value.values() if isinstance(value, dict) else [value]) if isinstance(one, list)]
    return [[record for record in one if isinstance(record, dict)] for one in lists]


def _known_tail(path: str, known: str) -> str:
    """Small models put a file that they were told of in a folder such as /home/user."""
    parts = path.split("/")
    tails = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((tail for tail in tails if tail and mentions(known, tail)), path)
