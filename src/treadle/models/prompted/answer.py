"""A small model's last word, checked sentence by sentence against what the tools gave.

Failures are reported from the record and never by the model, which would make up a success.
"""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from treadle.core import notes
from treadle.core.effects import Flow
from treadle.core.events import Text
from treadle.core.messages import Call, Passage, Reply, Said
from treadle.core.relay import relay_text
from treadle.core.request import Request
from treadle.core.text import estimate_tokens, shorten
from treadle.models.forgery import restore
from treadle.models.prompted import phrasing, prompts, verbs, words
from treadle.models.prompted.completion import Completer
from treadle.models.prompted.grounding import mentions
from treadle.models.prompted.planner import Planner
from treadle.models.prompted.turns import NOTHING, Conversation, Turn, has_failed

log = logging.getLogger(__name__)

# Without a limit, a small model can repeat itself for ever.
_SETTINGS = {"temperature": 0, "max_tokens": 1024}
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
UNKNOWN = "I do not know: none of my tools seems to tell that. If one does, name it and I will use it."
CANNOT = "I have not done that: none of my tools seems to fit. If one does, name it and I will use it."


class _Unfounded(Exception):
    """The model was about to say what no tool gave."""

    def __init__(self, figure: bool, fact: bool) -> None:
        self.figure, self.fact = figure, fact  # what it lacked


def answer(model: Completer, conversation: Conversation, planner: Planner | None) -> Flow[Reply]:
    """The reply or, if it turns out to need another fact, the call for that."""
    turn = conversation.now
    if conversation.output:
        reply = yield from _ask(model, conversation)
        return replace(reply, usage=model.usage)
    shown, missing = "", planner.missing if planner else None
    if missing or _failures(turn):
        ending = _report(turn, missing)
    elif not turn.calls and not turn.attached and phrasing.is_errand(conversation.wish):
        ending = CANNOT
    else:
        checker = _Checker(conversation, planner)
        try:
            reply = yield from relay_text(_ask(model, conversation), checker.feed)
            if last := checker.finish():
                yield Text(last)
            shown = checker.passed
            if reply.finish != "stop" or not (untold := _untold(turn, shown)):
                return Reply((Passage(shown),), model.usage, reply.finish)
            ending = f"\n\n{_results(untold)}"
        except _Unfounded as unfounded:
            shown = checker.passed
            model.spend(0, 0, estimate_tokens(shown) + 1)
            if unfounded.fact and planner and (calls := (yield from planner.make_sure(unfounded.figure))):
                return Reply((*([Passage(shown)] if shown else []), *calls), model.usage)
            ending = "\n\n" * bool(shown) + (
                _results(turn.done) or (UNKNOWN if conversation.mood == "question" else CANNOT)
            )
    yield Text(ending)
    return Reply((Passage(shown + ending),), model.usage)


def _ask(model: Completer, conversation: Conversation) -> Flow[Reply]:
    (_, system), *rest = prompts.for_answer(conversation)
    messages = [Said((text,)) if role == "user" else Reply((Passage(text),)) for role, text in rest]
    request = Request(system, messages, output=conversation.output, settings=_SETTINGS | model.settings)
    reply = yield from model.server.chat(request, verbatim=True)
    model.spend(reply.usage.input_tokens, reply.usage.cached_tokens, reply.usage.output_tokens)
    return reply


class _Checker:
    def __init__(self, conversation: Conversation, planner: Planner | None) -> None:
        self._talk, self._held = conversation, ""
        self._can_know = conversation.now.done or (planner and planner.passed_over)
        needs_tool = (
            bool(planner and planner.keen) or words.names_a_thing(conversation.wish) or conversation.is_sum
        )
        self._factual = bool(conversation.now.done) or needs_tool  # If not, figures are general knowledge.
        self.passed = ""
        done = [call for turn in conversation.turns for call in turn.done]
        used = [conversation.tools[call.name] for call in done if call.name in conversation.tools]
        given = json.dumps([call.arguments for call in done])
        self._figures = words.quantities(f"{conversation.known} {given}")
        self._names = words.content(f"{conversation.known} {given}").union(_IMPLIED, *map(verbs.about, used))
        for call in conversation.now.done:  # It may count what it was given.
            size = (
                len(call.result) if isinstance(call.result, list) else len((call.content or "").splitlines())
            )
            self._figures.add(size)
        last = [call for call in conversation.now.done[-1:] if call.name in conversation.tools]
        sums = (call.content or "" for call in last if verbs.computes(conversation.tools[call.name]))
        self._result = words.numbers(" ".join(sums))
        just_used = {call.name for call in conversation.now.done}
        found = conversation.found
        if conversation.mood == "order":  # What was done for an earlier order does not fulfil this one.
            used, found = [tool for tool in used if tool.name in just_used], conversation.now.found
        self._deeds = words.content(found).union(*map(verbs.about, used))
        if any(tool.name in just_used and not verbs.is_harmless(tool) for tool in used):
            # An action was taken, and may be told in any words but those of one that was not.
            others = {verbs.verb(tool) for tool in conversation.tools.values() if tool not in used}
            self._deeds |= verbs.ACTING - others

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
            raise _Unfounded(figure=True, fact=True)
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
            raise _Unfounded(figure, figure or name or refuses)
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


def _is_one_of(number: float, figures: set[float]) -> bool:
    """Rounded, or an hour on the other clock, it is still the same figure."""
    places = len(f"{number:f}".rstrip("0").partition(".")[2])
    return any(
        round(given, places) == number or (max(given, number) <= 24 and given % 12 == number % 12)
        for given in figures
    )


def _untold(turn: Turn, said: str) -> list[Call]:
    """The last step's short results of which nothing new has reached the answer."""

    def facts(text: str) -> set[str | float]:
        return {*words.quantities(text), *words.content(re.sub(r'"\w+":', "", text))}

    earlier = [call.content or "" for step in turn.steps[:-1] for call in step]
    old, told = facts(" ".join([turn.request, *earlier])), facts(said)
    untold = []
    for call in (call for step in turn.steps[-1:] for call in step if call.error is None):
        new = facts(call.content or "") - old - facts(json.dumps(call.arguments))
        if len(new) < _SHORT and any(isinstance(fact, float) for fact in new - {0, 1}) and not new & told:
            untold.append(call)
    return untold


def _unnumbered(text: str) -> str:
    return re.sub(r"(?m)^\s*\d+[.)] ", "", text)


def _failures(turn: Turn) -> list[Call]:
    """The failed calls that no later step made good."""
    return [
        call
        for index, step in enumerate(turn.steps)
        for call in step
        if has_failed(call)
        and not any(
            new.name == call.name and new.error is None for later in turn.steps[index + 1 :] for new in later
        )
    ]


def _report(turn: Turn, missing: tuple[str, str] | None) -> str:
    lines = [shorten((call.content or "").partition("\nUse ")[0], 500) for call in _failures(turn)]
    if missing:
        lines.append(f"I need the right {missing[1]} for {missing[0]}. Can you give it to me?")
    opening = (
        "I could not do all of that."
        if any(call.content not in NOTHING for call in turn.done)
        else "I could not do that."
    )
    return "\n".join(filter(None, [opening, *lines, _results(turn.done)]))


def _results(calls: Sequence[Call]) -> str:
    return "\n".join(f"{notes.spell(call)} {_outcome(call.content or '')}" for call in calls)


def _outcome(content: str) -> str:
    return "found nothing." if content in NOTHING else f"gave: {shorten(content, 2000)}"
