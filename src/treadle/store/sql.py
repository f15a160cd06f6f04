"""The store, in SQL that both SQLite and Postgres accept.

Saving an entry is one statement, so there is no transaction for a crash to cut or a frozen process to
leave open. A chat's title and times are read from its entries.
"""

from __future__ import annotations

import json
import os
import time
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import islice
from typing import Any, NamedTuple, Protocol

from treadle.core.entries import Entry, Nested, Started, Stopped, StopReason, TakenBack
from treadle.core.errors import ChatBusy, StoreError, UsageError
from treadle.core.messages import Reply, Said
from treadle.core.state import State
from treadle.core.text import shorten
from treadle.store.codec import FORMAT, from_json, to_json

MAX_NAME = 500
TITLE_LENGTH = 80
_ALSO_TRIED = 400  # of the latest chats, beyond a search's limit, before all are

_CANCELS = "CREATE TABLE treadle_cancels (chat TEXT PRIMARY KEY, length INTEGER NOT NULL)"
_INBOX = """CREATE TABLE treadle_inbox (
    chat TEXT NOT NULL, id TEXT NOT NULL, position INTEGER NOT NULL, entry TEXT NOT NULL,
    PRIMARY KEY (chat, id))"""
_BY_TIME = "CREATE INDEX treadle_by_time ON treadle_entries (saved)"
_UPGRADE = (_CANCELS, f"UPDATE treadle_format SET version = {FORMAT}")  # from format 1
SCHEMA = (
    "CREATE TABLE treadle_format (version INTEGER NOT NULL)",
    f"INSERT INTO treadle_format VALUES ({FORMAT})",
    "CREATE TABLE treadle_chats (name TEXT PRIMARY KEY, directory TEXT, owner TEXT, settings TEXT)",
    """CREATE TABLE treadle_entries (
        chat TEXT NOT NULL, position INTEGER NOT NULL, saved DOUBLE PRECISION NOT NULL,
        title TEXT, words TEXT, entry TEXT NOT NULL, PRIMARY KEY (chat, position))""",
    "CREATE INDEX treadle_first_entries ON treadle_entries (chat, saved) WHERE position = 0",
    _CANCELS,
    _INBOX,
    _BY_TIME,
)

_APPEND = """
    INSERT INTO treadle_entries SELECT ?, ?, ?, ?, ?, ?
    WHERE ? = 0 OR EXISTS (SELECT 1 FROM treadle_entries WHERE chat = ? AND position = ?)
    ON CONFLICT DO NOTHING RETURNING position"""

_CHATS = """
    SELECT opening.chat,
        coalesce((SELECT title FROM treadle_entries WHERE chat = opening.chat AND title IS NOT NULL
                  ORDER BY position LIMIT 1), ''),
        directory, owner, opening.saved,
        (SELECT saved FROM treadle_entries WHERE chat = opening.chat ORDER BY position DESC LIMIT 1)
            AS updated,
        settings
    FROM treadle_entries AS opening LEFT JOIN treadle_chats ON name = opening.chat
    WHERE opening.position = 0"""

# Walks back in time, so it costs the same however many older chats there are.
_AMONG_LATEST = """opening.chat IN (SELECT chat FROM treadle_entries AS ending WHERE NOT EXISTS
    (SELECT 1 FROM treadle_entries WHERE chat = ending.chat AND position = ending.position + 1)
    ORDER BY saved DESC LIMIT ?)"""
_NAMED = r"lower(opening.chat) LIKE ? ESCAPE '\'"
# A word is looked for with its accents too, which a store has until it is upgraded from format 1.
_MENTIONS = r"""EXISTS (SELECT 1 FROM treadle_entries
    WHERE chat = opening.chat AND (words LIKE ? ESCAPE '\' OR words LIKE ? ESCAPE '\'))"""
_NEXT_WORDS = """SELECT chat, position, words FROM treadle_entries
    WHERE (chat, position) > (?, ?) AND words IS NOT NULL ORDER BY chat, position LIMIT 1000"""
_REWORD = "UPDATE treadle_entries SET words = ? WHERE chat = ? AND position = ? AND words = ?"
# This only narrows the search: the log itself says whether a call still waits.
_MAY_WAIT = """
    (SELECT entry FROM treadle_entries WHERE chat = opening.chat ORDER BY position DESC LIMIT 1) <> ?
    AND EXISTS (SELECT 1 FROM treadle_entries WHERE chat = opening.chat AND entry LIKE ?)"""
_LIKE_ESCAPES = str.maketrans({"\\": r"\\", "%": r"\%", "_": r"\_"})
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_serialise = json.JSONEncoder(separators=(",", ":"), default=str).encode


class Disconnected(StoreError):
    """The server cannot be reached, and may come back. What it was last asked to do may have been done."""


class Database(Protocol):
    """What differs between SQLite and Postgres. Safe to share between threads."""

    location: str  # fit to show: it holds no password
    now: str  # SQL for the Unix time, by the database's clock

    def execute(self, sql: str, values: Sequence[object] = (), *, durable: bool = False) -> list[Any]:
        """Commit one statement and return its rows. Only if `durable` is it sure to outlast a power cut."""

    def create(self, name: str, schema: Sequence[str]) -> None:
        """Unless this table or index exists, run these statements as one transaction."""

    def lock(self, name: str) -> AbstractContextManager[object]:
        """Hold this name until exit or this process's death. Raises `ChatBusy`."""

    def lease(self, seconds: float) -> None:
        """On a server: drop this process's locks if it then freezes, or is unplugged, for this long."""

    def scrub(self) -> None:
        """Clear what deleted rows left behind."""

    def close(self) -> None:
        """Disconnect, until the next use."""


class ChatInfo(NamedTuple):
    name: str
    title: str  # the start of the user's first message
    directory: str | None
    owner: str | None
    created: float  # Unix time
    updated: float
    settings: dict[str, Any]  # whatever was given to `describe`


class Store:
    """Saved chats. Safe to share between threads, and any number of processes may open the same one."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._upgraded = self._indexed = False

    def read(self, name: str, start: int = 0) -> list[Entry]:
        """The chat's entries from this position on; none if there is no such chat."""
        return [entry for _, entry in self.records(name, start)]

    def records(self, name: str, start: int = 0) -> list[tuple[float, Entry]]:
        """The chat's entries, each with the Unix time at which it was saved."""
        rows = self.database.execute(
            "SELECT saved, entry FROM treadle_entries WHERE chat = ? AND position >= ? ORDER BY position",
            (_checked(name), start),
        )
        try:
            return [(saved, from_json(json.loads(entry), saved)) for saved, entry in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"The chat {name!r} in {self.database.location} is damaged: {error}") from error

    def append(self, name: str, position: int, entry: Entry, saved: float | None = None) -> None:
        """Save one entry before returning. Raises `ChatBusy` if the position is taken."""
        self._upgrade()
        title = words = None
        if isinstance(entry, Reply) or (isinstance(entry, Said) and entry.by != "treadle"):
            words = searchable(entry.text)
            title = _title(entry) if isinstance(entry, Said) else None
        row = (_checked(name), position, saved or time.time(), title, words, _serialise(to_json(entry)))
        if self.database.execute(_APPEND, (*row, position, name, position - 1), durable=_is_start(entry)):
            if isinstance(entry, TakenBack):
                self._unlist_last_message(name, position)
            return
        if self.records(name, position):
            raise ChatBusy(f"Another run has added to the chat {name!r}. Try again when it has finished.")
        raise StoreError(f"The chat {name!r} has been deleted from {self.database.location}.")

    def _unlist_last_message(self, name: str, end: int) -> None:
        """What was taken back is no longer the chat's title, and no search finds it."""
        messages = []
        for position, entry in enumerate(self.read(name)[:end]):
            if isinstance(entry, Said) and entry.by != "treadle":
                messages.append(position)
            elif isinstance(entry, TakenBack):
                messages.pop()
        unlist = "UPDATE treadle_entries SET title = NULL, words = NULL WHERE chat = ? AND position >= ?"
        self.database.execute(unlist, (name, messages[-1]))

    def hold(self, name: str) -> AbstractContextManager[object]:
        """Keep other runs off the chat, until exit or this process's death. Raises `ChatBusy`."""
        return self.database.lock(_checked(name))

    def created(self, name: str) -> float | None:
        """When the chat's first entry was saved. It tells a chat from a deleted one of the same name."""
        first = "SELECT saved FROM treadle_entries WHERE chat = ? AND position = 0"
        rows = self.database.execute(first, (_checked(name),))
        return rows[0][0] if rows else None

    def cancel(self, name: str) -> None:
        """Stop the run that has this chat now, in whichever process. No later run is touched."""
        self._upgrade()
        self.database.execute(
            """INSERT INTO treadle_cancels SELECT chat, count(*) FROM treadle_entries WHERE chat = ?
            GROUP BY chat ON CONFLICT (chat) DO UPDATE SET length = excluded.length""",
            (_checked(name),),
        )

    def cancels(self, names: Sequence[str]) -> dict[str, int]:
        """For each of these chats that was ever cancelled, how many entries it had the last time."""
        marks = ", ".join("?" * len(names))
        asked = f"SELECT chat, length FROM treadle_cancels WHERE chat IN ({marks})"
        return dict(self.database.execute(asked, names))

    def send(self, name: str, said: Said) -> None:
        """Keep a message until a run takes it. Sending the same id again adds nothing."""
        self._upgrade()
        self.database.execute(
            """INSERT INTO treadle_inbox SELECT ?, ?, coalesce(max(position), 0) + 1, ?
            FROM treadle_inbox WHERE chat = ? ON CONFLICT DO NOTHING""",
            (_checked(name), _storable(said.id), _serialise(to_json(said)), name),
            durable=True,
        )

    def inbox(self, name: str) -> list[Entry]:
        """The messages that wait, oldest first."""
        if not self._upgraded and self._is_format_1():
            return []
        self._upgrade()
        waiting = "SELECT entry FROM treadle_inbox WHERE chat = ? ORDER BY position, id"
        return [from_json(json.loads(entry)) for (entry,) in self.database.execute(waiting, (name,))]

    def unsend(self, name: str, id: str) -> None:
        self.database.execute("DELETE FROM treadle_inbox WHERE chat = ? AND id = ?", (name, _storable(id)))

    def _upgrade(self) -> None:
        """Only before a change, so that reading leaves a store fit for the Treadle that wrote it."""
        if not self._upgraded:
            if self._is_format_1():
                self._drop_accents()
            self.database.create("treadle_cancels", _UPGRADE)
            self.database.create("treadle_inbox", (_INBOX,))
            self._upgraded = True

    def _is_format_1(self) -> bool:
        return bool(self.database.execute("SELECT version FROM treadle_format")[0][0] == 1)

    def _drop_accents(self) -> None:
        """From the words that a search looks in. If this is cut short, the next upgrade does the rest."""
        after: Sequence[object] = ("", -1)
        while rows := self.database.execute(_NEXT_WORDS, after):
            for chat, position, words in rows:
                if (plain := searchable(words)) != words:
                    self.database.execute(_REWORD, (plain, chat, position, words))
            after = rows[-1][:2]

    def describe(
        self,
        name: str,
        directory: str | os.PathLike[str] | None = None,
        owner: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        """Note a chat's folder, owner and JSON settings. What is left out stays as it was."""
        self.database.execute(
            """INSERT INTO treadle_chats VALUES (?, ?, ?, ?) ON CONFLICT (name) DO UPDATE SET
            directory = coalesce(excluded.directory, treadle_chats.directory),
            owner = coalesce(excluded.owner, treadle_chats.owner),
            settings = coalesce(excluded.settings, treadle_chats.settings)""",
            (
                _checked(name),
                _label(directory),
                _label(owner),
                None if settings is None else _serialise(dict(settings)),
            ),
        )

    def chats(
        self,
        *,
        directory: str | os.PathLike[str] | None = None,
        owner: str | None = None,
        search: str | None = None,
        in_names: bool = True,
        limit: int | None = None,
        waiting: bool = False,
    ) -> list[ChatInfo]:
        """Chats that have entries, the last used first.

        Each word of `search` must be in the user's messages, the replies or, if `in_names`, the name.
        Case and accents do not count.
        `waiting` keeps only those with a call that waits for approval.
        """
        sql = _CHATS
        values: list[object] = []
        for column, label in (("directory", directory), ("owner", owner)):
            if label is not None:
                sql += f" AND {column} = ?"
                values.append(_label(label))
        for word in _storable(search or "").casefold().split():
            typed, plain = (f"%{each.translate(_LIKE_ESCAPES)}%" for each in (word, searchable(word)))
            sql += f" AND ({_MENTIONS} OR {_NAMED})" if in_names else f" AND {_MENTIONS}"
            values += [typed, plain, typed] if in_names else [typed, plain]
        if waiting:
            sql += f" AND {_MAY_WAIT} ORDER BY updated DESC"
            values += [_serialise(to_json(Stopped(StopReason.DONE))), '%"type":"asked"%']
            found = (_info(row) for row in self.database.execute(sql, values))
            return list(islice((chat for chat in found if self._waits(chat.name)), limit))
        if limit is None:
            return [_info(row) for row in self.database.execute(f"{sql} ORDER BY updated DESC", values)]
        self._index()
        order, latest = "ORDER BY updated DESC LIMIT ?", limit + _ALSO_TRIED * bool(values)
        rows = self.database.execute(f"{sql} AND {_AMONG_LATEST} {order}", [*values, latest, limit])
        if len(rows) < limit and values:
            rows = self.database.execute(f"{sql} {order}", [*values, limit])
        return [_info(row) for row in rows]

    def _index(self) -> None:
        """Unlike an upgrade, this leaves a store of format 1 fit for the Treadle that wrote it."""
        if not self._indexed:
            with suppress(StoreError):  # One that may only be read is slower, and no worse.
                self.database.create("treadle_by_time", (_BY_TIME,))
            self._indexed = True

    def _waits(self, name: str) -> bool:
        state = State()
        for entry in self.read(name):
            state.apply(entry)
        return bool(state.pending)

    def info(self, name: str) -> ChatInfo | None:
        """One chat's line of `chats()`. One that is described but still empty has times of 0."""
        rows = self.database.execute(f"{_CHATS} AND opening.chat = ?", (_checked(name),))
        rows = rows or self.database.execute(
            "SELECT name, '', directory, owner, 0, 0, settings FROM treadle_chats WHERE name = ?", (name,)
        )
        return _info(rows[0]) if rows else None

    def delete(self, name: str) -> None:
        """Erase a chat, if there is one. Raises `ChatBusy` while a run has it."""
        self._upgrade()
        with self.hold(name):
            self.database.execute("DELETE FROM treadle_cancels WHERE chat = ?", (name,))
            self.database.execute("DELETE FROM treadle_inbox WHERE chat = ?", (name,))
            self.database.execute("DELETE FROM treadle_entries WHERE chat = ?", (name,))
            self.database.execute("DELETE FROM treadle_chats WHERE name = ?", (name,), durable=True)
        self._clean_up(lambda chat: chat == name)

    def names(self, prefix: str) -> list[str]:
        """The names that start with this, of chats that have entries."""
        sql = "SELECT chat FROM treadle_entries WHERE position = 0 AND substr(chat, 1, ?) = ?"
        return [name for (name,) in self.database.execute(sql, (len(prefix), _checked(prefix)))]

    def delete_all(self, prefix: str) -> None:
        """Erase every chat whose name starts with this. A run that has one fails at its next entry."""
        self._upgrade()
        values = (len(prefix), _checked(prefix))
        self.database.execute("DELETE FROM treadle_cancels WHERE substr(chat, 1, ?) = ?", values)
        self.database.execute("DELETE FROM treadle_inbox WHERE substr(chat, 1, ?) = ?", values)
        self.database.execute("DELETE FROM treadle_entries WHERE substr(chat, 1, ?) = ?", values)
        self.database.execute("DELETE FROM treadle_chats WHERE substr(name, 1, ?) = ?", values, durable=True)
        self._clean_up(lambda chat: chat.startswith(prefix))

    def _clean_up(self, is_deleted: Callable[[str], bool]) -> None:
        from treadle.snapshots.vault import forget

        self.database.scrub()
        forget(self.database.location, is_deleted)

    def close(self) -> None:
        """Disconnect, until the next use. Optional."""
        self.database.close()


def check_format(version: int, location: str) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{location} was saved by a newer Treadle (format {version}; this one reads format {FORMAT}). "
            "Upgrade Treadle, or use another store."
        )


def busy(name: str) -> ChatBusy:
    return ChatBusy(f"Another run is using the chat {name!r}. Wait for it to finish, or use another name.")


def searchable(text: str) -> str:
    """Without case or accents."""
    text = _storable(text).casefold()
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", unicodedata.normalize("NFKD", text).translate(_ACCENTS))


def _title(said: Said) -> str | None:
    return (
        shorten(" ".join(_storable(said.typed.lstrip()[: 10 * TITLE_LENGTH]).split()), TITLE_LENGTH) or None
    )


def _info(row: Sequence[Any]) -> ChatInfo:
    return ChatInfo._make((*row[:-1], json.loads(row[-1]) if row[-1] else {}))


def _is_start(entry: Entry) -> bool:
    return _is_start(entry.entry) if isinstance(entry, Nested) else isinstance(entry, Started)


def _checked(name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= MAX_NAME and _storable(name) == name):
        raise UsageError(f"A chat's name is text of 1 to {MAX_NAME} characters, not {name!r:.60}.")
    return name


def _label(label: str | os.PathLike[str] | None) -> str | None:
    return None if label is None else _storable(os.fspath(label))


def _storable(text: str) -> str:
    """Spell out NULs and lone surrogates, which a text column refuses."""
    return text.encode(errors="backslashreplace").decode().replace("\0", r"\x00")
