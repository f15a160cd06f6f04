"""`treadle batch` and `treadle worker`."""

from __future__ import annotations

import gc
import json
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from treadle.cli.exits import BY_STOP_REASON, Exit
from treadle.cli.options import AMOUNT, COUNT, LIMITS, agent_from, agent_options, load_agent
from treadle.cli.sanitise import one_line
from treadle.cli.signals import ENDING, heeded

if TYPE_CHECKING:
    from treadle import Agent
    from treadle.batch import Progress, Summary

_ROWS_SHOWN = 20

_agent_option = click.option("--agent", metavar="FILE.py:NAME", help="Use an Agent from a Python file.")
_database_option = click.option(
    "--database",
    "--db",
    metavar="URL",
    envvar="TREADLE_DATABASE",
    show_envvar=True,
    help="A Postgres database that a batch and its workers share.",
)


def _row_numbers(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> set[int]:
    try:
        return {int(number) for value in values for number in value.split(",")}
    except ValueError:
        raise click.BadParameter(
            "Give row numbers, such as 3,17. To approve every call, use --yes."
        ) from None


@click.command("batch", short_help="Run an agent over the rows of a file.")
@click.argument("rows", metavar="FILE")
@click.option("-o", "--output", metavar="FILE", required=True, help="Where to write the results.")
@click.option("--template", metavar="TEXT", help='A prompt made from each row, such as "Sum up {body}".')
@click.option("--encoding", metavar="NAME", help="The file's encoding, such as gbk, if it is not Unicode.")
@_agent_option
@partial(agent_options, names=("--option",))  # Here, -o is the output.
@click.option(
    "-j",
    "--concurrency",
    type=int,
    default=8,
    show_default=True,
    metavar="N",
    help="Rows at a time, in each process.",
)
@click.option("--rate", type=AMOUNT, metavar="N", help="Model requests a minute, in all.")
@click.option("--total-tokens", type=COUNT, metavar="N", help="Stop the batch after this many tokens.")
@click.option("--total-cost", type=AMOUNT, metavar="USD", help="Stop the batch at this cost.")
@click.option(
    "--approve", metavar="ROWS", multiple=True, callback=_row_numbers, help="Approve these rows' calls."
)
@click.option("--deny", metavar="ROWS", multiple=True, callback=_row_numbers, help="Deny these rows' calls.")
@click.option("--reason", metavar="TEXT", default="", help="Why they are denied, for the model.")
@click.option("--accept-changes", is_flag=True, help="Go on although the input or the agent has changed.")
@click.option("--restart", is_flag=True, help="Replace the results, and run every row again.")
@_database_option
@click.option("--no-work", "work", flag_value=False, default=True, help="Leave the rows to workers.")
def command(rows: str, output: str, **options: Any) -> None:
    """Run an agent over each row of a JSON Lines or CSV file, or of - for standard input.

    The same command again goes on where it stopped. --max-steps, --token-budget, --cost-budget and
    --timeout are for each row; --total-tokens and --total-cost are for the whole batch.
    """
    from treadle.batch import run_batch

    again = "the same command without --restart" if options["restart"] else "the same command"
    _stop_gently_once()
    try:
        with _agent(options) as agent, _progress_bar() as show:
            summary = run_batch(
                agent, "/dev/stdin" if rows == "-" else rows, output, on_progress=show, **options
            )
    except KeyboardInterrupt:
        _say(f"Stopped. Run {again} to go on.")
        raise
    for line in _report(summary, output, again):
        _say(line)
    gc.freeze()  # Python would otherwise walk all of SQLAlchemy as it exits.
    codes = {BY_STOP_REASON.get(reason, Exit.ERROR) for reason in summary.counts} - {Exit.DONE}
    click.get_current_context().exit(min(codes, default=Exit.DONE))


@click.command("worker", short_help="Help with the batches in a Postgres database.")
@_database_option
@_agent_option
@agent_options
@click.option(
    "--dead-after",
    type=click.FloatRange(min=1, max=86400),
    default=20,
    show_default=True,
    metavar="SECONDS",
    help="Others take this worker's rows if it is silent for this long.",
)
def worker(database: str | None, dead_after: float, **options: Any) -> None:
    """Run rows for `treadle batch --database URL`, until stopped. Give both the same model and tools."""
    from treadle.batch import run_worker

    if not database:
        raise click.UsageError("Name the batch's Postgres database with --database postgresql://...")
    _stop_gently_once()
    with _agent(options) as agent:
        run_worker(agent, database, dead_after=dead_after, notify=_say)


for _option in (*command.params, *worker.params):
    if isinstance(_option, click.Option) and _option.name == "tools":
        _option.help = "Ready sets such as files,web; or a Python file of functions.  [default: none]"


def _agent(options: dict[str, Any]) -> Agent[Any]:
    """Takes the agent's options out of `options`."""
    shared = click.command("agent")(agent_options(lambda: None)).params
    own = {option.name: options.pop(option.name) for option in shared if option.expose_value}
    if not (target := options.pop("agent")):
        from treadle.cli.config import layered, read_config

        # A row's text is often a stranger's, and could have any tool used. So each must be named here.
        settings = read_config() | {"tools": ["none"], "mcp": ()}
        return agent_from(layered(settings, own), yes=own["yes"])
    changes = {name: value for name, value in own.items() if value}
    if clashing := sorted(changes.keys() - {"yes", *LIMITS}):
        raise click.UsageError(
            f"--{clashing[0].replace('_', '-')} cannot go with --agent. Set it in the file."
        )
    if changes.pop("yes", False):
        changes["approve"] = True
    return load_agent(target).replace(**changes)


def _stop_gently_once() -> None:
    """A second signal kills the process, which a batch survives."""
    signals = [signal.SIGINT, *heeded(ENDING)]

    def stop(*_: object) -> None:
        for number in signals:
            signal.signal(number, signal.SIG_DFL)
        _say("Stopping when the tools that are running return. Press Ctrl-C again to stop now.")
        raise KeyboardInterrupt

    for number in signals:
        signal.signal(number, stop)


@contextmanager
def _progress_bar() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield lambda progress: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn(), "{task.description}"
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        bar.console.show_cursor()  # A kill would leave it hidden.
        task = bar.add_task("", total=None)

        def show(now: Progress) -> None:
            failed = f", {now.failed:,} with no answer" if now.failed else ""
            bar.update(task, completed=now.finished, total=now.total, description=_spent(now) + failed)

        yield show


def _report(summary: Summary, output: str, again: str) -> Iterator[str]:
    yield from summary.notes
    counts = ", ".join(f"{count:,} {reason}" for reason, count in Counter(summary.counts).most_common())
    earlier = f" ({summary.earlier:,} from an earlier run)" if summary.earlier else ""
    yield f"{summary.total:,} row{'s' * (summary.total != 1)}{earlier}: {counts}."
    yield f"{_spent(summary)}, {summary.seconds:.1f} s. The results are in {output}."
    if summary.stopped:
        yield f"{summary.stopped} To go on, run {again}, with a larger budget."
    if summary.first_error:
        yield f"The first error is in row {summary.first_error[0]}: {one_line(summary.first_error[1], 300)}"
    for number, calls in list(summary.pending.items())[:_ROWS_SHOWN]:
        for call in calls:
            arguments = json.dumps(call["arguments"], ensure_ascii=False)
            waits = f"Row {number} waits to run {call['name']}({arguments}) {call.get('warning', '')}"
            yield waits.rstrip()
    if len(summary.pending) > _ROWS_SHOWN:
        yield f'{len(summary.pending) - _ROWS_SHOWN:,} more rows wait: see "pending" in the results.'
    if summary.pending:
        warned = any("warning" in call for calls in summary.pending.values() for call in calls)
        answers = "--approve ROWS or --deny ROWS" if warned else "--approve ROWS, --deny ROWS or --yes"
        yield f"To go on, run {again}, with {answers}."
    if not summary.stopped and summary.counts.keys() - {"done", "error", "approval"}:
        yield "To take up the rows that stopped with no answer, run again with other limits or instructions."


def _spent(batch: Progress | Summary) -> str:
    return f"{batch.tokens:,} tokens, {'cost unknown' if batch.cost is None else f'${batch.cost:,.4f}'}"


def _say(line: str) -> None:
    from treadle.review import visible

    print(visible(line), file=sys.stderr)
