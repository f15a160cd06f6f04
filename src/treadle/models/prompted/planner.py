"""Decide a small model's next calls.

Such a model is good at naming the tool that a request is finally about, and bad at the way there. So
the planner works backwards: a call with a made-up argument is held back as a goal, and a tool that
can look the argument up goes first. Goals travel in the calls' `native` field, so that they are
saved with the conversation and nothing is kept here between steps.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile

from treadle.core import notes
from treadle.core.effects import Flow
from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.core.turn import identity
from treadle.models.prompted import intent, phrasing, prompts, verbs, words
from treadle.models.prompted.completion import Completer
from treadle.models.prompted.grounding import Doubt, mentions, takes_prose, vet
from treadle.models.prompted.mending import lookalikes, mend
from treadle.models.prompted.rules import Rules
from treadle.models.prompted.turns import NOTHING, ON_SPEC, Conversation, has_failed
from treadle.models.prompted.writer import Writer

log = logging.getLogger(__name__)

# The log-odds that a call needs. SmolLM2-1.7B, known by its size, leans towards one; others get even odds.
_THRESHOLDS = {1_711_376_384: 1.5}
_KEEN = 2.0  # so far above the threshold, the model does not think that it knows the answer
# Small models close a list of calls too soon. These log-odds are enough while some of the request is left.
_WITH_COMMANDS_LEFT, _WITH_NUMBERS_LEFT = -4, -3
_MOST_CALLS = 12
_MOST_LOOKUPS = 3
_GOALS = "goals"


def start_planner(model: Completer, conversation: Conversation) -> Flow[Planner]:
    recent = " ".join(turn.request for turn in conversation.turns[-2:])
    tools = prompts.relevant(list(conversation.tools.values()), recent)
    messages = prompts.for_calls(conversation, tools)
    prompt = yield from model.render(messages)
    opening, system, _ = prompt.partition(messages[0][1])
    if model.server.prefix == "local" and system:
        from treadle.models.local.prefixes import load_prefix

        yield from load_prefix(model.server, opening + system)
    return Planner(Writer(model, prompt), conversation, tools, _THRESHOLDS.get(model.size, 0.0))


class Planner:
    def __init__(
        self,
        writer: Writer,
        conversation: Conversation,
        tools: list[ToolSpec],
        threshold: float,
    ) -> None:
        self._writer, self._tools, self._threshold = writer, tools, threshold
        self._talk, self._turn = conversation, conversation.now
        self._rules = Rules(conversation, tools)
        self.keen = False  # whether the model itself wanted a call
        self.passed_over: ToolSpec | None = None  # a lookup with no arguments, which it did not want enough
        self.missing: tuple[str, str] | None = None  # a tool, and the argument for which it has no value

    def next_calls(self) -> Flow[list[Call]]:
        """An empty list means that it is time to answer."""
        if not self._turn.steps:
            return (yield from self._begin())
        last = self._turn.steps[-1]
        goals = [name for name in (last[-1].native or {}).get(_GOALS, ()) if name in self._talk.tools]
        if failed := [call for call in last if has_failed(call) and call.name in self._talk.tools]:
            return (yield from self._recover(failed[0], goals))
        for index, goal in enumerate(goals):
            if (calls := (yield from self._pursue(goal, goals[index + 1 :]))) or self.missing:
                return calls
        if last[-1].content in NOTHING and (other := self._rules.misdirected(last[-1])) is not None:
            return (yield from self._extend([other]))
        return (yield from self._extend(self._rules.still_wanted(), pointed_to=True))

    def make_sure(self, figure: bool) -> Flow[list[Call]]:
        """A call in place of an answer that was about to give a figure or a name of the model's own."""
        if self.passed_over and not self._turn.steps and not figure:
            return [Call("", self.passed_over.name, {})]
        calculators = self._rules.calculators() if figure else []
        only_looked = self._turn.done and all(map(verbs.is_harmless, self._rules.used()))
        openers = self._rules.openers() if only_looked else []
        return (yield from self._extend(openers)) or (yield from self._extend(calculators))

    def _begin(self) -> Flow[list[Call]]:
        plan = yield from self._plan()
        log.debug("plan: %s", plan)
        if not phrasing.substitute(self._talk.wish):
            plan = list(dropwhile(self._rules.is_recap, plan)) or plan
        asked = [call for call in plan if call.name == plan[0].name or self._rules.is_hinted_at(call)]
        # Mending can make two calls the same, or one the same as an earlier one.
        distinct = {identity(call): (call, doubts) for call, doubts in map(self._vet, asked)}
        vetted = [
            (call, doubts)
            for call, doubts in distinct.values()
            if self._rules.is_allowed(call) and not self._rules.is_left_over(call)
        ]
        if len(vetted) == 1 and self._rules.is_baseless(*vetted[0]):
            others = (tool for tool in self._tools if tool.name != plan[0].name and verbs.is_harmless(tool))
            topic = words.content(self._talk.wish)
            if calls := (yield from self._extend([tool for tool in others if topic & verbs.about(tool)])):
                return calls
        ready: list[Call] = []
        for index, (call, doubts) in enumerate(vetted):
            later = [call.name for call, _ in vetted[index + 1 :]]
            if ready and (self._rules.is_blocked(call, doubts) or self._rules.waits_for(call, doubts, ready)):
                return _with_goals(ready, [call.name, *later])
            if self._rules.is_blocked(call, doubts):
                return (yield from self._look_up(call, doubts, later))
            ready.append(call)
        return ready

    def _plan(self) -> Flow[list[Call]]:
        """The calls that the model would make at once, if the message wants any."""
        if not (tools := self._rules.first_choices()):
            return []
        names = dict.fromkeys((tool.name for tool in tools), 0.0)
        eagerness = yield from self._writer.eagerness(list(names))
        tool = self._talk.tools[(yield from self._writer.name([], intent.leanings(self._talk, tools)))]
        wording = intent.from_wording(self._talk, tool, self._tools)
        lead = eagerness + wording - self._threshold
        self.keen = eagerness > self._threshold + _KEEN
        if verbs.is_harmless(tool) and not tool.parameters.get("required") and self._talk.mood == "question":
            self.passed_over = tool
        log.debug("eagerness %.1f, wording %.1f for %s", eagerness, wording, tool.name)
        if lead + intent.ARGUMENTS_GIVEN <= 0:
            return []
        plan = [(yield from self._writer.call([], tool))]
        if plan[0].problem and not takes_prose(tool):
            return []  # It was making up figures without end.
        call, doubts = self._vet(plan[0])
        # What is plainly invented is asked for, so long as the call is wanted at all.
        guesses = [one for one in doubts if not one.invented and not self._rules.sources(call, one, ())]
        arguments = intent.from_arguments(self._talk, call, guesses)
        log.debug("arguments %.1f of %s", arguments, call)
        if lead + arguments <= 0:
            return []
        while len(plan) < _MOST_CALLS and (yield from self._goes_on(plan)):
            tool = self._talk.tools[(yield from self._writer.name(plan, names))]
            call = yield from self._writer.call(plan, tool)
            if identity(call) in map(identity, plan):
                break
            plan.append(call)
        return plan

    def _goes_on(self, plan: Sequence[Call]) -> Flow[bool]:
        if not phrasing.may_want_more(self._talk.wish) and not self._rules.unused_numbers(plan):
            return False
        odds = yield from self._writer.goes_on(plan)
        log.debug("goes on %.1f", odds)
        if len(phrasing.commands(self._talk.wish)) > len(plan):
            return odds > _WITH_COMMANDS_LEFT
        return odds > (_WITH_NUMBERS_LEFT if self._rules.unused_numbers(plan) else 0)

    def _pursue(self, name: str, later: Sequence[str], depth: int = 0) -> Flow[list[Call]]:
        """A call of this tool if it can be made now, or else of one that leads to it."""
        call, doubts = self._vet((yield from self._writer.call(self._turn.done, self._talk.tools[name])))
        if any(identity(call) == identity(old) for old in self._turn.calls if old.error is not None):
            call = yield from self._vary(call)
        log.debug("pursuing %s: %s", call, doubts)
        if doubts and self._turn.steps and self._turn.calls[-1].content in NOTHING and not depth:
            self.missing = name, doubts[0].parameter  # The search for it found nothing.
            return []
        if self._rules.is_blocked(call, doubts, later):
            return (yield from self._look_up(call, doubts, later, depth))
        return _with_goals([call], later) if self._rules.is_allowed(call) else []

    def _vary(self, failed: Call) -> Flow[Call]:
        """The model insists on what failed, so leave it only the like values that were found since."""
        tool = self._talk.tools[failed.name]
        for name in tool.parameters.get("required", ()):
            value = failed.arguments.get(name)
            if isinstance(value, str) and (others := lookalikes(value, self._turn.found)):
                choice = yield from self._writer.value(self._turn.done, tool, name, others)
                return replace(failed, arguments=failed.arguments | {name: choice})
        return failed

    def _look_up(
        self, call: Call, doubts: list[Doubt], later: Sequence[str], depth: int = 0
    ) -> Flow[list[Call]]:
        sources = [tool.name for doubt in doubts for tool in self._rules.sources(call, doubt, later)]
        if sources and depth < _MOST_LOOKUPS:
            name = yield from self._writer.name(self._turn.done, dict.fromkeys(sources, 0.0))
            if calls := (yield from self._pursue(name, [call.name, *later], depth + 1)):
                return calls
        self.missing = call.name, max(doubts, key=lambda doubt: doubt.invented).parameter
        return []

    def _recover(self, failed: Call, goals: Sequence[str]) -> Flow[list[Call]]:
        tool, told = self._talk.tools[failed.name], failed.content or ""
        if not told.startswith(f"{failed.name}(") or notes.UNKNOWN in told:
            return []  # It was refused, or may have had its effect.
        if (other := self._rules.misdirected(failed)) is not None:
            return (yield from self._pursue(other.name, [tool.name, *goals]))
        if tool.recover_with in [other.name for other in self._rules.unused()]:
            return (yield from self._pursue(str(tool.recover_with), [tool.name, *goals]))
        call = (yield from self._in_users_words(failed)) if verbs.is_harmless(tool) else failed
        doubts: list[Doubt] = []
        if identity(call) in map(identity, self._turn.calls):
            call, doubts = self._vet((yield from self._writer.call([*self._turn.done, failed], tool)))
        log.debug("retrying %s: %s", call, doubts)
        # Another code may be what the model knows. Other words that nobody said are another thing.
        strays = any(not words.is_code(call.arguments[doubt.parameter]) for doubt in doubts)
        fair = self._rules.is_fair_retry(call, failed) and not (
            strays or self._rules.is_blocked(call, doubts)
        )
        return _with_goals([call], goals) if fair else []

    def _in_users_words(self, failed: Call) -> Flow[Call]:
        """The model turned a name into a code that the tool does not know, as Rome into FCO."""
        tool, arguments = self._talk.tools[failed.name], dict(failed.arguments)
        names = words.proper_names(self._talk.wish)
        for parameter, value in failed.arguments.items():
            if names and words.is_code(value) and not mentions(self._talk.told, value):
                arguments[parameter] = yield from self._writer.value(self._turn.done, tool, parameter, names)
                names.remove(arguments[parameter])
        return Call("", failed.name, arguments)

    def _extend(self, tools: Sequence[ToolSpec], pointed_to: bool = False) -> Flow[list[Call]]:
        """One more call that the model did not plan, if it can be made with what is known."""
        names = dict.fromkeys((tool.name for tool in tools), 0.0)
        for _ in range(min(len(names), 2)):
            tool = self._talk.tools[(yield from self._writer.name(self._turn.done, names))]
            del names[tool.name]
            call, doubts = self._vet((yield from self._writer.call(self._turn.done, tool)))
            log.debug("extending with %s: %s", call, doubts)
            if not doubts and self._rules.is_allowed(call):
                on_spec = (
                    verbs.is_harmless(tool) and self._turn.done and not self._rules.names_arguments(call)
                )
                return [replace(call, native={ON_SPEC: True}) if on_spec else call]
            if doubts and verbs.acts(tool):
                return (yield from self._pursue(tool.name, []))
            if doubts and pointed_to and any(self._rules.sources(call, doubt, ()) for doubt in doubts):
                calls = yield from self._look_up(call, doubts, [])
                self.missing = None  # Nobody asked for this lookup.
                return calls
        return []

    def _vet(self, call: Call) -> tuple[Call, list[Doubt]]:
        return vet(mend(call, self._talk), self._talk)


def _with_goals(calls: list[Call], goals: Sequence[str]) -> list[Call]:
    return [*calls[:-1], replace(calls[-1], native={_GOALS: list(goals)})] if goals else calls
