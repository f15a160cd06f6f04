"""Runs cases on an agent, and keeps their outcomes."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from treadle import Agent, LanguageModel, UsageError
from treadle.evaluation.attempts import Attempts
from treadle.evaluation.cases import Case
from treadle.evaluation.judging import as_judge, criteria
from treadle.evaluation.outcomes import Outcome, OutcomeFile
from treadle.evaluation.plans import Plan, plan_all
from treadle.evaluation.scorers import check_scorers
from treadle.evaluation.setups import Conditions
from treadle.evaluation.stopping import Stop
from treadle.evaluation.trial import Trial


def evaluate(
    agent: Agent[Any],
    cases: Sequence[Case],
    *,
    scorers: Sequence[Callable[..., Any]] = (),
    judge: str | LanguageModel | Agent[Any] | None = None,
    context: Callable[[Case], object] | None = None,
    repeats: int = 1,
    concurrency: int = 1,
    cautious: bool = False,
    other_tools: Collection[str] = (),
    name: str = "",
    version: str = "",
    keep: str | os.PathLike[str] | None = None,
    fresh: bool = False,
) -> Generator[Outcome, None, None]:
    """Checks the cases and loads the model. They run as their outcomes are asked for, which come in order.

    Raises `ModelError` if no case could work, as with a bad key.

    Args:
        scorers: Functions that take any of `case`, `result`, `output`, `calls` and `context`.
        judge: The model that holds each answer to its case's `rubric` and `reference`.
        context: Makes the context of each run from its case.
        concurrency: How many runs go side by side.
        cautious: Fail at any write that the case does not name, and deny whatever needs approval, even if
            the agent has its own `approve=`.
        other_tools: Those of the agents that it is to be compared with, which cases may then name too.
        name: For tables, in place of the model's.
        version: Of what Treadle cannot see, such as a commit. It is recorded, and outcomes depend on it.
        keep: A file to which outcomes are added. One that is there already is used in place of a run,
            if nothing that produced it has changed.
        fresh: Run those too, and replace their outcomes.
    """
    cases, scorers = list(cases), check_scorers(scorers)
    for what, count in (("repeats", repeats), ("concurrency", concurrency)):
        if not (isinstance(count, int) and count > 0):
            raise UsageError(f"{what} must be a whole number above zero, not {count!r}.")
    if context is not None and not callable(context):
        raise UsageError("context= takes a function of the case, such as lambda case: user.")
    if judge and not any(map(criteria, cases)):
        raise UsageError('The judge has nothing to go by. Give a case a "rubric" or a "reference".')
    name = name or agent.models[0].name
    conditions = Conditions(
        name, version, scorers, as_judge(judge) if judge else None, context, cautious, other_tools
    )
    kept = OutcomeFile(Path(keep)) if keep else None
    runs = [(plan, repeat) for plan in plan_all(agent, cases, conditions) for repeat in range(1, repeats + 1)]
    stop = Stop()

    def attempts_at(plan: Plan, repeat: int) -> Attempts | None:
        return Attempts(Path(keep), name, plan.case.id, repeat) if keep and plan.may_write else None

    if kept and fresh:
        # Or else, after an interruption, old outcomes would pass for this run's.
        kept.supersede(plan.key(repeat) for plan, repeat in runs)
        for attempts in filter(None, (attempts_at(*run) for run in runs)):
            attempts.forget()

    def outcome_of(plan: Plan, repeat: int) -> Outcome:
        if kept and (earlier := kept.get(plan.key(repeat))):
            return replace(earlier, setup=earlier.setup or plan.setup)  # The first release kept none.
        with stop.on_error():
            attempts = attempts_at(plan, repeat)
            trial = Trial(plan, repeat, attempts, stop)
            outcome = trial.run()
            if kept and not outcome.error:
                kept.add(plan.key(repeat), outcome)
            if attempts and trial.ended:
                attempts.forget()
            return outcome

    if concurrency == 1:  # In the caller's thread, to which the agent's tools may be tied.
        return (outcome_of(*run) for run in runs)
    return _side_by_side(outcome_of, runs, concurrency, stop)


def _side_by_side(
    outcome_of: Callable[[Plan, int], Outcome], runs: Sequence[tuple[Plan, int]], concurrency: int, stop: Stop
) -> Generator[Outcome, None, None]:
    with ThreadPoolExecutor(concurrency, "treadle-eval") as pool, stop.on_error():
        for future in [pool.submit(copy_context().run, partial(outcome_of, *run)) for run in runs]:
            yield future.result()
