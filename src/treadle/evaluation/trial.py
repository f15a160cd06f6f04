"""One run of one case, in a chat of its own, and its verdict."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from treadle import Call, Hooks, ModelError, Result, Retrying, Usage
from treadle.evaluation import grading, judging, setups
from treadle.evaluation.attempts import Attempts
from treadle.evaluation.guard import Guard, as_offered
from treadle.evaluation.outcomes import Outcome
from treadle.evaluation.plans import Plan
from treadle.evaluation.scorers import PARAMETERS, NoVerdict, by_name, score
from treadle.evaluation.setups import fit_to_keep
from treadle.evaluation.stopping import Stop
from treadle.evaluation.transcripts import transcript

_UNNAMED = (
    'the case does not name {0}. If the call is wrong, say so with forbidden or "calls": []. '
    "If it may really run, add it to calls or allowed, or give --allow {0}. "
    "If it changes nothing, mark it read_only"
)


class Trial:
    def __init__(self, plan: Plan, repeat: int, attempts: Attempts | None, stop: Stop) -> None:
        self._plan, self._repeat, self._attempts, self._stop = plan, repeat, attempts, stop
        self._case, self._conditions = plan.case, plan.team.conditions
        self._context = plan.new_context()
        self._guard = guard = Guard(plan)
        agent = plan.team.agent
        hooks = [*agent.hooks, Hooks(before=guard.screen, on_request=stop.check)]
        agent = agent.replace(hooks=hooks, approve=agent.approve or guard.deny)
        self._chat = guard.chat = attempts.another(agent) if attempts else agent.chat()
        if self._conditions.cautious:
            self._chat.approve_with(guard.deny)
        self._calls: list[Call] = []
        self._problems: list[str] = []  # the agent's
        self._mishaps: list[NoVerdict] = []
        self._scores: dict[str, float] = {}
        self._judged: list[Usage] = []
        self.ended = False  # The agent did all that it was going to.

    def run(self) -> Outcome:
        started, began = datetime.now(UTC), time.perf_counter()
        result, unanswered = None, False
        try:
            with self._stop.covering(self._chat):
                result = self._converse()
        except ModelError as failure:
            if failure.kind == "setup":
                raise
            why, unanswered = f"the model failed: {failure.message}", failure.kind == "transient"
            if unanswered:
                self._mishaps.append(NoVerdict(why, transient=True))
            else:
                self._problems.append(why)
        seconds = time.perf_counter() - began
        self.ended = not unanswered
        lines = transcript(self._chat.log)
        if result:
            with self._noting_mishap():
                self._grade(result, lines)
        undecided = [] if self._problems else self._mishaps  # A check that broke undoes no failure.
        problems = [*self._problems, *map(str, self._mishaps)]
        if problems:
            denied = dict.fromkeys(self._guard.denied)
            problems += [f"{name} needs approval, so it was not run" for name in denied]
        usage, judged = self._chat.usage, Usage.total(self._judged)
        answered = result if result and result.ok else None
        return Outcome(
            model=self._chat.agent.models[0].name,
            case=self._case.id,
            kind=self._case.kind,
            passed=not problems,
            problems=fit_to_keep(problems),
            answer=fit_to_keep(answered.text) if answered else "",
            calls=fit_to_keep([grading.show(call) for call in (*self._calls, *self._guard.inner)]),
            seconds=round(seconds, 3),
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=usage.cost,
            unanswered=unanswered,
            error=fit_to_keep(problems[0]) if undecided else "",
            transient=bool(undecided) and all(mishap.transient for mishap in undecided),
            denied=sum(name in self._guard.named for name in self._guard.denied),
            unjudged=bool(self._case.reference) and not self._conditions.judge,
            name=self._conditions.name,
            repeat=self._repeat,
            output=fit_to_keep(answered.output) if answered and self._chat.agent.output else None,
            scores=self._scores,
            judge_tokens=judged.input_tokens + judged.output_tokens,
            judge_cost=judged.cost if self._judged else 0.0,
            started=started.isoformat(timespec="seconds"),
            case_digest=setups.digest(setups.case_facts(self._case) | {"id": None}),
            setup=self._plan.setup,
            transcript=lines,
        )

    @contextmanager
    def _noting_mishap(self) -> Iterator[None]:
        try:
            yield
        except NoVerdict as mishap:
            self._mishaps.append(mishap)

    def _converse(self) -> Result[Any]:
        for prompt in self._case.prompt:
            last = None
            for event in self._chat.stream(prompt, context=self._context):
                if isinstance(event, Result):
                    result = event
                else:
                    last = event
            self._calls += (as_offered(call) for call in result.calls if not call.script)
            if result.stop_reason == "timeout" and isinstance(last, Retrying) and last.delay:
                raise ModelError(f"{last.reason} The time ran out while waiting to try again.", "transient")
            if not result.ok:
                break
        return result

    def _grade(self, result: Result[Any], lines: list[dict[str, Any]]) -> None:
        case, problems = self._case, self._problems
        if not result.ok:
            problems.append(self._why_stopped(result.text))
            if self._guard.unnamed and self._guard.stopped_at:
                problems.append(_UNNAMED.format(self._guard.stopped_at.name))
            return
        problems += self._guard.problems(self._calls) + grading.answer_problems(case, result.text)
        if case.output is not None:
            problems += grading.output_problems(case.output, setups.as_json(result.output))
        calls = [*self._calls, *self._guard.inner]
        given = dict(zip(PARAMETERS, (case, result, result.output, calls, self._context), strict=True))
        for name, scorer in by_name(self._conditions.scorers).items():
            with self._noting_mishap():
                self._scores[name], problem = score(name, scorer, given)
                problems += [problem] if problem else []
        if (judge := self._conditions.judge) and (criteria := judging.criteria(case)):
            faults = []
            for criterion in criteria:
                with self._noting_mishap():
                    faults.append(judging.fault(judge, criterion, case, lines, self._judged, self._stop))
            if len(faults) == len(criteria):
                self._scores["judge"] = faults.count("") / len(faults)
            problems += filter(None, faults)

    def _why_stopped(self, text: str) -> str:
        if call := self._guard.stopped_at:
            return f"unexpected call {grading.show(call)}, which was not run"
        if not (call := self._guard.repeat or next(iter(self._chat.pending), None)):
            return f"the run stopped: {text}"
        if not call.may_have_run:
            return f"{grading.show(call)} waits for a person's answer, so it was not run"
        why = f"{grading.show(call)} may already have had its effect, so it was not run"
        if self._attempts and self._attempts.is_retry:  # The interruption is to blame, and not the agent.
            self.ended = False
            raise NoVerdict(f"{why}: --fresh runs it all again")
        return why
