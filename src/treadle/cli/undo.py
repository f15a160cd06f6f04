"""`treadle undo`, and how undoing is shown there and in the chat."""

from __future__ import annotations

import shlex
import sys
from typing import TYPE_CHECKING

import click

from treadle.cli.sanitise import one_line, plain
from treadle.cli.shell_completion import complete_chats

if TYPE_CHECKING:
    from treadle.cli.screen import Screen
    from treadle.undo import Report

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(), metavar="[FILE]...")
@click.option("--diff", is_flag=True, help="Only show what that turn changed.")
@click.option("--redo", is_flag=True, help="Take back the last undo.")
@click.option("--chat", "name", metavar="NAME", shell_complete=complete_chats, help="Only this chat's turns.")
def command(paths: tuple[str, ...], diff: bool, redo: bool, name: str | None) -> None:
    """Put back the files that the last turn changed in this directory, or just those named.

    A file that you have changed since is left alone, and the exit code is then 1.
    """
    from treadle import Agent, UsageError
    from treadle.store import open_store
    from treadle.undo import Undo, last_chat

    if diff + redo + bool(paths) > 1:
        raise UsageError("Give files, --diff or --redo, but only one of them.")
    store = open_store()
    name = name or last_chat(store, paths, undone=redo)
    if name is None and paths:
        raise UsageError(f"No one turn changed {', '.join(paths)} here, so there is nothing to undo.")
    if name is None:
        raise UsageError(f"There is nothing to {'redo' if redo else 'undo'} in this directory.")
    undo = Undo(Agent().chat(name, store=store))
    if diff:
        print(plain(undo.diff()))
        return
    report = undo.redo() if redo else undo.undo(paths)
    print(*told(report, "treadle undo", redo), sep="\n")
    sys.exit(0 if report.complete else 1)


def told(report: Report, undo_command: str, redo: bool) -> list[str]:
    lines = [f'{"Redoing" if redo else "Undoing"} "{one_line(report.message, 60)}"', str(report)]
    if report.doubtful:
        lines.append(f"To undo one all the same, name it: {undo_command} {shlex.quote(report.doubtful[0])}")
    return [plain(line) for line in lines]


def coloured(diff: str, screen: Screen) -> list[str]:
    lines = plain(diff).split("\n")
    return [screen.style(line, fg=_COLOURS[line[0]]) if line[:1] in _COLOURS else line for line in lines]
