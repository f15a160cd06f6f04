"""The chat: reads a message or a /command, and runs it, until the user leaves."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from treadle import Reply, Said, TreadleError, UsageError, redact
from treadle.cli import labels
from treadle.cli.exits import Exit
from treadle.cli.inputs import prompt_from
from treadle.cli.sanitise import one_line, plain
from treadle.cli.session import Session
from treadle.cli.signals import Terminated

COMMANDS = {
    "/model": "Show the model, or switch: /model NAME [URL]",
    "/tools": "List the tools",
    "/new": "Start a new chat",
    "/retry": "Answer the last message again",
    "/back": "Take back the last message, and what followed it",
    "/resume": "Go on with a turn that stopped early",
    "/help": "Show commands and keys",
    "/quit": "Leave; so do quit, exit and Ctrl-D",
}
KEYS = {
    "@path": "Attach a file or picture; Tab completes",
    "Alt-Enter": "Start a new line",
    "Up, Ctrl-R": "Recall or search earlier messages",
    "Ctrl-C": "Stop the turn",
}
_FAREWELLS = {"quit", "exit", "/quit", "/exit"}


def on_terminal(session: Session, first: str) -> Exit:
    from treadle.cli.editor import Editor

    screen = session.screen
    editor = Editor(screen, COMMANDS)
    screen.note(screen.style("Treadle", bold=True) + screen.style(" · /help for commands", dim=True))
    _recap(session)
    line = first
    while not _is_farewell(line):
        if line.strip():
            _attempt(session, line.strip())
            screen.note("")
        try:
            line = editor.read(status(session), session.typed_ahead())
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
    if risky := re.search(r"(?m)^\s*/model[^\S\n]+\S+|(?<![^\s(])@\S+", piped):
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
    screen = session.screen
    word = line.split()[0]
    # A message may start with a path, such as /usr/bin or /tmp.
    if word not in COMMANDS and (not re.fullmatch("/[a-z]+", word) or os.path.exists(word)):
        return session.ask(prompt_from(line, screen, session.encoding))
    match line.split():
        case ["/retry"]:
            return session.retry()
        case ["/resume"]:
            return session.resume()
        case ["/back"]:
            message = one_line(labels.typed(session.take_back()), 60)
            screen.note(f'Took back "{message}". What tools did since then is not undone.')
        case ["/new"]:
            session.start_afresh()
            screen.note("Started a new chat.")
        case ["/model", *choice] if len(choice) <= 2:
            if choice:
                session.switch_model(choice[0], choice[1] if choice[1:] else None)
            address = f" at {session.settings['base_url']}" if "base_url" in session.settings else ""
            screen.note(one_line(redact(f"The model is {session.chat.agent.models[0].name}{address}.")))
        case ["/tools"]:
            tools = {
                tool.name: ("(asks first) " if tool.approval is True else "")
                + tool.description.partition("\n")[0]
                for tool in session.chat.agent.list_tools()
            }
            _tabulate(session, tools or {"none": "Start with --tools to offer some."}, cut=True)
        case ["/help"]:
            _tabulate(session, COMMANDS | KEYS)
        case words:
            raise UsageError(f"{one_line(' '.join(words), 40)} is not a command. /help lists them.")
    return Exit.DONE


def _tabulate(session: Session, rows: dict[str, str], *, cut: bool = False) -> None:
    screen = session.screen
    width = max(map(len, rows)) + 2
    room = max(20, screen.size.columns - width) if cut else 200
    for name, text in rows.items():
        screen.note(screen.style(one_line(name).ljust(width), fg="cyan") + labels.fit(one_line(text), room))


def _recap(session: Session) -> None:
    """Remind the user where a reopened chat had got to."""
    screen, chat = session.screen, session.chat
    asked = [each for each in chat.transcript if isinstance(each, Said) and each.by == "user"]
    if asked:
        room = screen.size.columns * 2
        lines = [f"> {one_line(labels.typed(asked[-1]), room)}"]
        if isinstance(last := chat.transcript[-1], Reply) and last.text:
            lines.append(one_line(last.text, room))
        result = chat.last_result
        if result and result.stop_reason == "blocked":
            lines.append(f"Blocked: {one_line(result.text, room)}")
        elif not (result and result.ok):
            lines.append("That turn did not finish. /resume goes on with it.")
        screen.note("", *(screen.style(line, dim=True) for line in lines))
    screen.note("")
