"""`treadle eval`: score and compare agents on a file of cases."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from treadle.cli.exits import Exit
from treadle.cli.options import COUNT, agent_options

if TYPE_CHECKING:
    from treadle.cli.eval_agents import Variant
    from treadle.evaluation import Case, Outcome

option, _PATH = click.option, click.Path(path_type=Path)


def _report_path(ctx: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    """Now, and not after an hour's run."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("Give a name that ends in .html.")
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise click.BadParameter(f"Cannot write {path}.")
    return path


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click keeps the last of two values, and whoever gave both here would take them to be compared."""
        values, _, given = self.make_parser(ctx).parse_args([*args])
        names = [each.opts[-1] for each in given if not each.multiple]
        names += [f"-o {name}" for name, _ in values.get("option", ())]
        twice = next((name for name in names if names.count(name) > 1), None)
        if twice and not ctx.resilient_parsing:
            raise click.UsageError(
                f"{twice} is given twice. Only --agent, -m and -s are compared; for the rest, use --baseline."
            )
        return super().parse_args(ctx, args)


@click.command(cls=_Command)
@click.argument("file", metavar="CASES", type=_PATH)
@option("--agent", "targets", metavar="FILE.py:NAME", multiple=True, help="Use an Agent from a Python file.")
@agent_options
@option("--allow", metavar="TOOL", multiple=True, help="A tool that may run in any case.")
@option("--scorer", "scorers", metavar="FILE.py[:NAME]", multiple=True, help="Checks of your own.")
@option("--judge", metavar="MODEL", help="The model that holds answers to their rubric or reference.")
@option("--rubric", metavar="TEXT", multiple=True, help="What the judge asks of every case.")
@option("--context", metavar="FILE.py:NAME", help="A function that makes each run's context from its case.")
@option("--repeats", "--repeat", type=COUNT, default=1, metavar="N", help="Run each case this many times.")
@option("-j", "--concurrency", type=COUNT, default=1, metavar="N", help="Runs side by side.  [default: 1]")
@option("--kind", "kinds", multiple=True, help="Run only the cases of this kind.")
@option("--out", type=_PATH, help="Keep the outcomes in this JSON Lines file.")
@option("--baseline", type=_PATH, help="Compare with the outcomes that --out kept in this file.")
@option("--report", type=_PATH, callback=_report_path, help="Write an HTML file with every transcript.")
@option("--fresh", is_flag=True, help="Run every case, even if its outcome was kept.")
@option("--fail-under", type=click.FloatRange(0, 100), metavar="PERCENT", help="Exit 1 below this accuracy.")
def command(
    file: Path,
    targets: tuple[str, ...],
    model: tuple[str, ...],
    system: tuple[str, ...],
    rubric: tuple[str, ...],
    allow: tuple[str, ...],
    kinds: tuple[str, ...],
    out: Path | None,
    baseline: Path | None,
    report: Path | None,
    fail_under: float | None,
    **options: Any,
) -> None:
    """Score an agent on CASES, a file of prompts and what should come of them.

    To compare agents, models or prompts, give --agent, -m or -s once for each. After an interruption,
    the same command goes on where it stopped. Tools really run. But unless you give --yes, calls that
    need approval are denied, and an --agent makes no write that the case does not name.
    """
    from treadle.cli import eval_agents, eval_text
    from treadle.cli.python_files import use_modules_of
    from treadle.evaluation import evaluate, write_report

    _check_distinct({"--baseline": baseline, "--out": out, "--report": report})
    cases, earlier = _cases(file, kinds, rubric, allow), [_baseline(baseline)] if baseline else []
    how = _how(options, targets, model)
    variants = eval_agents.variants(targets, model, system, options)
    if len(targets) > 1:
        members = [member for variant in variants for member in variant.agent.members()]
        how["other_tools"] = [tool.name for member in members for tool in member.tools]
    files = [out or _progress_file(file, variant, kinds) for variant in variants]
    sides: list[list[Outcome]] = []
    unless_fresh = " without --fresh" if how["fresh"] else ""
    try:
        for (name, agent, source, version, _), keep in zip(variants, files, strict=True):
            if source:
                use_modules_of(source)  # Its tools may import as they run.
            with ExitStack() as stack:
                pending = evaluate(
                    stack.enter_context(agent), cases, name=name, version=version, keep=keep, **how
                )
                sides.append(
                    eval_text.follow(name, stack.enter_context(closing(pending)), len(cases) * how["repeats"])
                )
    except KeyboardInterrupt:
        click.echo(f"Interrupted. To go on, run the same command{unless_fresh}.", err=True)
        raise
    finally:
        if sides:
            eval_text.show(earlier, sides, list(dict.fromkeys(system)))
    if report:
        write_report(report, *earlier, *sides)
    if unscored := [outcome for outcomes in sides for outcome in outcomes if outcome.error]:
        message = f"There is no verdict on {len(unscored)} of the runs, which are not counted."
        if transient := sum(outcome.transient for outcome in unscored):
            message += f" Run again{unless_fresh} to retry {transient} of them."
        raise click.ClickException(message)
    for finished in () if out else files:
        finished.unlink(missing_ok=True)
    if fail_under and any(100 * sum(run.passed for run in side) < fail_under * len(side) for side in sides):
        click.get_current_context().exit(Exit.ERROR)


for _parameter in command.params:  # Here alone, each value of these is a side of a comparison.
    if _parameter.name in ("model", "system"):
        _parameter.multiple, _parameter.callback = True, None


def _check_distinct(paths: dict[str, Path | None]) -> None:
    """A baseline would be compared with itself, or outcomes written over."""
    given = {name: os.path.realpath(path) for name, path in paths.items() if path}
    for first, second in combinations(given, 2):
        if given[first] == given[second]:
            raise click.UsageError(f"{first} and {second} name the same file. Give each its own.")


def _cases(file: Path, kinds: Sequence[str], rubric: Sequence[str], allow: Sequence[str]) -> list[Case]:
    from treadle.evaluation import read_cases
    from treadle.evaluation.cases import NO_KIND

    if not all(map(str.strip, rubric)):
        raise click.UsageError("--rubric takes a statement, such as 'The answer is polite.'")
    cases = read_cases(file)
    if unknown := set(kinds) - {case.kind or NO_KIND for case in cases}:
        raise click.UsageError(f"No case is of the kind {min(unknown)!r}.")
    return [
        case.model_copy(update={"rubric": [*case.rubric, *rubric], "allowed": [*case.allowed, *allow]})
        for case in cases
        if not kinds or (case.kind or NO_KIND) in kinds
    ]


def _baseline(path: Path) -> list[Outcome]:
    from treadle.evaluation import read_outcomes
    from treadle.evaluation.comparison import one_setup

    if not (outcomes := read_outcomes(path)):
        raise click.UsageError(f"{path} has no outcomes.")
    return [replace(outcome, name=f"{outcome.name} ({path.name})") for outcome in one_setup(outcomes)]


def _how(options: dict[str, Any], targets: Sequence[str], models: Sequence[str]) -> dict[str, Any]:
    """The arguments of `evaluate` that all agents share. Their options are taken out of `options`."""
    from treadle.cli.eval_agents import functions, judge_from

    how = {
        name: options.pop(name) for name in ("scorers", "judge", "context", "repeats", "concurrency", "fresh")
    }
    if (
        targets
        and not (models or how["judge"])
        and any(map(options.get, ("base_url", "key_from", "key_command")))
    ):
        raise click.UsageError("With --agent, an address or a key goes with -m or --judge.")
    how["scorers"] = [scorer for target in how["scorers"] for scorer in functions(target)]
    if how["judge"]:
        how["judge"] = judge_from(how["judge"], models, options)
    if how["context"]:
        how["context"], *others = functions(how["context"])
        if others:
            raise click.UsageError("Name one function for --context, as file.py:name.")
    return how | {"cautious": bool(targets) and not options["yes"]}


def _progress_file(cases: Path, variant: Variant, kinds: Sequence[str]) -> Path:
    """Each command has its own, so that one which finishes does not delete another's progress."""
    from treadle.folders import cache_folder

    # Putting a key right starts nothing afresh.
    settings = sorted((variant.options | {"key_from": None, "key_command": None}).items())
    command = ascii([cases.resolve(), variant.name, sorted(kinds), settings])
    return cache_folder("evaluations") / f"{hashlib.sha256(command.encode()).hexdigest()[:16]}.jsonl"
