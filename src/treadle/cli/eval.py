"""`treadle eval`: score models on a file of cases."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import click

from treadle.cli.exits import Exit
from treadle.cli.options import agent_options, build_agent
from treadle.cli.sanitise import one_line

if TYPE_CHECKING:
    from treadle import Agent
    from treadle.evaluation import Case, Outcome


@click.command()
@click.argument("file", metavar="CASES", type=click.Path(path_type=Path))
@agent_options
@click.option("--kind", "kinds", multiple=True, help="Run only the cases of this kind.")
@click.option("--out", type=click.Path(path_type=Path), help="Keep the outcomes in this JSON Lines file.")
@click.option("--fresh", is_flag=True, help="Run every case, even if its outcome was kept.")
@click.option(
    "--fail-under", type=click.FloatRange(0, 100), metavar="PERCENT", help="Exit 1 below this accuracy."
)
def command(
    file: Path,
    model: tuple[str, ...],
    kinds: tuple[str, ...],
    out: Path | None,
    fresh: bool,
    fail_under: float | None,
    **options: Any,
) -> None:
    """Score models on CASES, a JSON Lines file of prompts and what should come of them.

    Give -m once for each model. After an interruption, the same command goes on where it stopped.
    Calls that need approval are denied, unless you give --yes.
    """
    from treadle.evaluation import read_cases

    cases = read_cases(file)
    if unknown := set(kinds) - {case.kind for case in cases}:
        raise click.UsageError(f"No case is of the kind {min(unknown)!r}.")
    cases = [case for case in cases if not kinds or case.kind in kinds]
    agents = [build_agent(model=name, **options) for name in dict.fromkeys(model or [None])]
    files = [out or _progress_file(file, agent, kinds, options) for agent in agents]
    scores: list[list[Outcome]] = []
    try:
        for agent, keep in zip(agents, files, strict=True):
            with agent:
                scores.append(_run(agent, cases, keep, fresh))
    except KeyboardInterrupt:
        click.echo(
            "Interrupted. To go on, run the same command" + (" without --fresh." if fresh else "."), err=True
        )
        raise
    finally:
        if scores:
            _report(scores)
    if unanswered := sum(outcome.unanswered for outcomes in scores for outcome in outcomes):
        raise click.ClickException(
            f"The provider failed on {unanswered} of the cases, scored as failures. Run again to retry them."
        )
    if not out:
        for finished in files:
            finished.unlink(missing_ok=True)
    if fail_under and any(100 * _passed(outcomes) < fail_under * len(outcomes) for outcomes in scores):
        click.get_current_context().exit(Exit.ERROR)


# Here alone, -m may be given more than once.
next(option for option in command.params if option.name == "model").multiple = True


def _progress_file(cases: Path, agent: Agent[Any], kinds: Sequence[str], options: dict[str, Any]) -> Path:
    """Each command has its own, so that one which finishes does not delete another's progress."""
    from treadle.folders import cache_folder

    # Putting a key right starts nothing afresh.
    settings = sorted((options | {"key_from": None, "key_command": None}).items())
    command = ascii([cases.resolve(), agent.models[0].name, sorted(kinds), settings])
    return cache_folder("evaluations") / f"{hashlib.sha256(command.encode()).hexdigest()[:16]}.jsonl"


def _run(agent: Agent[Any], cases: Sequence[Case], keep: Path, fresh: bool) -> list[Outcome]:
    from rich import progress
    from rich.console import Console

    from treadle.evaluation import evaluate

    name, console = one_line(agent.models[0].name), Console(stderr=True)
    pending = evaluate(agent, cases, keep=keep, fresh=fresh)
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
        task, failed = bar.add_task(name, total=len(cases), failed=0), 0
        for outcome in pending:
            outcomes.append(outcome)
            failed += not outcome.passed
            bar.update(task, advance=1, failed=failed)
            if bar.disable and not outcome.resumed:
                verdict = "passed" if outcome.passed else "failed"
                click.echo(
                    f"{name} {len(outcomes)}/{len(cases)} {one_line(outcome.case)}: {verdict}", err=True
                )
    if resumed := sum(outcome.resumed for outcome in outcomes):
        click.echo(
            f"{name}: {resumed} of the outcomes are from an earlier run. --fresh runs them again.", err=True
        )
    return outcomes


def _report(scores: list[list[Outcome]]) -> None:
    rows: list[tuple[str, ...]] = [
        ("Model", "Passed", "Accuracy", "Median s", "Total s", "Tokens in", "Tokens out", "Cost")
    ]
    for outcomes in scores:
        rows.append(_row(outcomes[0].model, outcomes))
        kinds: dict[str, list[Outcome]] = {}
        for outcome in outcomes:
            kinds.setdefault(outcome.kind, []).append(outcome)
            if not outcome.passed:
                _show_failure(outcome)
        if len(kinds) > 1:
            rows += [_row(kind or "other", some, indent="  ") for kind, some in kinds.items()]
    # Not a rich table, which would cut figures to fit a pipe's 80 columns.
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for label, *figures in rows:
        click.echo("  ".join([label.ljust(widths[0]), *map(str.rjust, figures, widths[1:])]))


def _show_failure(outcome: Outcome) -> None:
    click.secho(one_line(f"Failed: {outcome.case} on {outcome.model}"), fg="red")
    calls = [f"called: {', '.join(outcome.calls)}"] if outcome.calls else []
    for line in [*outcome.problems, *calls, *([f"said: {outcome.answer}"] if outcome.answer else [])]:
        click.echo(f"  {one_line(line, 300)}")
    click.echo()


def _row(label: str, outcomes: list[Outcome], indent: str = "") -> tuple[str, ...]:
    seconds = [outcome.seconds for outcome in outcomes]
    costs = [outcome.cost for outcome in outcomes if outcome.cost is not None]
    return (
        indent + one_line(label, 60),
        f"{_passed(outcomes)}/{len(outcomes)}",
        f"{_passed(outcomes) / len(outcomes):.1%}",
        f"{median(seconds):.1f}",
        f"{sum(seconds):,.1f}",
        f"{sum(outcome.input_tokens for outcome in outcomes):,}",
        f"{sum(outcome.output_tokens for outcome in outcomes):,}",
        f"${sum(costs):.4f}" if len(costs) == len(outcomes) else "unknown",
    )


def _passed(outcomes: list[Outcome]) -> int:
    return sum(outcome.passed for outcome in outcomes)
