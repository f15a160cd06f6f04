"""The chat: reads a message or a /command, and runs it, until the user leaves."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import partial

from treadle import Reply, Said, TreadleError, UsageError
from treadle.cli import labels
from treadle.cli.chat_commands import COMMANDS, obey
from treadle.cli.exits import Exit
from treadle.cli.inputs import Part, prompt_from
from treadle.cli.sanitise import one_line, plain
from treadle.cli.session import Session
from treadle.cli.signals import Terminated

_FAREWELLS = {"quit", "exit", "/quit", "/exit"}


def on_terminal(session: Session, first: str) -> Exit:
    from treadle.cli.editor import Editor

    screen = session.screen
    editor = Editor(screen, COMMANDS)
    screen.note(screen.style("Treadle", bold=True) + screen.style(" · /help for commands", dim=True))
    _recap(session)
    session.runner.as_message = partial(_as_message, session)
    line = first
    while not _is_farewell(line):
        draft = ""
        if line.strip() == "/edit" and (last := _last_message(session)):
            draft = f"/edit {last.typed}"  # Nothing is taken back until this is sent.
        elif line.strip():
            _attempt(session, line.strip())
            screen.note("")
        try:
            line = editor.read(status(session), session.typed_ahead(), draft)
        except Terminated:
            raise
        except KeyboardInterrupt:
            line = ""
        except EOFError:
            break
    if session.saving and session.chat.transcript:
        screen.note(screen.style(f"Saved. To go on: {session.command()}", dim=True))
    return Exit.DONE


def on_lines(session: Session, lines: Iterable[str]) -> Exit:
    """A chat that a program types. The exit code is that of the first turn that did not finish."""
    code = Exit.DONE
    for line in lines:
        if _is_farewell(line):
            break
        if line.strip():
            outcome = _attempt(session, line.strip())
            if outcome == Exit.INTERRUPTED:
                return outcome
            code = code or outcome
    return code


def on_script(session: Session, piped: str) -> Exit:
    # Nobody asked for a chat, so this may be a downloaded page that only happens to end like one.
    if risky := re.search(
        r"(?m)^\s*/(?:(?:model|option|prompt|resource)[^\S\n]+\S+|(?:undo|redo)\b)|(?<![^\s(])@\S+", piped
    ):
        raise UsageError(f"Piped lines can use {one_line(risky[0], 40)} only with -i.")
    return on_lines(session, piped.split("\n"))


def is_script(piped: str) -> bool:
    """Piped text is one question, however many lines it has, unless it ends by leaving the chat."""
    return _is_farewell(piped.rstrip().rpartition("\n")[2])


def status(session: Session) -> str:
    chat = session.chat
    model = chat.agent.models[0]
    fields = [one_line(model.name)]
    if chat.transcript:
        used = chat.context_tokens
        context = (
            f"{used / model.window:.0%} of context" if model.window else f"{labels.count(used)} in context"
        )
        tokens = labels.count(chat.usage.total_tokens)
        fields += [context, f"{tokens} tokens", labels.dollars(chat.usage.cost)]
    columns = session.screen.size.columns
    fields[0] = labels.fit(fields[0], max(columns // 2, columns - sum(len(f) + 3 for f in fields[1:])))
    while len(" · ".join(fields)) > columns:
        fields.pop()
    return " · ".join(fields)


def _is_farewell(line: str) -> bool:
    return line.strip().lower() in _FAREWELLS


def _attempt(session: Session, line: str) -> Exit:
    screen = session.screen
    try:
        code = _obey(session, line)
    except Terminated:
        raise
    except KeyboardInterrupt:
        screen.note(screen.style("Stopped.", fg="yellow"))
        code = Exit.INTERRUPTED
    except TreadleError as error:
        screen.note(screen.style(f"Error: {plain(str(error))}", fg="red"))
        code = Exit.USAGE if isinstance(error, UsageError) else Exit.ERROR
    if code == Exit.LIMIT or (code not in (Exit.DONE, Exit.USAGE) and session.partial):
        screen.note(screen.style("/resume goes on from here.", dim=True))
    return code


def _obey(session: Session, line: str) -> Exit:
    # Only on a terminal: a piped line may start so by chance.
    if session.runner.as_message and line.startswith("!"):
        from treadle.cli.own_command import run_own_command

        if not line[1:].strip():
            raise UsageError("Give a command after the !, such as !git status.")
        session.note(run_own_command(line[1:].strip(), session.screen))
        return Exit.DONE
    if _is_command(line):
        return obey(session, line)
    return session.ask(prompt_from(line, session.screen, session.encoding))


def _is_command(line: str) -> bool:
    """A message may start with a path, such as /usr/bin or /tmp."""
    word = line.split()[0]
    return word in COMMANDS or (re.fullmatch("/[a-z]+", word) is not None and not os.path.exists(word))


def _as_message(session: Session, line: str) -> list[Part] | None:
    if _is_farewell(line) or line.startswith("!") or _is_command(line):
        return None
    return prompt_from(line, session.screen, session.encoding)


def _last_message(session: Session) -> Said | None:
    asked = (each for each in reversed(session.chat.transcript) if isinstance(each, Said))
    return next((each for each in asked if each.by == "user"), None)


def _recap(session: Session) -> None:
    """Remind the user where a reopened chat had got to."""
    screen, chat = session.screen, session.chat
    if asked := _last_message(session):
        room = screen.size.columns * 2
        lines = [f"> {one_line(labels.typed(asked), room)}"]
        if isinstance(last := chat.transcript[-1], Reply) and last.text:
            lines.append(one_line(last.text, room))
        result = chat.last_result
        if result and result.stop_reason == "blocked":
            lines.append(f"Blocked: {one_line(result.text, room)}")
        elif not (result and result.ok):
            lines.append("That turn did not finish. /resume goes on with it.")
        screen.note("", *(screen.style(line, dim=True) for line in lines))
    screen.note("")
