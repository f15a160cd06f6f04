"""The table of results, and the notes under it, that the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean, median

from treadle.evaluation.cases import NO_KIND
from treadle.evaluation.comparison import Tally, counted
from treadle.evaluation.outcomes import Outcome


def table(sides: Sequence[Sequence[Outcome]]) -> list[list[str]]:
    """Headings, and then a row for each side and, indented, for each of its kinds."""
    everything = [outcome for outcomes in sides for outcome in outcomes]
    scorers = list(dict.fromkeys(name for outcome in everything for name in outcome.scores))
    first = "Model" if all(outcome.name == outcome.model for outcome in everything) else "Agent"
    headings = [first, "Passed", "Accuracy", "Median s", "Total s", "Tokens in", "Tokens out", "Cost"]
    rows = [[*headings, *scorers, "No verdict"]]
    for outcomes in sides:
        rows.append(_row(outcomes[0].name, outcomes, scorers))
        kinds: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            kinds.setdefault(outcome.kind or NO_KIND, []).append(outcome)
        if len(kinds) > 1:
            rows += [_row(f"  {kind}", some, scorers) for kind, some in kinds.items()]
    return rows if any(outcome.error for outcome in everything) else [row[:-1] for row in rows]


def notes(sides: Sequence[Sequence[Outcome]]) -> Iterator[str]:
    """What the table leaves out, and would mislead without."""
    everything = [outcome for outcomes in sides for outcome in outcomes]
    if tokens := sum(outcome.judge_tokens for outcome in everything):
        cost = _dollars([outcome.judge_cost for outcome in everything])
        yield f"Beyond that, the judge took {tokens:,} tokens. Cost: {cost}."
    for outcomes in sides:
        side = f"{outcomes[0].name}: " if len(sides) > 1 else ""
        if unjudged := len({outcome.case for outcome in outcomes if outcome.unjudged}):
            cases = counted(unjudged, "case")
            yield f"{side}The reference of {cases} was not checked by a judge; --judge MODEL names one."
        if denied := sum(outcome.denied for outcome in outcomes):
            calls, them = counted(denied, "expected call"), "it" if denied == 1 else "them"
            yield f"{side}{calls} needed approval and did not run; --yes runs {them}."


def _row(label: str, outcomes: Sequence[Outcome], scorers: Sequence[str]) -> list[str]:
    tally, scored = Tally.of(outcomes), [outcome for outcome in outcomes if not outcome.error]
    seconds = [outcome.seconds for outcome in scored]
    scores = ([outcome.scores[name] for outcome in scored if name in outcome.scores] for name in scorers)
    return [
        label,
        str(tally),
        f"{tally.passed / tally.runs:.1%}" if scored else "-",
        f"{median(seconds):.1f}" if scored else "-",
        f"{sum(seconds):,.1f}",
        f"{sum(outcome.input_tokens for outcome in outcomes):,}",
        f"{sum(outcome.output_tokens for outcome in outcomes):,}",
        _dollars([outcome.cost for outcome in outcomes if outcome.input_tokens or not outcome.error]),
        *(f"{fmean(values):.2f}" if values else "-" for values in scores),
        str(len(outcomes) - len(scored)),
    ]


def _dollars(costs: Sequence[float | None]) -> str:
    return "unknown" if None in costs else f"${sum(filter(None, costs)):.4f}"
