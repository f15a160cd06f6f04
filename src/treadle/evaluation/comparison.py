"""Which cases changed between two evaluations, and whether that is beyond chance."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from treadle import UsageError
from treadle.evaluation.outcomes import Outcome

SIGNIFICANCE = 0.05
_MOST_EXACT_STEPS = 2_000_000


class Tally(NamedTuple):
    passed: int
    runs: int

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> Tally:
        """Of those that have a verdict."""
        verdicts = [outcome.passed for outcome in outcomes if not outcome.error]
        return cls(sum(verdicts), len(verdicts))

    def __str__(self) -> str:
        return f"{self.passed}/{self.runs}"


class Change(NamedTuple):
    case: str
    before: Tally
    after: Tally

    @property
    def gain(self) -> Fraction:
        return Fraction(*self.after) - Fraction(*self.before)


@dataclass(frozen=True)
class Comparison:
    before: str  # the names of the two sides
    after: str
    cases: int  # those with a verdict on both sides
    left_out: int  # the others, and any that was edited in between
    better: list[Change]
    worse: list[Change]
    difference: float  # in the share of runs that pass, each case counting once
    p_value: float
    undecided: int  # of those left out, the ones that both sides ran

    @property
    def beyond_chance(self) -> bool:
        return self.p_value < SIGNIFICANCE

    def __str__(self) -> str:
        changed = len(self.better) + len(self.worse)
        sentences = [
            f"{len(self.better)} better and {len(self.worse)} worse, of {counted(self.cases, 'case')}."
        ]
        if not self.cases:
            sentences = ["No case has a verdict on both sides."]
        elif changed:
            verdict = "is beyond chance" if self.beyond_chance else "could be chance"
            p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
            sentences.append(f"The difference of {100 * self.difference:+.1f} points {verdict} ({p}).")
            if 2 / 2 ** min(changed, 64) >= SIGNIFICANCE:
                sentences.append("It takes at least 6 changed cases to tell.")
        reasons = {
            "with no verdict on one side": self.undecided,
            "that one side lacks, or has in another form": self.left_out - self.undecided,
        }
        if left_out := "; ".join(f"{count} {reason}" for reason, count in reasons.items() if count):
            sentences.append(f"Left out: {left_out}.")
        return " ".join(sentences)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def compare(before: Iterable[Outcome], after: Iterable[Outcome], *, among: int = 1) -> Comparison:
    """Pairs the cases by content, and then by id. A case counts once however often it was repeated.

    `among` is the number of comparisons that are being made. Each is another chance of a fluke, so
    the p-value is multiplied by it.
    """
    earlier, later = one_setup(before), one_setup(after)
    old, new = by_case(named_as_in(later, earlier)), by_case(later)
    shared = [
        Change(case, Tally.of(old[case]), Tally.of(new[case]))
        for case in old
        if case in new and len({each.case_digest for each in old[case] + new[case]} - {""}) < 2
    ]
    paired = [change for change in shared if change.before.runs and change.after.runs]
    gains = [change.gain for change in paired]
    return Comparison(
        earlier[0].name,
        later[0].name,
        len(paired),
        len(old | new) - len(paired),
        [change for change in paired if change.gain > 0],
        [change for change in paired if change.gain < 0],
        float(sum(gains) / len(gains)) if gains else 0.0,
        min(1.0, among * sign_flip_test(gains)),
        len(shared) - len(paired),
    )


def against_the_first(sides: Sequence[Sequence[Outcome]]) -> list[Comparison]:
    return [compare(sides[0], side, among=len(sides) - 1) for side in sides[1:]]


def by_case(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    cases = defaultdict(list)
    for outcome in outcomes:
        cases[outcome.case].append(outcome)
    return dict(cases)


def one_setup(outcomes: Iterable[Outcome]) -> list[Outcome]:
    """Of a case that was edited and run again, only the latest outcomes."""
    outcomes = list(outcomes)
    setups = {(outcome.name, outcome.setup.get("id")) for outcome in outcomes}
    if not setups:
        raise UsageError("There are no outcomes on one side. Keep them in a list: list(evaluate(...)).")
    if len(setups) > 1:
        raise UsageError(f"One side mixes the outcomes of {len(setups)} set-ups. Keep each in its own file.")
    latest = {outcome.case: outcome.case_digest for outcome in outcomes}
    return [outcome for outcome in outcomes if outcome.case_digest == latest[outcome.case]]


def named_as_in(later: Iterable[Outcome], earlier: Sequence[Outcome]) -> list[Outcome]:
    """The earlier outcomes, under the ids that their cases have now. A new line renumbers all below it."""
    old, new = ({each.case: each.case_digest for each in side} for side in (earlier, later))
    unclaimed = defaultdict(list)
    for case, digest in reversed(new.items()):
        if digest and old.get(case) != digest:
            unclaimed[digest].append(case)
    moved = {
        case: unclaimed[digest].pop()
        for case, digest in old.items()
        if new.get(case) != digest and unclaimed[digest]
    }
    displaced = {case: f"{case} (before)" for case in moved.values()}
    names = displaced | moved
    return [replace(each, case=names[each.case]) if each.case in names else each for each in earlier]


def sign_flip_test(gains: Sequence[Fraction]) -> float:
    """The chance of a total this far from 0, if each case were as likely to have changed the other way.

    With one run of each case this is McNemar's exact test.
    """
    scale = math.lcm(*(gain.denominator for gain in gains))
    sizes = [int(abs(gain) * scale) for gain in gains if gain]
    seen = int(abs(sum(gains, Fraction())) * scale)
    if len(sizes) * sum(sizes) > _MOST_EXACT_STEPS and len(sizes) > 20:  # The total is then all but normal.
        spread = math.sqrt(2 * sum(size**2 for size in sizes))
        return math.erfc(max(0, seen - math.gcd(*sizes)) / spread)
    chances = {0: 1.0}
    for size in sizes:
        following: dict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            following[total + size] += chance / 2
            following[total - size] += chance / 2
        chances = following
    return min(1.0, sum(chance for total, chance in chances.items() if abs(total) >= seen))
