"""Works out what `treadle [QUESTION]` is to do: answer once, go on with a run, or chat."""

from __future__ import annotations

import json
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

from treadle import UsageError, redact
from treadle.cli import repl
from treadle.cli.config import Settings, layered, read_config
from treadle.cli.credentials import check_whole, restored
from treadle.cli.exits import Exit
from treadle.cli.inputs import prompt_from, read_piped
from treadle.cli.json_view import JsonView, write_record
from treadle.cli.keyboard import open_keyboard
from treadle.cli.options import agent_from
from treadle.cli.screen import open_screen
from treadle.cli.session import Session
from treadle.cli.view import StreamingView, View
from treadle.store import open_store

_FILE_SETS = {"default", "read", "files", "shell", "data"}


def start(
    *,
    words: Sequence[str],
    latest: bool,
    name: str | None,
    resume: bool,
    approve: Sequence[str],
    rest: bool,
    deny: Sequence[str],
    reason: str,
    answer: str | None,
    interactive: bool,
    as_json: bool,
    yes: bool,
    save: bool,
    brief: bool,
    encoding: str | None,
    **options: Any,
) -> Exit:
    question = " ".join(words).strip()
    going_on = bool(resume or approve or deny)
    if going_on and (question or not (latest or name)):
        raise UsageError("--resume, --approve and --deny go with -c or --chat NAME, and with no question.")
    if rest and not approve:
        raise UsageError("--rest goes with --approve.")
    if reason and not deny:
        raise UsageError("--reason goes with --deny.")
    try:
        filled = None if answer is None else json.loads(answer)
    except ValueError:
        raise UsageError("""--answer takes a JSON object, such as '{"guests": 2}'.""") from None
    if answer is not None and len(approve) != 1:
        raise UsageError("--answer goes with one --approve.")
    if os.environ.get("TREADLE_DEBUG"):
        logging.basicConfig()  # A tool's traceback is logged.
    with ExitStack() as stack:
        screen = stack.enter_context(open_screen())
        try:
            name, settings = _reopen(latest, name, options)
            settings = layered(settings, options)
            check_whole(settings)
            agent = stack.enter_context(agent_from(settings, yes=yes))
            if brief and _FILE_SETS.intersection(settings.get("tools", ["default"])):
                from treadle.briefing import briefed

                agent = briefed(agent)
            view: type[View] = StreamingView if screen.out.isatty() else View
            if as_json:
                view = JsonView
            keyboard = stack.enter_context(open_keyboard())
            if keyboard and settings.get("mcp"):
                from treadle.cli.mcp import sign_in_where_needed

                sign_in_where_needed(agent)
            session = Session(agent, settings, name, screen, keyboard, view, save=save, encoding=encoding)
            stack.callback(session.close)
            if going_on:
                return _with_advice(session, session.resume(approve, deny, reason, rest, filled))
            return _converse(session, question, bool(words), interactive)
        except (Exception, KeyboardInterrupt) as error:
            if as_json:
                message = "Interrupted." if isinstance(error, KeyboardInterrupt) else redact(str(error))
                write_record(screen, {"type": "error", "message": message})
            raise


def _reopen(latest: bool, name: str | None, options: Settings) -> tuple[str | None, Settings]:
    """The chat's name, if it has one yet, and the settings that it goes on with."""
    if latest and name:
        raise UsageError("Give -c or --chat, not both.")
    info = open_store().info(name) if name is not None else None
    if latest:
        found = open_store().chats(directory=os.getcwd(), limit=1)
        if not found:
            raise UsageError("There is no chat to continue in this directory. Leave out -c to start one.")
        name, info = found[0].name, found[0]
    if info is None or not info.settings:
        return name, {"model": "local"} | read_config()
    # Not mixed with the config file: a chat on the local model must not move to a newer default.
    settings = restored(info.settings, read_config(), options)
    if info.directory != os.getcwd() and settings.pop("mcp", None):
        # Here, "python server.py" would run a file that the user never named.
        warnings.warn(f"This chat's MCP servers were for {info.directory}. Give --mcp again.", stacklevel=1)
    return name, settings


def _converse(session: Session, question: str, was_asked: bool, interactive: bool) -> Exit:
    screen = session.screen
    on_terminal = sys.stdin is not None and sys.stdin.isatty()
    if on_terminal and (interactive or not was_asked):
        return repl.on_terminal(session, question)
    if interactive:
        return repl.on_lines(session, _lines(question))
    piped = None
    if sys.stdin is not None and not on_terminal:
        piped = read_piped(screen, session.encoding, optional=bool(question))
    if not question and isinstance(piped, str) and repl.is_script(piped):
        return repl.on_script(session, piped)
    if not question and not piped:
        raise UsageError('There is no question. Try treadle "What time is it?", or treadle --help.')
    return _with_advice(session, session.ask(prompt_from(question, screen, session.encoding, piped)))


def _lines(question: str) -> Iterable[str]:
    yield question
    yield from sys.stdin or ()


def _with_advice(session: Session, code: Exit) -> Exit:
    if session.saving and (code == Exit.LIMIT or session.partial):
        session.screen.note(f"To go on: {session.command('--resume')}")
    return code
