"""The subcommands, each loaded only when it is used, and how they are told from questions."""

from __future__ import annotations

import re
from importlib import import_module

import click

# name: (module, attribute, one line of help)
SUBCOMMANDS = {
    "chats": ("chats", "command", "List, search, show, export and delete saved chats."),
    "undo": ("undo", "command", "Put back the files that the last turn changed here."),
    "rules": ("rules", "command", "List or remove the commands that are always allowed here."),
    "mcp": ("mcp", "command", "List and read what an MCP server offers, and sign in to it."),
    "serve": ("serve", "command", "Serve an agent as a web chat and an HTTP API."),
    "batch": ("batch", "command", "Run an agent over every row of a file."),
    "worker": ("batch", "worker", "Work on batch jobs from a shared database."),
    "eval": ("eval", "command", "Score and compare agents on a file of cases."),
    "doctor": ("doctor", "command", "Check that a model and the set-up work."),
    "build-engine": ("build_engine", "command", "Compile the local model's engine for this machine."),
    "completion": ("shell_completion", "command", "Print the completion script for a shell."),
}


def load(name: str) -> click.Command:
    """The subcommand of this name; the empty name is the one that takes a question."""
    module, attribute = SUBCOMMANDS[name][:2] if name else ("ask", "command")
    command: click.Command = getattr(import_module(f"treadle.cli.{module}"), attribute)
    return command


def tree() -> click.Group:
    """Everything at once, for shell completion."""
    options: list[click.Parameter] = [param for param in load("").params if isinstance(param, click.Option)]
    return click.Group("treadle", {name: load(name) for name in SUBCOMMANDS}, params=options)


def route(args: list[str]) -> tuple[str, list[str]]:
    """The subcommand's name ("" for a question or a chat), and the arguments that are left for it."""
    at = _first_word(args)
    if at is None or args[at] not in SUBCOMMANDS:
        return "", args
    name, following = args[at], args[at + 1 : at + 4]
    # "serve me a joke": only `chats` and `mcp` have a use for three bare words in a row.
    if name == "mcp" and following and following[0][:1] != "-":
        if following[0] not in ("list", "read", "prompt", "login", "logout"):
            return "", args
    elif (
        name != "chats"
        and len(following) == 3
        and all(re.fullmatch(r"\w[\w']*[,.?!]?", w) for w in following)
    ):
        return "", args
    return name, args[:at] + args[at + 1 :]


def _first_word(args: list[str]) -> int | None:
    """Where the first argument is that is neither an option nor an option's value."""
    options = [param for param in load("").params if isinstance(param, click.Option)]
    values = {name: option.nargs for option in options if not option.is_flag for name in option.opts}
    at = 0
    while at < len(args) and args[at] != "--":
        if not args[at].startswith("-"):
            return at
        at += 1 + values.get(args[at], 0)
    return None
