"""Runs cases on an agent, one after another."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from treadle import Agent, Call, Hooks, ModelError, Tool, UsageError, redact
from treadle.evaluation import grading
from treadle.evaluation.attempts import Attempts
from treadle.evaluation.cases import Case, offered_name
from treadle.evaluation.outcomes import Outcome, OutcomeFile, fingerprint

AnyTool = Tool[..., Any]


def evaluate(
    agent: Agent[Any],
    cases: Sequence[Case],
    *,
    keep: str | os.PathLike[str] | None = None,
    fresh: bool = False,
) -> Iterator[Outcome]:
    """Checks the cases and loads the model, then runs each case as its outcome is asked for.

    Raises `ModelError` if no case could work, as with a bad key.

    Args:
        keep: A file to which outcomes are added. A case that is there already, unchanged and with
            the same model, options and tools, is not run again.
        fresh: Run those too, and replace their outcomes.
    """
    available = {tool.name: tool for tool in agent.list_tools()}
    agents = [_agent_for(case, agent, available) for case in cases]  # Any mistake shows before the first run.
    kept = OutcomeFile(Path(keep)) if keep else None
    warm_up(agent)  # Loading the model counts against no case.
    # All now, since a file of tools that is edited during the run is not the one that was loaded.
    keys = [fingerprint(*pair) if kept else "" for pair in zip(agents, cases, strict=True)]
    writes = {tool for tool in available.values() if not tool.read_only}  # A stand-in has no effect.

    def attempts_at(equipped: Agent[Any], case: Case) -> Attempts | None:
        return Attempts(Path(keep), equipped, case) if keep and writes & set(equipped.list_tools()) else None

    if kept and fresh:
        kept.supersede(keys)  # Or else, after an interruption, old outcomes would pass for this run's.
        for attempts in filter(None, map(attempts_at, agents, cases)):
            attempts.forget()

    def outcome_of(equipped: Agent[Any], case: Case, key: str) -> Outcome:
        if kept and (earlier := kept.get(key)):
            return earlier
        attempts = attempts_at(equipped, case)
        outcome = Trial(equipped, case, attempts).run()
        if kept and not outcome.unanswered:
            kept.add(key, outcome)
            if attempts:
                attempts.forget()
        return outcome

    return map(outcome_of, agents, cases, keys)


class _Ready(Exception):
    pass


def warm_up(agent: Agent[Any], prompt: str = "Hello.") -> None:
    """Go as far as the first request, and do not make it. The model is then loaded."""

    def stop() -> NoReturn:
        raise _Ready

    with suppress(_Ready):
        agent.replace(tools=(), hooks=Hooks(on_request=stop)).run(prompt)


def _agent_for(case: Case, agent: Agent[Any], available: dict[str, AnyTool]) -> Agent[Any]:
    try:
        if case.tools is not None:
            tools = [
                _pick(item, available) if isinstance(item, str) else _stand_in(item) for item in case.tools
            ]
            agent = agent.replace(tools=tools)
            available = available | {tool.name: tool for tool in tools}
        for name in (*case.allowed, *case.forbidden):
            _pick(name, available)
        for expected in case.calls or ():
            _pick(expected.name, {tool.name: tool for tool in agent.list_tools()})
    except UsageError as error:
        raise UsageError(f"Case {case.id!r}: {error}") from None
    return agent


def _pick(name: str, tools: dict[str, AnyTool]) -> AnyTool:
    if found := tools.get(name):
        return found
    raise UsageError(f"there is no tool {name!r}. The tools are: {', '.join(tools) or 'none'}.")


def _stand_in(definition: dict[str, Any]) -> AnyTool:
    def answer(**arguments: Any) -> Any:
        return definition.get("result", "OK")

    try:
        return Tool.from_schema(definition, answer, read_only=definition.get("read_only") is True)
    except (TypeError, AttributeError):
        raise UsageError('a tool definition needs a "name", and a JSON Schema as its "parameters".') from None


def _as_offered(call: Call) -> Call:
    """The loop runs a tool under the other spellings of its name that models use."""
    return replace(call, name=offered_name(call.name))


class Trial:
    """One case in a chat of its own. A write that would fail the case is not run, and ends it."""

    def __init__(self, agent: Agent[Any], case: Case, attempts: Attempts | None = None) -> None:
        self._case = case
        self._tools = {tool.name: tool for tool in agent.list_tools()}
        self._valid: list[Call] = []
        self._stopped_at: Call | None = None
        self._repeat: Call | None = None
        self._denied: list[str] = []
        hooks = [*agent.hooks, Hooks(before=self._screen)]
        agent = agent.replace(hooks=hooks, approve=agent.approve or self._deny)
        self._chat = attempts.another(agent) if attempts else agent.chat()

    def run(self) -> Outcome:
        calls: list[Call] = []
        answer, unanswered = "", False
        began = time.perf_counter()
        try:
            for prompt in self._case.prompt:
                result = self._chat.run(prompt)
                calls += map(_as_offered, result.calls)
                if not result.ok:
                    break
            answer = result.text if result.ok else ""
            problems = self._problems(calls, answer) if result.ok else [self._why_stopped(result.text)]
        except ModelError as error:
            if error.kind == "setup":
                raise
            problems, unanswered = [f"the model failed: {error.message}"], error.kind == "transient"
        seconds = time.perf_counter() - began
        if problems:
            problems += [f"{name} needs approval, so it was not run" for name in dict.fromkeys(self._denied)]
        usage = self._chat.usage
        return Outcome(
            model=self._chat.agent.models[0].name,
            case=self._case.id,
            kind=self._case.kind,
            passed=not problems,
            problems=[redact(problem) for problem in problems],
            answer=redact(answer),
            calls=[redact(grading.show(call)) for call in calls],
            seconds=round(seconds, 3),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=usage.cost,
            unanswered=unanswered,
        )

    def _screen(self, call: Call) -> bool:
        call = _as_offered(call)
        self._valid.append(call)
        writes = [made for made in self._valid if self._writes(made)]
        if not self._stopped_at and self._writes(call) and not grading.allows(self._case, writes):
            self._stopped_at = call
            self._chat.cancel()
        return not self._stopped_at

    def _writes(self, call: Call) -> bool:
        tool = self._tools.get(call.name)
        return tool is not None and not tool.read_only

    def _deny(self, call: Call) -> bool:
        if call.may_have_run:  # Or the case would be graded as if it had run.
            self._repeat = call
            self._chat.cancel()
            return False
        self._denied.append(call.name)
        return False

    def _why_stopped(self, text: str) -> str:
        if call := self._stopped_at:
            return f"unexpected call {grading.show(call)}, which was not run"
        if call := self._repeat or next(iter(self._chat.pending), None):
            return f"{grading.show(call)} may already have had its effect, so it was not run"
        return f"the run stopped: {text}"

    def _problems(self, calls: list[Call], answer: str) -> list[str]:
        # A try at an expected tool that failed its schema never ran: it neither counts nor does harm.
        expected = {call.name for call in self._case.calls or ()}
        valid = {call.id for call in self._valid}
        counted = [call for call in calls if call.id in valid or call.name not in expected]
        harmless = {call.name for call in counted if not self._writes(call)}
        return grading.call_problems(self._case, counted, harmless) + grading.answer_problems(
            self._case, answer
        )
