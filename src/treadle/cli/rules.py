"""`treadle rules`: lists and removes the kept rules of "always allow"."""

from __future__ import annotations

import click

from treadle import UsageError
from treadle.cli.allow_rules import kept, words_of
from treadle.cli.sanitise import one_line


@click.command()
@click.option("--remove", metavar="PREFIX", help="Ask again for commands that start with this.")
@click.option("--all", "everywhere", is_flag=True, help="Those of every directory, not only this one.")
def command(remove: str | None, everywhere: bool) -> None:
    """List the starts of the commands that run without asking in this directory."""
    rules = kept(everywhere)
    if remove is not None:
        rules = [rule for rule in rules if rule.words == words_of(remove)]
        if not rules:
            raise UsageError(f"There is no rule for {one_line(remove)}. treadle rules lists them.")
        for rule in rules:
            rule.remove()
    for rule in rules:
        place = f"  (in {rule.directory})" if everywhere else ""
        click.echo(one_line(f"{'' if remove is None else 'Removed: '}{rule}{place}"))
    if not rules:
        click.echo("No rules are kept" + ("." if everywhere else " for this directory."), err=True)
