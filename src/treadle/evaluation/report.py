"""An evaluation as one HTML file, which has no script and loads nothing."""

from __future__ import annotations

import html
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from treadle import UsageError
from treadle.evaluation import summary
from treadle.evaluation.comparison import (
    Comparison,
    Tally,
    against_the_first,
    by_case,
    named_as_in,
    one_setup,
)
from treadle.evaluation.outcomes import Outcome

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>Evaluation</title>"""


class _Markup(str):
    """Only `_tag` makes this, and it escapes all else."""


def _tag(name: str, *children: object, **attributes: str) -> _Markup:
    inside = "".join(each if isinstance(each, _Markup) else html.escape(str(each)) for each in children)
    written = "".join(f' {key.rstrip("_")}="{html.escape(value)}"' for key, value in attributes.items())
    return _Markup(f"<{name}{written}>{inside}</{name}>")


def write_report(path: str | os.PathLike[str], *sides: Iterable[Outcome]) -> None:
    """Each of `sides` is the outcomes of one agent. Those after the first are compared with it."""
    checked = [one_setup(side) for side in sides or [()]]
    checked = [named_as_in(checked[-1], side) for side in checked]
    style = resources.files(__package__).joinpath("report.css").read_text("utf-8")
    page = f"{_HEAD}<style>{style}</style>{_tag('main', *_sections(checked))}</html>\n"
    try:
        Path(path).write_text(page, "utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None


def _sections(sides: Sequence[Sequence[Outcome]]) -> Iterator[_Markup]:
    grouped, comparisons = [by_case(side) for side in sides], against_the_first(sides)
    names = [side[0].name for side in sides]
    anchors = {case: f"case-{at}" for at, case in enumerate({case: 0 for side in grouped for case in side})}
    headings, *rows = summary.table(sides)
    yield _tag("h1", "Evaluation")
    yield _table(headings, rows)
    for note in summary.notes(sides):
        yield _tag("p", note)
    for comparison in comparisons:
        yield from _comparison(comparison, anchors)
    yield _tag("h2", "Set-up")
    yield _tag("div", *(_setup(side[0]) for side in sides), class_="sides")
    yield _tag("h2", "Cases")
    yield _tag("label", _Markup('<input type="checkbox" id="failed">'), " Only those with a failure")
    yield _tag("div", _tag("span"), *(_tag("b", name) for name in names), class_="row")
    for case, anchor in anchors.items():
        yield _case(case, anchor, names, [side.get(case, []) for side in grouped])


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> _Markup:
    head = _tag("tr", *(_tag("th", heading) for heading in headings))
    body = (_tag("tr", *(_tag("td", cell) for cell in row)) for row in rows)
    return _tag("div", _tag("table", head, *body), class_="wide")


def _comparison(comparison: Comparison, anchors: dict[str, str]) -> Iterator[_Markup]:
    yield _tag("h2", _tag("bdi", comparison.after), " against ", _tag("bdi", comparison.before))
    yield _tag("p", comparison)
    rows = [
        [_tag("a", case, href=f"#{anchors[case]}"), before, after, _tag("span", word, class_=style)]
        for word, style, changes in (
            ("worse", "fail", comparison.worse),
            ("better", "pass", comparison.better),
        )
        for case, before, after in changes
    ]
    if rows:
        yield _table(["Case", comparison.before, comparison.after, "Change"], rows)


def _setup(outcome: Outcome) -> _Markup:
    facts = {"started": outcome.started} | outcome.setup
    pairs = ((_tag("dt", key), _tag("dd", _text(value))) for key, value in facts.items() if value)
    return _tag("section", _tag("h3", outcome.name), _tag("dl", *(each for pair in pairs for each in pair)))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _case(case: str, anchor: str, names: Sequence[str], sides: Sequence[Sequence[Outcome]]) -> _Markup:
    columns = [
        _tag("section", _tag("h3", name), *(_run(outcome, len(runs) > 1) for outcome in runs))
        for name, runs in zip(names, sides, strict=True)
    ]
    row = _tag("summary", _tag("span", case), *map(_verdict, sides), class_="row")
    passed = all(outcome.passed for runs in sides for outcome in runs)
    # A link to what is inside a closed <details> opens it.
    return _tag("details", row, _tag("div", *columns, class_="sides", id=anchor), class_="clean" * passed)


def _verdict(outcomes: Sequence[Outcome]) -> _Markup:
    tally = Tally.of(outcomes)
    if not tally.runs:
        return _tag("span", "no verdict" if outcomes else "not run", class_="faint")
    words = f"{tally} passed" if len(outcomes) > 1 else "passed" if tally.passed else "failed"
    return _tag("span", words, class_="pass" if tally.passed == tally.runs else "fail")


def _run(outcome: Outcome, numbered: bool) -> _Markup:
    figures = [
        *([f"run {outcome.repeat}"] if numbered else []),
        f"{outcome.seconds:.1f} s",
        f"{outcome.input_tokens + outcome.output_tokens:,} tokens",
        *(f"{name} {score:.2g}" for name, score in outcome.scores.items()),
    ]
    lines = outcome.transcript or [  # An outcome of an earlier Treadle has none.
        *({"role": "tool", "title": call, "text": "", "depth": 0} for call in outcome.calls),
        {"role": "assistant", "title": outcome.model, "text": outcome.answer, "depth": 0},
    ]
    return _tag(
        "article",
        _tag("p", _verdict([outcome]), _tag("span", *(f" · {each}" for each in figures), class_="faint")),
        *([_tag("ul", *(_tag("li", problem) for problem in outcome.problems))] if outcome.problems else []),
        *(_line(**line) for line in lines if line["text"] or line["role"] != "system"),
    )


def _line(role: str, title: str, text: str, depth: int) -> _Markup:
    label, body = (_tag("b", role), " ", _tag("bdi", title)), _tag("div", text, class_="text", dir="auto")
    style = f"line {role}" + " nested" * bool(depth)
    if role == "system":
        return _tag("details", _tag("summary", *label), body, class_=style)
    return _tag("div", *label, body, class_=style)
