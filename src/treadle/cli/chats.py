"""`treadle chats`: the saved chats."""

from __future__ import annotations

import json
import os
import shutil
import sys
import time
from typing import TYPE_CHECKING

import click

from treadle.cli.labels import fit
from treadle.cli.sanitise import one_line, plain
from treadle.cli.shell_completion import complete_chats

if TYPE_CHECKING:
    from treadle.store import ChatInfo, Store

_LISTED = 100

_store_option = click.option("--store", "where", metavar="PATH|URL", help="Not the command's own store.")
_here_option = click.option("--here", is_flag=True, help="Only this directory's chats.")
_json_option = click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
_limit_option = click.option("-n", "--limit", type=click.IntRange(min=1), help="Only the latest few.")
_name_argument = click.argument("name", required=False, shell_complete=complete_chats)


class _ListsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)


@click.group(cls=_ListsByDefault)
def command() -> None:
    """List, search, show, export and delete saved chats. On its own, it lists them."""


@command.command("list")
@_here_option
@_limit_option
@click.option("-a", "--all", "whole", is_flag=True, help=f"More than the latest {_LISTED}, as --json gives.")
@_json_option
@_store_option
def list_chats(here: bool, limit: int | None, whole: bool, as_json: bool, where: str | None) -> None:
    """List chats, the last used first."""
    brief = not (limit or whole or as_json)
    chats = _open(where).chats(directory=os.getcwd() if here else None, limit=_LISTED + 1 if brief else limit)
    _print_list(chats[:_LISTED] if brief else chats, as_json)
    if brief and len(chats) > _LISTED:
        print(f"These are the latest {_LISTED}. --all lists the older ones too.", file=sys.stderr)


@command.command()
@click.argument("words", nargs=-1, required=True)
@_here_option
@_limit_option
@_json_option
@_store_option
def search(words: tuple[str, ...], here: bool, limit: int | None, as_json: bool, where: str | None) -> None:
    """List the chats that hold all these words."""
    directory = os.getcwd() if here else None
    _print_list(_open(where).chats(directory=directory, search=" ".join(words), limit=limit), as_json)


@command.command()
@_name_argument
@click.option("--full", is_flag=True, help="Cut nothing short, and show what was taken back.")
@_store_option
def show(name: str | None, full: bool, where: str | None) -> None:
    """Show a chat, with every call, its time and cost.

    With no NAME, this directory's last chat.
    """
    from treadle.cli.chat_text import narrate

    store = _open(where)
    for line in narrate(store.records(_find(store, name)), full):
        print(plain(line))


@command.command()
@_name_argument
@click.option(
    "-f",
    "--format",
    "kind",
    type=click.Choice(["json", "markdown", "log", "case"]),
    default="json",
    show_default=True,
    help="OpenAI-style messages, a document, every saved entry as JSON Lines, or a case for `treadle eval`.",
)
@_store_option
def export(name: str | None, kind: str, where: str | None) -> None:
    """Write a chat to stdout.

    With no NAME, this directory's last chat.
    """
    from treadle import Agent, Reply
    from treadle.cli.chat_text import as_markdown
    from treadle.store import to_json

    store = _open(where)
    name = _find(store, name)
    if kind == "log":
        for saved, entry in store.records(name):
            print(json.dumps({"time": saved, "entry": to_json(entry)}, default=str))
        return
    chat = Agent().chat(name, store=store)
    if kind == "case":
        from treadle.evaluation import case_from_chat

        print(json.dumps(case_from_chat(chat).model_dump(exclude_defaults=True)))
        return
    if kind == "markdown":
        print(plain(as_markdown(chat)))
        return
    print(json.dumps(chat.messages, indent=2))
    for message in chat.transcript:
        if isinstance(message, Reply) and message.partial:  # The format has no way to say so.
            print(f'The answer "{one_line(message.text, 40)}" is partial.', file=sys.stderr)


@command.command()
@click.argument("names", nargs=-1, required=True, shell_complete=complete_chats)
@_store_option
def delete(names: tuple[str, ...], where: str | None) -> None:
    """Erase chats for good."""
    store = _open(where)
    for name in [_find(store, name) for name in names]:  # All are found before any is erased.
        store.delete(name)
        print(f"Deleted {one_line(name)}.", file=sys.stderr)


def _open(where: str | None) -> Store:
    from treadle.store import open_store

    if where and "://" not in where and not os.path.exists(os.path.expanduser(where)):
        raise click.UsageError(f"There is no store at {where}.")
    return open_store(where)


def _find(store: Store, name: str | None) -> str:
    if name is None:
        for latest in store.chats(directory=os.getcwd(), limit=1):
            return latest.name
        raise click.UsageError("This directory has no chat. Name one from `treadle chats`.")
    if store.info(name) is None:
        raise click.UsageError(f"There is no chat called {name}. `treadle chats` lists them.")
    return name


def _print_list(chats: list[ChatInfo], as_json: bool) -> None:
    if not chats:
        print("No chats found.", file=sys.stderr)
    width = min(24, max((len(info.name) for info in chats), default=0))
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    for info in chats:
        if as_json:
            fields = ("name", "title", "directory", "created", "updated")
            print(json.dumps({field: getattr(info, field) for field in fields}))
            continue
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(info.updated))
        line = f"{one_line(info.name):{width}}  {when}  {one_line(info.title)}"
        print(fit(line, columns) if columns else line)
