"""The user's own checks on a run."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from treadle import UsageError
from treadle.evaluation.setups import name_of

Scorer = Callable[..., Any]
PARAMETERS = ("case", "result", "output", "calls", "context")
PASS_MARK = 0.5


class NoVerdict(Exception):
    """The run or a check of it broke, which says nothing about the agent."""

    def __init__(self, why: str, *, transient: bool = False) -> None:
        super().__init__(why)
        self.transient = transient


def check_scorers(scorers: Sequence[Scorer]) -> list[Scorer]:
    if not isinstance(scorers, list | tuple) or not all(map(callable, scorers)):
        raise UsageError("scorers= takes a list of functions.")
    for scorer in scorers:
        for name, parameter in inspect.signature(scorer).parameters.items():
            required = parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
            if required and name not in PARAMETERS:
                raise UsageError(
                    f"The scorer {name_of(scorer)} is given nothing for {name!r}. "
                    f"It may take any of: {', '.join(PARAMETERS)}."
                )
    return list(scorers)


def by_name(scorers: Sequence[Scorer]) -> dict[str, Scorer]:
    """Those that share a name are numbered."""
    names = list(map(name_of, scorers))
    return {
        name if names.count(name) == 1 else f"{name} {at + 1}": scorers[at] for at, name in enumerate(names)
    }


def score(name: str, scorer: Scorer, given: Mapping[str, Any]) -> tuple[float, str]:
    """A score from 0 to 1, and the problem if that is a failure."""
    try:
        verdict = _call(scorer, given)
    except AssertionError as error:
        verdict = str(error) or False
    except (Exception, SystemExit) as error:
        raise NoVerdict(f"the scorer {name} crashed: {type(error).__name__}: {error}") from error
    if isinstance(verdict, str):
        return float(not verdict), verdict and f"{name}: {verdict}"
    value = 1.0 if verdict is None else float(verdict) if hasattr(verdict, "__float__") else None
    if value is None or not 0 <= value <= 1:
        raise NoVerdict(
            f"the scorer {name} gave {verdict!r:.60}, not True, False, a reason or a number from 0 to 1"
        )
    failure = f"{name} failed" if verdict is False else f"{name} scored {value:.2g}"
    return value, "" if value >= PASS_MARK else failure


def _call(scorer: Scorer, given: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(scorer).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    verdict = scorer(**{name: value for name, value in given.items() if takes_all or name in parameters})
    if inspect.iscoroutine(verdict):
        import asyncio

        with ThreadPoolExecutor(1) as thread:  # This one may have a running loop, as a notebook's does.
            return thread.submit(asyncio.run, verdict).result()
    return verdict
