"""What `treadle eval` shows: its progress, and then the failures, the table and the comparisons."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import click
from rich import progress
from rich.console import Console

from treadle.cli.sanitise import one_line
from treadle.evaluation import Comparison, Outcome, summary
from treadle.evaluation.comparison import against_the_first, by_case


def follow(name: str, pending: Iterable[Outcome], total: int) -> list[Outcome]:
    name, console = one_line(name), Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[failed]} failed"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=600,
    )
    outcomes: list[Outcome] = []
    with bar:
        task, failed = bar.add_task(name, total=total, failed=0), 0
        for outcome in pending:
            outcomes.append(outcome)
            failed += not (outcome.passed or outcome.error)
            bar.update(task, advance=1, failed=failed)
            if bar.disable and not outcome.resumed:
                verdict = "passed" if outcome.passed else "no verdict" if outcome.error else "failed"
                click.echo(f"{name} {len(outcomes)}/{total} {one_line(outcome.case)}: {verdict}", err=True)
    if resumed := sum(outcome.resumed for outcome in outcomes):
        click.echo(
            f"{name}: {resumed} of the outcomes came from an earlier run. --fresh runs them again.", err=True
        )
    return outcomes


def show(
    baseline: Sequence[Sequence[Outcome]], sides: Sequence[Sequence[Outcome]], prompts: Sequence[str]
) -> None:
    for runs in (runs for outcomes in sides for runs in by_case(outcomes).values()):
        _failure("Failed", "red", [run for run in runs if not (run.passed or run.error)], len(runs))
        _failure("No verdict", "yellow", [run for run in runs if run.error], len(runs))
    sides = [*baseline, *sides]
    _columns(summary.table(sides))
    for note in summary.notes(sides):
        click.echo(one_line(note))
    for number, prompt in enumerate(prompts if len(prompts) > 1 else (), 1):
        click.echo(f"prompt {number}: {one_line(prompt, 100) or '(none)'}")
    for comparison in against_the_first(sides):
        _comparison(comparison)


def _failure(word: str, colour: str, runs: Sequence[Outcome], total: int) -> None:
    if not runs:
        return
    first, share = runs[0], f" ({len(runs)} of {total} runs)" * (total > 1)
    click.secho(one_line(f"{word}: {first.case} on {first.name}{share}"), fg=colour)
    calls = [f"called: {', '.join(first.calls)}"] if first.calls else []
    for line in [*first.problems, *calls, *([f"said: {first.answer}"] if first.answer else [])]:
        click.echo(f"  {one_line(line, 300)}")
    click.echo()


def _columns(rows: Sequence[Sequence[str]]) -> None:
    """Not a rich table, which would cut figures to fit a pipe's 80 columns."""
    rows = [["  " * cell.startswith("  ") + one_line(cell, 80) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:
        click.echo("  ".join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))


def _comparison(comparison: Comparison) -> None:
    click.echo()
    click.secho(one_line(f"{comparison.after} against {comparison.before}"), bold=True)
    for word, colour, changes in (
        ("better", "green", comparison.better),
        ("worse ", "red", comparison.worse),
    ):
        for case, before, after in changes:
            click.echo(f"  {click.style(word, fg=colour)}  {before} -> {after}  {one_line(case, 200)}")
    click.echo(f"  {comparison}")
