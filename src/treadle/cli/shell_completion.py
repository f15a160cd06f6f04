"""`treadle completion`, and what the shell is offered for options whose values we know."""

from __future__ import annotations

import glob
import os

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the completion script for a shell.

    \b
    bash, zsh:  eval "$(treadle completion bash)"
    fish:       treadle completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(command, {}, "treadle", "_TREADLE_COMPLETE", f"{shell}_source")


def complete_tools(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from treadle import toolbox

    before, comma, last = typed.rpartition(",")
    sets = [name for name in ("default", "none", *toolbox.SETS) if name.startswith(last)]
    files = [
        path for path in glob.glob(f"{glob.escape(last)}*") if path.endswith(".py") or os.path.isdir(path)
    ]
    return [before + comma + choice for choice in dict.fromkeys([*sets, *files])]


def complete_chats(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    from treadle.store import open_store

    return [info.name for info in open_store(None).chats(limit=200) if info.name.startswith(typed)]
