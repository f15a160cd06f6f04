"""The chat's input line: history, paste, completion and the status line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import History, ThreadedHistory
from prompt_toolkit.input.typeahead import store_typeahead
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style

from treadle import Agent, Said, StoreError
from treadle.cli.screen import Screen
from treadle.store import open_store

RECALLED_CHATS = 200
RECALLED_CHARACTERS = 10_000  # A longer message was piped or pasted in.
_STYLE = {"prompt": "ansicyan bold", "bottom-toolbar": "noreverse ansibrightblack"}


class Editor:
    def __init__(self, screen: Screen, commands: Mapping[str, str]) -> None:
        self._session: PromptSession[str] = PromptSession(
            [("class:prompt", "> ")],
            history=ThreadedHistory(_SavedMessages()),
            completer=_Completer(commands),
            key_bindings=_keys(),
            multiline=True,
            prompt_continuation="  ",
            reserve_space_for_menu=5,
            style=Style.from_dict(_STYLE),
            output=create_output(screen.err if screen.err.isatty() else screen.out),
        )

    def read(self, status: str, typed_ahead: str, draft: str = "") -> str:
        """The next message. Raises EOFError at Ctrl-D, and KeyboardInterrupt at Ctrl-C."""
        keys: list[KeyPress] = []
        Vt100Parser(keys.append).feed_and_flush(typed_ahead)
        store_typeahead(self._session.input, keys)
        return self._session.prompt(bottom_toolbar=status, default=draft)


class _SavedMessages(History):
    """What the user said in the saved chats. With no second copy, deleting a chat deletes its lines."""

    def load_history_strings(self) -> Iterator[str]:
        store, reader, chats = open_store(), Agent(), []
        with suppress(StoreError):  # The chat itself says what is wrong with the store.
            chats = store.chats(limit=RECALLED_CHATS)
        for info in chats:
            with suppress(StoreError):  # One damaged chat should not cost the others' lines.
                # Only the command saves settings. Other chats may be a web visitor's or a batch's.
                transcript = reader.chat(info.name, store=store).transcript if info.settings else ()
                for entry in reversed(transcript):
                    typed = entry.typed if isinstance(entry, Said) and entry.by == "user" else ""
                    if 0 < len(typed) <= RECALLED_CHARACTERS:
                        yield typed

    def store_string(self, string: str) -> None:
        """The chat saves it."""


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion and "@" in buffer.text:
            buffer.complete_state = None  # Enter picks the file; the message is not over.
        else:
            buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys


class _Completer(Completer):
    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        if re.fullmatch(r"/\w*", typed):
            for name, summary in self._commands.items():
                if name.startswith(typed):
                    yield Completion(name, -len(typed), display_meta=summary)
        elif mention := re.search(r"""(?:^|\s)@("[^"]*|[^\s"]*)\Z""", document.current_line_before_cursor):
            yield from _paths(mention[1], complete_event)


def _paths(mention: str, event: CompleteEvent) -> Iterator[Completion]:
    typed = mention.removeprefix('"')
    for found in PathCompleter(expanduser=True).get_completions(Document(typed), event):
        name, path = found.display_text, typed + found.text
        hidden = name.startswith(".") and not os.path.basename(typed)
        if not hidden and name.isprintable():
            # A folder leaves its quote open, so that completion can go on inside it.
            quote = '"' * (" " in path)
            path = quote + path + ("/" if name.endswith("/") else quote)
            yield Completion(path, -len(mention), display=name)
