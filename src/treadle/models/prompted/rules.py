"""Which calls a request allows and which it still needs, judged without the model."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.core.turn import identity
from treadle.models.prompted import phrasing, verbs, words
from treadle.models.prompted.grounding import (
    FORMULA,
    HANDLE,
    Doubt,
    as_text,
    follows_from,
    kind_of,
    leaves,
    mentions,
)
from treadle.models.prompted.turns import Conversation


class Rules:
    def __init__(self, conversation: Conversation, offered: Sequence[ToolSpec]) -> None:
        self._talk, self._turn, self._offered = conversation, conversation.now, offered

    def first_choices(self) -> list[ToolSpec]:
        """A question leaves out the actions. An order leaves out those of another kind than it asks for."""
        said = phrasing.all_stems(self._talk.wish)
        asked = verbs.senses(said)
        kinds = {tool.name: verbs.senses({verbs.verb(tool)}) for tool in self._offered if verbs.acts(tool)}
        left_out = set()
        if self._talk.mood == "question":
            left_out = {name for name in kinds if not self._is_standing_order(self._talk.tools[name])}
        elif any(kind & asked for kind in kinds.values()):
            left_out = {name for name, kind in kinds.items() if kind and not kind & asked}
            left_out = {name for name in left_out if not said & verbs.own_verbs(self._talk.tools[name])}
        return [tool for tool in self._offered if tool.name not in left_out]

    def _may_answer(self, tool: ToolSpec) -> bool:
        """Whether a tool that is not known to be harmless may be tried on a question."""
        if verbs.acts(tool):
            return False
        named = words.content(tool.name) <= words.content(self._talk.wish)
        # Where lookups are marked, or have been made, what is left is more likely an action.
        return named or not (
            any(map(verbs.is_harmless, self.used())) or any(one.read_only for one in self._offered)
        )

    def _is_standing_order(self, tool: ToolSpec) -> bool:
        """Whether the instructions speak of the tool, and so may call for it when the user does not."""
        return set() < words.content(tool.name) <= words.content(self._talk.instructions)

    def is_left_over(self, call: Call) -> bool:
        """Whether it is an action for an earlier message, to which this one does not point."""
        wish, given = self._talk.wish, as_text(call.arguments)
        earlier = " ".join(turn.request for turn in self._talk.turns[:-1])
        was_said = all(mentions(earlier, leaf) for leaf in leaves(call.arguments) if isinstance(leaf, str))
        points_back = re.search(
            r"(?i)\b(?:it|that|this|them|ones?|yes|ok|okay|sure|ahead|again|same)\b", wish
        )
        return (
            bool(earlier)
            and was_said
            and not (points_back or words.overlap(wish, given) or self.is_hinted_at(call))
        )

    def is_recap(self, call: Call) -> bool:
        """Whether it only repeats an earlier request's call, with which a model may open its plan."""
        repeats = any(identity(call) == identity(old) for turn in self._talk.turns[:-1] for old in turn.done)
        given = as_text(call.arguments)
        return repeats and bool(given) and not words.overlap(self._talk.wish, given)

    def is_allowed(self, call: Call) -> bool:
        """No call is made twice for one request. No action is taken, or repeated, unasked."""
        if identity(call) in map(identity, self._turn.calls):
            return False
        tool, wish = self._talk.tools[call.name], self._talk.wish
        if verbs.is_harmless(tool):
            values = [str(value) for value in call.arguments.values() if isinstance(value, str)]
            is_no_sum = (
                verbs.computes(tool) and len(call.arguments) == len(values) == 1 and values[0].isdigit()
            )
            return not (is_no_sum and self._turn.done)
        forbidden = words.content(self._turn.request) - words.content(wish)
        unasked = self._talk.mood == "remark" or (
            self._talk.mood == "question" and not self._may_answer(tool)
        )
        if verbs.verb(tool) in forbidden or (unasked and not self._is_standing_order(tool)):
            return False
        if any(identity(call) == identity(old) for turn in self._talk.turns for old in turn.done):
            named = all(mentions(wish, str(leaf)) for leaf in leaves(call.arguments))
            again = re.search(r"(?i)\b(?:again|another|once more)\b", wish) and self._talk.mood == "order"
            return bool(again) or (named and phrasing.asks_for_action(wish))
        return True

    def is_hinted_at(self, call: Call) -> bool:
        """The smallest models go on down the list of tools, so a further action needs a hint."""
        tool, wish = self._talk.tools[call.name], self._talk.wish
        same_sense = phrasing.all_stems(wish) & verbs.own_verbs(tool)
        given = as_text(call.arguments)
        named = words.content(wish) & verbs.about(tool) or words.numbers(wish) & words.numbers(given)
        return verbs.is_harmless(tool) or bool(named or same_sense)

    def names_arguments(self, call: Call) -> bool:
        """Whether it is for a file, an id or a proper name, and not for some ordinary word of the request."""
        given = as_text(call.arguments)
        return words.names_a_thing(given) or given != given.lower()

    def is_fair_retry(self, call: Call, failed: Call) -> bool:
        """Another wording is worth a try. Another thing, amount or setting is not what was asked for."""
        tool = self._talk.tools[call.name]

        def is_fair(name: str, new: Any, old: Any) -> bool:
            exact = kind_of(name, tool, str(new))
            if verbs.is_harmless(tool):
                return not exact or mentions(failed.content or "", str(new))
            if exact or not (isinstance(new, str) and isinstance(old, str)):
                return False
            return words.overlap(new, old)

        changes = ((name, new, failed.arguments.get(name)) for name, new in call.arguments.items())
        return self.is_allowed(call) and all(
            new == old or is_fair(name, new, old) for name, new, old in changes
        )

    def waits_for(self, call: Call, doubts: Sequence[Doubt], ready: Sequence[Call]) -> bool:
        """Whether it holds what may be a guess at the result of a call before it."""
        tool, before = self._talk.tools[call.name], self._talk.tools[ready[-1].name]
        if not verbs.is_harmless(before) or (tool is before and not verbs.computes(tool)):
            return False
        values = list(leaves(call.arguments))
        if verbs.acts(tool):
            text = " ".join(value for value in values if isinstance(value, str))
            if words.content(text) - words.content(self._talk.known):
                return True
        given = words.quantities(self._talk.known)
        formula = str(values[0]) if verbs.computes(tool) and len(values) == 1 else ""
        if re.search(FORMULA, formula) and len(words.numbers(formula) & given) < 2:
            return True
        figures = (value for value in values if type(value) in (int, float))
        guessed = any(not follows_from(figure, given | {0, 1}) for figure in figures)
        if guessed and not phrasing.hints_at_number(self._talk.wish):
            return True
        return any(
            doubt.parameter not in ready[-1].arguments and not words.is_code(call.arguments[doubt.parameter])
            for doubt in doubts
        )

    def is_baseless(self, call: Call, doubts: Sequence[Doubt]) -> bool:
        """Whether it is a calculation of which nothing came from the request: a sign of the wrong tool."""
        tool = self._talk.tools[call.name]
        return verbs.computes(tool) and 1 < len(doubts) == len(call.arguments)

    def misdirected(self, fruitless: Call) -> ToolSpec | None:
        """Another lookup for an id that the user gave, if the one that was tried may be for other things."""
        tool, wish = self._talk.tools.get(fruitless.name), self._talk.wish
        given = [
            name
            for name, value in fruitless.arguments.items()
            if isinstance(value, str) and words.names_a_thing(value) and mentions(wish, value)
        ]
        if (
            tool is None
            or not verbs.is_harmless(tool)
            or not given
            or kind_of(given[0], tool) not in ("id", None)
        ):
            return None
        if (words.content(given[0]) - {"id"}) & words.content(wish):
            return None
        fits = {}
        for other in filter(verbs.is_harmless, self.unused()):
            if [kind_of(name, other) for name in other.parameters.get("required", ())] == ["id"]:
                fits[other.name] = len(words.content(wish) & verbs.about(other))
        best = max(fits, key=fits.__getitem__, default="")
        return self._talk.tools[best] if fits.get(best) else None

    def is_blocked(self, call: Call, doubts: Sequence[Doubt], goals: Sequence[str] = ()) -> bool:
        return any(doubt.invented or self.sources(call, doubt, goals) for doubt in doubts)

    def sources(self, call: Call, doubt: Doubt, goals: Sequence[str]) -> list[ToolSpec]:
        """The harmless tools that are most likely to give the doubted argument."""
        goal = self._talk.tools[call.name]
        exact = kind_of(doubt.parameter, goal, str(call.arguments.get(doubt.parameter)))
        scores: dict[str, float] = {}
        # A sum may need several figures from one tool.
        for tool in self._offered if verbs.computes(goal) and doubt.invented else self.unused():
            needs = tool.parameters.get("required", ())
            if tool.name in (call.name, *goals) or not verbs.is_harmless(tool) or verbs.computes(tool):
                continue
            # An ordinary word may be the model's fair knowledge, unless a tool is said to tell it.
            takes_it = doubt.topic & words.content(" ".join(needs)) or words.is_code(
                call.arguments[doubt.parameter]
            )
            if doubt.parameter in needs or (takes_it and not exact and not verbs.computes(goal)):
                continue
            scores[tool.name] = 2 * len(doubt.topic & verbs.about(tool))
            scores[tool.name] += tool in self.used()
            if verbs.computes(goal) and not needs and phrasing.is_personal(self._talk.wish):
                scores[tool.name] += 0.5
            if exact or doubt.invented:
                related = words.content(f"{goal.name} {self._talk.wish}") & verbs.about(tool)
                scores[tool.name] += bool(related) + (verbs.verb(tool) in verbs.SEARCHING) / 2
        best = max(scores.values(), default=0)
        return [self._talk.tools[name] for name, score in scores.items() if score == best > 0]

    def still_wanted(self) -> list[ToolSpec]:
        """The tools that the request points to, in words or numbers that no call so far accounts for."""
        wish, done = self._talk.wish, self._turn.done
        used = self.used()
        given = json.dumps([call.arguments for call in done], ensure_ascii=False)
        unanswered = words.content(wish) - words.content(f"{given} {self._turn.found}") - verbs.FINDING
        unanswered = unanswered.difference(*map(verbs.about, used))
        clauses_left = phrasing.clause_count(wish) > len(done)
        if any(map(verbs.computes, used[-1:])) and not clauses_left:
            unanswered = set()  # A calculation leads to no lookup: "times" is not about the time.

        def is_wanted(tool: ToolSpec) -> bool:
            if verbs.computes(tool):
                return bool(self.unused_numbers(done) and words.numbers(self._turn.found))
            if verbs.is_harmless(tool):
                return bool(unanswered & verbs.about(tool))
            if phrasing.substitute(wish):
                return tool.name == self._talk.last_tool
            return any(_is_ordered(tool, *command, used) for command in phrasing.commands(wish))

        others = [tool for tool in self.unused() if not verbs.computes(tool)]
        if wanted := list(filter(is_wanted, [*others, *self.calculators()])):
            return wanted
        if not any(map(verbs.is_harmless, used)) and phrasing.has_question(wish):
            return list(filter(verbs.is_harmless, others))
        if all(map(verbs.is_harmless, used)) and self._found_only_a_handle():
            return self.openers()
        return [
            tool
            for tool in used[-1:]
            if clauses_left and verbs.is_harmless(tool) and not verbs.computes(tool)
        ]

    def _found_only_a_handle(self) -> bool:
        """Whether the last result tells where one thing is, and nothing else that is new."""
        text = re.sub(r'"\w+":', "", self._turn.done[-1].content or "") if self._turn.done else ""
        rest, handles = re.subn(HANDLE, "", text)
        return (
            handles == 1 and not words.numbers(rest) and words.content(rest) <= words.content(self._talk.told)
        )

    def calculators(self) -> list[ToolSpec]:
        """Those that have not been used since the last lookup."""
        tools = {tool.name: tool for tool in self._offered if verbs.computes(tool)}
        since = {call.name for call in takewhile(lambda call: call.name in tools, reversed(self._turn.calls))}
        return [tool for name, tool in tools.items() if name not in since]

    def openers(self) -> list[ToolSpec]:
        """The unused lookups that take only ids or paths, as a result may have given."""
        return [
            tool
            for tool in filter(verbs.is_harmless, self.unused())
            if (needs := tool.parameters.get("required")) and all(kind_of(name, tool) for name in needs)
        ]

    def used(self) -> list[ToolSpec]:
        return [self._talk.tools[call.name] for call in self._turn.done if call.name in self._talk.tools]

    def unused(self) -> list[ToolSpec]:
        called = {call.name for call in self._turn.calls}
        return [tool for tool in self._offered if tool.name not in called]

    def unused_numbers(self, calls: Sequence[Call]) -> set[float]:
        given = json.dumps([call.arguments for call in calls])
        # A search for "3 bags of tea" ignores the 3.
        used = words.quantities(re.sub(r'"\d+ [a-z]+ ', "", given))
        return {number for number in words.numbers(self._talk.wish) if not follows_from(number, used)}


def _is_ordered(tool: ToolSpec, verb: str, command: set[str], used: Sequence[ToolSpec]) -> bool:
    """Whether the command has the tool's verb, and fits it better than any action that was taken."""
    fit = len(command & verbs.about(tool))
    rivals = (other for other in used if not verbs.is_harmless(other))
    has_verb = verb == verbs.verb(tool) or (verb in verbs.ACTING & verbs.about(tool) and fit > 1)
    return has_verb and all(fit > len(command & verbs.about(rival)) for rival in rivals)
