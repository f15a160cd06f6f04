"""Whether a message wants a call, and of which tool.

The model's own odds come first, but they overlap: it is lukewarm about a casual question that needs a
tool, and keen on a precise one that is only near a tool's subject. So the wording is weighed with them.
All weights are log-odds.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.prompted import phrasing, verbs, words
from treadle.models.prompted.grounding import HANDLE, Doubt, Kind, as_text, kind_of
from treadle.models.prompted.turns import Conversation

_NAMES_A_THING = 4.0  # a file, an id or a sum, which no model can speak of by heart
_PERSONAL = 3.0
_REMARK = _ABOUT_THE_ASSISTANT = -2.0
_IN_THE_INSTRUCTIONS = -8.0  # they speak of the subject, and no tool does
_TOOL_NAMED = 3.0  # for all the words of a tool's name
_OTHER_VERB = -2.0  # an action that the message does not ask for in so many words
# Sharing no word with a tool says little if it is described in five, and much if in twenty.
_UNSHARED_WORD, _FEW_WORDS, _MANY_WORDS = -0.25, 5, 20
ARGUMENTS_GIVEN = 1.0
_NOTHING_GIVEN = -1.0
_FOUND_ALREADY = -6.0  # it asks for a field of the last results
_WORDS_GUESSED, _FIGURES_GUESSED = -4.0, -6.0  # if every required argument is
_OWN_WORD = 2.5  # one that only this tool has
_FITS = 4.0  # the tool takes the kind of thing that the message gives


def leanings(conversation: Conversation, tools: Sequence[ToolSpec]) -> dict[str, float]:
    """How much the wording points to each tool. A small model often takes a neighbour of the right one."""
    wish, said = conversation.wish, phrasing.all_stems(conversation.wish)
    topic = _topic(wish)
    sharing = Counter(word for tool in tools for word in topic & verbs.about(tool))
    kinds = {_kind(handle) for handle in re.findall(rf"(?<!\S)\S+@\w\S*|{HANDLE}", wish)}
    weights = {}
    for tool in tools:
        weight = _OWN_WORD * (
            sum(1 / sharing[word] for word in topic & verbs.about(tool)) + _named(tool, said)
        )
        if verbs.computes(tool) and len(words.numbers(wish)) > 1:
            weight += _FITS if conversation.is_sum else _FITS / 2
        if not verbs.is_harmless(tool) and not said & verbs.own_verbs(tool):
            weight /= 2
        if any(kind_of(name, tool) in kinds for name in tool.parameters.get("required", ())):
            weight += _FITS
        weights[tool.name] = weight + _FITS * (
            tool.name == conversation.last_tool and bool(phrasing.substitute(wish))
        )
    return weights


def from_wording(conversation: Conversation, tool: ToolSpec, offered: Sequence[ToolSpec]) -> float:
    """What speaks for a call of this tool, before its arguments are written."""
    wish, said = conversation.wish, phrasing.all_stems(conversation.wish)
    weight = _NAMES_A_THING * (words.names_a_thing(wish) or conversation.is_sum)
    if verbs.is_harmless(tool):
        rivals = offered  # A lookup may be the first step towards any of them.
        weight += _REMARK if conversation.mood == "remark" else _PERSONAL * phrasing.is_personal(wish)
    else:
        rivals = [tool]
        weight += _OTHER_VERB * (
            verbs.acts(tool) and not said & verbs.own_verbs(tool) and not phrasing.substitute(wish)
        )
    weight += _TOOL_NAMED * max(_named(rival, said) for rival in rivals)
    weight += _ABOUT_THE_ASSISTANT * phrasing.is_about_the_assistant(wish)

    topic = _topic(wish)
    if not (
        conversation.is_sum or _takes_any_subject(tool) or any(topic & verbs.about(one) for one in rivals)
    ):
        described = verbs.about(tool) | words.content(json.dumps(_notes(tool)))
        weight += _UNSHARED_WORD * max(min(len(described), _MANY_WORDS) - _FEW_WORDS, 0)
        if (
            conversation.mood == "question"
            and len(topic & words.content(conversation.instructions)) > len(topic) / 2
        ):
            weight += _IN_THE_INSTRUCTIONS
    return weight


def from_arguments(conversation: Conversation, call: Call, guesses: Sequence[Doubt]) -> float:
    """`guesses` are the arguments that the conversation does not hold and no tool can look up."""
    required = conversation.tools[call.name].parameters.get("required", ())
    guessed = [call.arguments[doubt.parameter] for doubt in guesses if doubt.parameter in required]
    if guessed := [value for value in guessed if not words.is_code(value)]:
        weights = (_WORDS_GUESSED if isinstance(value, str) else _FIGURES_GUESSED for value in guessed)
        return sum(weights) / len(required)
    given, wish = as_text(call.arguments), conversation.wish
    if words.overlap(given, wish):
        return ARGUMENTS_GIVEN
    before = "".join(turn.found for turn in conversation.turns[-2:-1])
    if (
        conversation.mood == "question"
        and not call.arguments
        and words.content(wish) & words.content(" ".join(re.findall(r'"(\w+)":', before)))
    ):
        return _FOUND_ALREADY
    return 0.0 if call.arguments or phrasing.is_personal(wish) else _NOTHING_GIVEN


def _topic(text: str) -> set[str]:
    return words.content(text) - verbs.FINDING - verbs.COMPUTING


def _kind(handle: str) -> Kind:
    return "email" if "@" in handle else "path" if re.search(r"\.[a-z]", handle) else "id"


def _named(tool: ToolSpec, said: set[str]) -> float:
    name = _topic(tool.name)
    return len(name & said) / (len(name) or 1)


def _takes_any_subject(tool: ToolSpec) -> bool:
    return verbs.verb(tool) in verbs.SEARCHING and len(tool.parameters.get("required", ())) == 1


def _notes(tool: ToolSpec) -> list[str]:
    parts = tool.parameters.get("properties", {}).values()
    return [str(part.get("description", "")) for part in parts if isinstance(part, dict)]
