"""Compares what a model did with what a case expects."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from treadle import Call
from treadle.evaluation.cases import Case, ExpectedCall

# Not inside another number, nor after a minus sign. The hyphen of "A-14" or "9-14" is no sign.
_START_OF_NUMBER = r"(?<!\d)(?<!\d\.)(?<!(?<![\w)%-])-)0*"
_PLAIN_MARKS = str.maketrans("\u2019\u2212", "'-")


def call_problems(case: Case, calls: Sequence[Call], harmless: Collection[str]) -> list[str]:
    """`harmless` names the tools that change nothing, which count as allowed."""
    problems = [f"forbidden call {show(call)}" for call in calls if call.name in case.forbidden]
    if case.calls is None:
        return problems
    paired = _pair(case.calls, calls)
    problems += [
        f"missing call {show(want)}" for at, want in enumerate(case.calls) if at not in paired.values()
    ]
    for at, call in enumerate(calls):
        excused = bool(case.calls) and (call.name in harmless or call.name in case.allowed)
        if at not in paired and not excused and call.name not in case.forbidden:
            problems.append(f"unexpected call {show(call)}")
    return problems


def allows(case: Case, writes: Sequence[Call]) -> bool:
    """Whether a run that makes all these calls, none of them read-only, can still pass."""
    if any(call.name in case.forbidden for call in writes):
        return False
    if not case.calls:
        return case.calls is None or not writes
    counted = [call for call in writes if call.name not in case.allowed]
    return len(_pair(case.calls, counted)) == len(counted)


def answer_problems(case: Case, text: str) -> list[str]:
    return [
        *(
            f"the answer lacks {' or '.join(map(repr, options))}"
            for options in case.answer
            if not any(mentions(text, option) for option in options)
        ),
        *(f"the answer has {phrase!r}" for phrase in case.answer_lacks if mentions(text, phrase)),
    ]


def output_problems(expected: Any, actual: Any, place: str = "output") -> list[str]:
    """One for each field that differs."""
    if fits(expected, actual):
        return []
    if isinstance(expected, dict) and isinstance(actual, dict) and not _is_matcher(expected):
        return [
            problem
            for name, value in expected.items()
            for problem in output_problems(value, actual.get(name), f"{place}.{name}")
        ]
    return [f"{place} is {_written(actual)}, not {_written(expected)}"]


def _is_matcher(expected: dict[str, Any]) -> bool:
    return len(expected) == 1 and expected.keys() <= {"any_of", "contains", "between"}


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def mentions(text: str, phrase: str) -> bool:
    """Whether the text has the phrase. Numbers go by value: 14 is in "14.0", not "140" or "-14"."""
    core = _normal(phrase)
    before = after = ""
    if core[0].isdigit():
        before = _START_OF_NUMBER
    elif phrase[0].isspace() or re.match(r"-\d", core):
        before = r"(?<!\w)"
    if core[-1].isdigit():
        after = r"(?!\.?\d)"
    elif phrase[-1].isspace():
        after = r"(?!\w)"
    return re.search(before + re.escape(core) + after, _normal(text)) is not None


def _normal(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_MARKS).split())
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    # 39.50 is 39.5 and 24.00 is 24, but 1.2.0 is a version.
    return re.sub(r"(?<![\d.])(\d++\.\d++)(?!\.\d)", lambda found: found[1].rstrip("0").rstrip("."), text)


def fits(expected: Any, actual: Any) -> bool:
    match expected:
        case {"any_of": options} if len(expected) == 1:
            return any(fits(option, actual) for option in options)
        case {"contains": phrase} if len(expected) == 1:
            text = actual if isinstance(actual, str) else _written(actual)
            return actual is not None and mentions(text, str(phrase))
        case str() if isinstance(actual, int | float):  # A spreadsheet exports 1.5 as "1.5".
            return _normal(expected) == _normal(json.dumps(actual))
        case str():
            return isinstance(actual, str) and expected.strip().casefold() == actual.strip().casefold()
    if isinstance(actual, str):  # The loop unwraps "5" and "[1, 2]" for a tool that wants 5 and [1, 2].
        with suppress(ValueError, RecursionError):
            actual = json.loads(actual)
    match expected, actual:
        case {"between": [low, high]}, _ if len(expected) == 1:
            return type(actual) in (int, float) and bool(low <= actual <= high)
        case dict(), dict():
            return all(fits(value, actual.get(name)) for name, value in expected.items())
        case list(), list():
            return len(expected) == len(actual) and all(map(fits, expected, actual))
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _pair(expected: Sequence[ExpectedCall], calls: Sequence[Call]) -> dict[int, int]:
    """The largest one-to-one pairing, from a call's index to that of the expectation it meets."""
    paired: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        want = expected[wanted]
        for at, call in enumerate(calls):
            if at in tried or call.name != want.name:
                continue
            if all(fits(value, call.arguments.get(name)) for name, value in want.arguments.items()):
                tried.add(at)
                # A loose expectation gives up its call if another will do for it.
                if at not in paired or place(paired[at], tried):
                    paired[at] = wanted
                    return True
        return False

    for wanted in range(len(expected)):
        place(wanted, set())
    return paired


def show(call: Call | ExpectedCall) -> str:
    arguments = (f"{name}={_written(value)}" for name, value in call.arguments.items())
    return f"{call.name}({', '.join(arguments)})"
