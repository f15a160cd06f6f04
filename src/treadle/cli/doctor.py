"""`treadle doctor`: try a model and its server, and say what to change."""

from __future__ import annotations

from typing import Any

import click

from treadle.cli.exits import Exit
from treadle.cli.options import AMOUNT, build_agent
from treadle.cli.sanitise import one_line

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


@click.command()
@click.option("-m", "--model", metavar="NAME", help="Such as ollama:qwen2.5.  [default: local]")
@click.option("--base-url", metavar="URL", help="The address of the model's server.")
@click.option("--key-from", metavar="VAR", help="The environment variable that holds the server's key.")
@click.option("--key-command", metavar="COMMAND", help="Prints a token. It is run again on expiry.")
@click.option(
    "--timeout",
    type=AMOUNT,
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="The limit for each check. With more, longer prompts are tried.",
)
def command(timeout: float, **options: Any) -> None:
    """Check that a model answers, calls tools, uses their results and reads long prompts.

    Only made-up tools are used. The exit code is 1 if a check fails.
    """
    from treadle.evaluation import check_up

    failed = False
    with build_agent(**options, tools=("none",)) as agent:
        click.echo(f"Checking {one_line(agent.models[0].name)}. This usually takes a minute.\n")
        for finding in check_up(agent, seconds=timeout):
            level = click.style(f"{finding.level:<8}", fg=_COLOURS[finding.level])
            click.echo(f"{level} {finding.check:<15} {one_line(finding.detail)}")
            if finding.advice:
                click.echo(f"{'':<24} {finding.advice}")
            failed |= finding.level == "failed"
    if failed:
        click.get_current_context().exit(Exit.ERROR)
