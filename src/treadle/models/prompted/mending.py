"""Put right the slips of a small model whose correction the conversation shows."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.jsontext import load
from treadle.models.prompted import phrasing, verbs, words
from treadle.models.prompted.grounding import FORMULA, HANDLE, VARIABLE, as_text, kind_of, leaves, mentions
from treadle.models.prompted.turns import Conversation

_MOST_LOOKALIKES = 30


def mend(call: Call, conversation: Conversation) -> Call:
    tool, found, arguments = conversation.tools[call.name], conversation.now.found, {}
    searched = " ".join(str(old.arguments) for old in conversation.now.done)
    for name, value in call.arguments.items():
        kind = kind_of(name, tool, str(value)) if isinstance(value, str | int) else None
        if kind == "path":
            value = _known_tail(str(value), conversation.known)
        elif kind == "id" and (given := _whole_id(str(value), conversation)):
            value = given
        elif kind:
            offered = _values_of(name if kind == "id" else kind, found)
            guessed = not mentions(found, str(value)) and not mentions(conversation.told, str(value))
            if offered and (guessed or str(value).replace(" ", "").isalpha()) and value not in offered:
                value = offered[0]
            value = _best_fitting(value, tool, conversation)
        elif isinstance(value, str) and verbs.verb(tool) in verbs.COMPUTING and re.search(FORMULA, value):
            value = _filled_in(value, conversation)
        elif isinstance(value, str) and not verbs.is_harmless(tool) and re.fullmatch(HANDLE, value):
            value = _best_fitting(value, tool, conversation)
        elif isinstance(value, str) and not verbs.is_harmless(tool) and not re.search(r"\d", value):
            codes = {code for code in _values_of(name, found) if re.fullmatch(HANDLE, str(code))}
            value = codes.pop() if len(codes) == 1 and mentions(searched, value) else value
        elif isinstance(value, str) and verbs.is_harmless(tool) and len(call.arguments) == 1:
            new = phrasing.substitute(conversation.wish)
            stale = any(
                old.arguments == call.arguments for turn in conversation.turns[:-1] for old in turn.done
            )
            value = (
                new
                if stale and words.content(new) - words.content(f"{value} {conversation.found}")
                else value
            )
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


def _whole_id(value: str, conversation: Conversation) -> str:
    """The id that the user gave, if the model has lost its letters."""
    given = [
        one for one in re.findall(HANDLE, conversation.wish) if words.names_a_thing(one) and "." not in one
    ]
    cut = [one for one in given if one != value and re.sub(r"^\D+", "", one) == value]
    return cut[0] if cut else ""


def _values_of(key: str, found: str) -> list[Any]:
    """The strings and numbers that results give under this JSON key."""
    return [load(text) for text in re.findall(rf'"{re.escape(key)}": ?("[^"\\]*"|-?\d+(?:\.\d+)?)', found)]


def _filled_in(formula: str, conversation: Conversation) -> str:
    """Replace a name such as the one in "37 * price" by the figure that was looked up."""

    def figure(name: re.Match[str]) -> str:
        others = words.content(" ".join(re.findall(VARIABLE, formula))) - words.content(name[1])
        own = (call for call in conversation.now.done if not others & words.content(str(call.arguments)))
        text = "\n".join(call.content or "" for call in own)
        figures = _values_of(name[1], text) or list(words.numbers(text))
        return f"{figures[0]:.15g}" if len(figures) == 1 and not isinstance(figures[0], str) else name[0]

    return re.sub(VARIABLE, figure, formula)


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
            text = as_text(record)
            if isinstance(record.get(key), str | int) and record[key] not in taken:
                fits[record[key]] = len(topic & (words.content(text) | words.numbers(text)))
        best = max(fits, key=lambda one: (fits[one], one == value), default=value)
        sure = fits.get(best) or verbs.is_harmless(tool) or _any_will_do(tool, len(fits), conversation)
        return best if sure else ""
    return value


def _any_will_do(tool: ToolSpec, records: int, conversation: Conversation) -> bool:
    """Whether the request picks by rank, or asks for "a flight", or for "my order" when there is one."""
    things = verbs.about(tool) - verbs.own_verbs(tool)
    searched = words.content(" ".join(str(call.arguments) for call in conversation.now.done))
    return phrasing.ranks(conversation.wish) or any(
        (words.stem(thing) in things or thing == "it")
        and (
            before in ("a", "an")
            or (records == 1 and words.content(before) <= searched | verbs.own_verbs(tool))
        )
        for before, thing in pairwise(words.split(conversation.wish))
    )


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
