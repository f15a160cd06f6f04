"""Check a small model's answer, sentence by sentence, against what the tools gave."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Sequence

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.models.forgery import restore
from treadle.models.prompted import phrasing, verbs, words
from treadle.models.prompted.grounding import mentions
from treadle.models.prompted.turns import Conversation, Turn

log = logging.getLogger(__name__)

_SENTENCE_END = re.compile(r"\D[.!?](?=\s)|[.!?](?= [A-Z])|\n")
_CLAIM = re.compile(
    r"(?i)\b(?:I(?:'ve|'ll|'m| have| will| am)?|and|ha(?:s|ve) been|is now|will be|was|were)"
    r"(?: (?:just|now|also|already|successfully))* (\w+)"
)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+|(?<= [\"'])[^\"'\n]+(?=[\"'])")  # or what is quoted
# Names that follow from a date, a unit or a code.
_IMPLIED = words.stems(
    "monday tuesday wednesday thursday friday saturday sunday january february march april may june july "
    "august september october november december celsius fahrenheit time universal coordinated standard "
    "dollar euro yen pound inc"
)
_REFUSAL = re.compile(
    r"(?i)\bI (?:can't|cannot|don't have|do not have) (?:assist|access|the ability|real-time)"
)
_IRREGULAR = {"sent": "send", "paid": "pay", "made": "make", "bought": "buy", "sold": "sell"}
_IRREGULAR |= {"wrote": "write", "written": "write", "froze": "freeze", "frozen": "freeze"}
_SHORT = 30  # words and numbers


class Unfounded(Exception):
    """The model was about to say what no tool gave."""

    def __init__(self, figure: bool, fact: bool) -> None:
        self.figure, self.fact = figure, fact  # what it lacked


class Checker:
    """`needs_tool` is whether the model wanted a call, and `has_lookup` whether it passed one over."""

    def __init__(self, conversation: Conversation, needs_tool: bool, has_lookup: bool) -> None:
        self._talk, self._held, self.passed = conversation, "", ""
        now = conversation.now.done
        self._can_know = bool(now) or has_lookup
        # Otherwise a figure is general knowledge.
        self._factual = (
            bool(now) or needs_tool or words.names_a_thing(conversation.wish) or conversation.is_sum
        )

        done = [call for turn in conversation.turns for call in turn.done]
        given = f"{conversation.known} {json.dumps([call.arguments for call in done])}"
        self._figures = words.quantities(given) | {_size(call) for call in now}
        self._names = words.content(given).union(_IMPLIED, *map(verbs.about, _tools_of(done, conversation)))
        self._deeds = _deeds(conversation, done)
        calculated = any(map(verbs.computes, _tools_of(now[-1:], conversation)))
        self._result = words.numbers(now[-1].content or "") if calculated else set()

    def feed(self, text: str) -> str:
        """The whole sentences so far, if they hold up."""
        self._held += text
        if self._lacks_result(self._held):
            return ""
        end = max((found.end() for found in _SENTENCE_END.finditer(self._held)), default=0)
        whole, self._held = self._held[:end], self._held[end:]
        return self._check(whole)

    def finish(self) -> str:
        if self._lacks_result(self._held):
            raise Unfounded(figure=True, fact=True)
        return self._check(self._held)

    def _lacks_result(self, text: str) -> bool:
        """The model may give one of a calculation's inputs as its result."""
        said = words.numbers(self.passed + text)
        return bool(self._result) and not any(_is_one_of(number, self._result) for number in said)

    def _check(self, text: str) -> str:
        figure = self._factual and not all(
            _is_one_of(one, self._figures) for one in words.numbers(_unnumbered(text))
        )
        echo = bool(self._talk.now.done) and words.split(text) == words.split(self._talk.wish) != []
        echo = echo and words.numbers(text) <= words.numbers(self._talk.wish)
        refuses = bool(self._can_know and _REFUSAL.search(text))
        name = bool(self._talk.now.done) and not self._names >= words.content(" ".join(_NAME.findall(text)))
        if figure or name or echo or refuses or any(self._is_empty(claim) for claim in _CLAIM.finditer(text)):
            log.debug("unfounded: %r", text)
            raise Unfounded(figure, figure or name or refuses)
        text = restore(self._turned_round(text) if self._talk.now.done else text)
        self.passed += text
        return text

    def _turned_round(self, text: str) -> str:
        """The model copies "my order" from the request."""

        def yours(found: re.Match[str]) -> str:
            copied = mentions(self._talk.wish, found[0]) and not mentions(self._talk.found, found[0])
            quoted = text.count('"', 0, found.start()) % 2
            return (
                f"{'Your' if found[0][0] == 'M' else 'your'} {found[1]}"
                if copied and not quoted
                else found[0]
            )

        return re.sub(r"\b[Mm]y (\w+)", yours, text)

    def _is_empty(self, claim: re.Match[str]) -> bool:
        deed = words.stem(_IRREGULAR.get(claim[1].lower(), claim[1].lower()))
        if claim[0].lower().startswith("and") and not (
            claim.string.startswith("I") and claim[1].endswith("ed")
        ):
            return False
        at_work = phrasing.asks_for_action(self._talk.wish) or any(turn.calls for turn in self._talk.turns)
        if claim[0][0] != "I" and not at_work:  # "It was opened in 1889" is no claim to have done it.
            return False
        actions = (tool for tool in self._talk.tools.values() if not verbs.is_harmless(tool))
        possible = verbs.ACTING.union(map(verbs.verb, actions))
        return deed in possible - self._deeds - {words.stem("write")}


def _tools_of(calls: Sequence[Call], conversation: Conversation) -> list[ToolSpec]:
    return [conversation.tools[call.name] for call in calls if call.name in conversation.tools]


def _size(call: Call) -> int:
    """The model may count what it was given."""
    return len(call.result) if isinstance(call.result, list) else len((call.content or "").splitlines())


def _deeds(conversation: Conversation, done: Sequence[Call]) -> set[str]:
    """The words in which what was done may be told."""
    found, just_used = conversation.found, _tools_of(conversation.now.done, conversation)
    used = _tools_of(done, conversation)
    if conversation.mood == "order":  # What was done for an earlier order does not fulfil this one.
        used, found = just_used, conversation.now.found
    deeds = words.content(found).union(*map(verbs.about, used))
    if all(map(verbs.is_harmless, just_used)):
        return deeds
    # An action was taken, and may be told in any words but those of one that was not.
    return deeds | verbs.ACTING - {
        verbs.verb(tool) for tool in conversation.tools.values() if tool not in used
    }


def _is_one_of(number: float, figures: set[float]) -> bool:
    """Rounded, or an hour on the other clock, it is still the same figure."""
    places = len(f"{number:f}".rstrip("0").partition(".")[2])
    return any(
        round(given, places) == number or (max(given, number) <= 24 and given % 12 == number % 12)
        for given in figures
    )


def left_untold(turn: Turn, said: str) -> list[Call]:
    """The last step's short results of which nothing new has reached the answer."""

    def facts(text: str) -> set[str | float]:
        return {*words.quantities(text), *words.content(re.sub(r'"\w+":', "", text))}

    earlier = [call.content or "" for step in turn.steps[:-1] for call in step]
    old, told = facts(" ".join([turn.request, *earlier])), facts(said)
    # The model adds lookups such as the clock to its plan, and rightly ignores them.
    found_elsewhere = len(turn.done) > 1 and words.numbers(said) - words.numbers(turn.request)
    untold = []
    for call in (call for step in turn.steps[-1:] for call in step if call.error is None):
        if found_elsewhere and not call.arguments and not words.overlap(call.name, turn.request):
            continue
        new = facts(call.content or "") - old - facts(json.dumps(call.arguments))
        if len(new) < _SHORT and any(isinstance(fact, float) for fact in new - {0, 1}) and not new & told:
            untold.append(call)
    return untold


def _unnumbered(text: str) -> str:
    return re.sub(r"(?m)^\s*\d+[.)] ", "", text)
