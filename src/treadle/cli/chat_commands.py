"""What each /command of the chat does."""

from __future__ import annotations

import json
import shlex

from treadle import UsageError, redact
from treadle.cli import labels, mcp
from treadle.cli.exits import Exit
from treadle.cli.inputs import prompt_from
from treadle.cli.sanitise import one_line
from treadle.cli.session import Session
from treadle.cli.undo import coloured, told
from treadle.code import unpacked

COMMANDS = {
    "/model": "Show the model, or switch: /model NAME [URL]",
    "/option": "Show the request's options, or set one: /option NAME VALUE",
    "/tools": "List the tools",
    "/rules": "List what is always allowed, or: /rules remove N",
    "/mcp": "List the MCP servers' resources and prompts",
    "/resource": "Ask about one: /resource URI MESSAGE",
    "/prompt": "Send one: /prompt NAME [ARGUMENT=VALUE]...",
    "/diff": "Show what the last turn changed in files",
    "/undo": "Put those files back, or some: /undo FILE...",
    "/redo": "Take back the last /undo",
    "/retry": "Answer the last message again",
    "/edit": "Change the last message, and have it answered again",
    "/back": "Take back the last message, and what followed it",
    "/resume": "Go on with a turn that stopped early",
    "/compact": "Summarise the chat so far, to make room",
    "/fork": "Go on in a copy of this chat: /fork [NAME]",
    "/new": "Start a new chat",
    "/help": "Show commands and keys",
    "/quit": "Leave; so do quit, exit and Ctrl-D",
}
KEYS = {
    "@path": "Attach a file or picture; Tab completes",
    "!command": "Run a command yourself; the model sees its output",
    "Enter": "During a turn: send what you typed, to steer it",
    "Alt-Enter": "Start a new line",
    "Up, Ctrl-R": "Recall or search earlier messages",
    "Ctrl-C": "Stop the turn",
}


def obey(session: Session, line: str) -> Exit:
    screen, words = session.screen, line.split()
    rest = line.removeprefix(words[0]).strip()
    match words:
        case ["/retry"]:
            return session.retry()
        case ["/resume"]:
            return session.resume()
        case ["/edit", _, *_]:
            prompt = prompt_from(rest, screen, session.encoding)  # If this fails, nothing is taken back.
            _take_back(session)
            return session.ask(prompt)
        case ["/edit"]:
            raise UsageError("Give the new message after /edit.")
        case ["/back"]:
            _take_back(session)
        case ["/diff"]:
            screen.note(
                *coloured(session.undo.diff() or "No turn of this chat has changed files here.", screen)
            )
        case ["/undo", *_]:
            screen.note(*told(session.undo.undo(_paths(rest)), "/undo", redo=False))
        case ["/redo"]:
            screen.note(*told(session.undo.redo(), "/undo", redo=True))
        case ["/compact"]:
            compacted = session.runner.compact(session.chat)
            before, after = compacted.tokens_before, compacted.tokens_after
            screen.note(f"Summarised older messages: {labels.count(before)} → {labels.count(after)} tokens.")
        case ["/fork", *_]:
            way_back = session.command()
            session.fork(rest or None)
            screen.note(f"You are now in a copy, {one_line(session.name)}. For the original: {way_back}")
        case ["/new"]:
            session.start_afresh()
            screen.note("Started a new chat.")
        case ["/model", *choice] if len(choice) <= 2:
            if choice:
                session.switch_model(choice[0], choice[1] if choice[1:] else None)
            address = f" at {session.settings['base_url']}" if "base_url" in session.settings else ""
            screen.note(one_line(redact(f"The model is {session.chat.agent.models[0].name}{address}.")))
        case ["/option"] | ["/option", _, _, *_]:
            if rest:
                session.set_option(*rest.split(maxsplit=1))
            options = {name: redact(json.dumps(value)) for name, value in session.chat.agent.settings.items()}
            _tabulate(session, options or {"none": "Set one, as in /option temperature 0.2."})
        case ["/tools"]:
            tools = {
                tool.name: ("(asks first) " if tool.approval is True else "")
                + tool.description.partition("\n")[0]
                for tool in unpacked(session.chat.agent.list_tools())
            }
            _tabulate(session, tools or {"none": "Start with --tools to offer some."}, cut=True)
        case ["/rules"]:
            listed = [one_line(f"{number}. {rule}") for number, (rule, _) in enumerate(session.rules(), 1)]
            screen.note(*listed or ["Nothing is always allowed."])
        case ["/rules", "remove", number]:
            rules = {str(number): rule for number, rule in enumerate(session.rules(), 1)}
            if number not in rules:
                raise UsageError("Give the number of a rule, as /rules lists it.")
            rule, remove = rules[number]
            remove()
            screen.note(one_line(f"Removed {rule}."))
        case ["/mcp"]:
            screen.note(
                *list(mcp.offers(mcp.servers_of(session.chat.agent))) or ["No MCP server here offers any."]
            )
        case ["/resource", uri, _, *_]:
            contents = mcp.read_from(mcp.servers_of(session.chat.agent), uri)
            return session.ask(
                [*contents, *prompt_from(rest.removeprefix(uri).strip(), screen, session.encoding)]
            )
        case ["/prompt", name, *_]:
            arguments = _paths(rest.removeprefix(name).strip())
            return session.ask(mcp.prompt_from(mcp.servers_of(session.chat.agent), name, arguments))
        case ["/resource" | "/prompt" | "/option", *_]:
            raise UsageError(f"{COMMANDS[words[0]]}.")
        case ["/help"]:
            _tabulate(session, COMMANDS | KEYS)
        case _:
            raise UsageError(f"{one_line(' '.join(words), 40)} is not a command. /help lists them.")
    return Exit.DONE


def _take_back(session: Session) -> None:
    message = one_line(labels.typed(session.take_back()), 60)
    session.screen.note(f'Took back "{message}". What tools did since then is not undone.')


def _paths(typed: str) -> list[str]:
    try:
        return shlex.split(typed)
    except ValueError:  # A name with an apostrophe.
        return [typed]


def _tabulate(session: Session, rows: dict[str, str], *, cut: bool = False) -> None:
    screen = session.screen
    width = max(map(len, rows)) + 2
    room = max(20, screen.size.columns - width) if cut else 200
    for name, text in rows.items():
        screen.note(screen.style(one_line(name).ljust(width), fg="cyan") + labels.fit(one_line(text), room))
