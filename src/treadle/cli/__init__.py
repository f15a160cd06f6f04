"""The `treadle` command: picks the subcommand, and turns whatever goes wrong into a sentence."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from treadle.cli import commands
from treadle.cli.exits import Exit
from treadle.cli.sanitise import one_line, plain
from treadle.cli.signals import ending_tidily


def main(args: Sequence[str] | None = None) -> NoReturn:
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # closed, as by 2>&-
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    try:
        with ending_tidily():
            code = _run(list(sys.argv[1:] if args is None else args))
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.CLOSED_PIPE
    except (KeyboardInterrupt, click.Abort):
        code = Exit.INTERRUPTED
    except Exception as error:
        if os.environ.get("TREADLE_DEBUG"):
            raise
        code = _report(error)
    sys.exit(code)


def _run(args: list[str]) -> int:
    if "_TREADLE_COMPLETE" in os.environ:
        commands.tree().main(args, "treadle")
    if database := os.environ.get("TREADLE_DATABASE"):
        from treadle.cli.credentials import remember_database

        remember_database(database)
    name, rest = commands.route(args)
    command = commands.load(name)
    try:
        with command.make_context(f"treadle {name}".strip(), rest, help_option_names=["-h", "--help"]) as ctx:
            command.invoke(ctx)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.UsageError as error:
        if (isinstance(error, click.NoSuchOption) and not name) or "extra argument" in error.message:
            raise click.UsageError(
                f"{error.format_message()} If this is a question, put -- before it."
            ) from None
        raise
    return Exit.DONE


def _report(error: Exception) -> int:
    from treadle import TreadleError, UsageError, redact

    code: int = Exit.USAGE if isinstance(error, UsageError) else Exit.ERROR
    if isinstance(error, click.ClickException):
        message, code = error.format_message(), error.exit_code
    elif isinstance(error, TreadleError | OSError):
        message = str(error)
    else:
        message = one_line(redact(f"{type(error).__name__}: {error} (TREADLE_DEBUG=1 shows the traceback.)"))
    print(f"Error: {plain(message)}", file=sys.stderr)
    return code


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    sys.stderr.write(f"Warning: {one_line(str(message))}\n")
