"""The table of results that the terminal and the report both show."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import fmean, median

from treadle.evaluation.comparison import Tally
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
            kinds.setdefault(outcome.kind, []).append(outcome)
        if len(kinds) > 1:
            rows += [_row(f"  {kind or 'other'}", some, scorers) for kind, some in kinds.items()]
    return rows if any(outcome.error for outcome in everything) else [row[:-1] for row in rows]


def judging(sides: Sequence[Sequence[Outcome]]) -> str:
    everything = [outcome for outcomes in sides for outcome in outcomes]
    tokens = sum(outcome.judge_tokens for outcome in everything)
    cost = _dollars([outcome.judge_cost for outcome in everything])
    return f"Beyond that, the judge took {tokens:,} tokens. Cost: {cost}." if tokens else ""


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
