"""The store, in SQL that both SQLite and Postgres accept.

Saving an entry is one statement, so there is no transaction for a crash to cut or a frozen process to
leave open.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any

from treadle.core.entries import Entry, Nested, Started, TakenBack
from treadle.core.errors import ChatBusy, StoreError
from treadle.core.messages import Reply, Said
from treadle.core.state import State
from treadle.store.codec import from_json, to_json
from treadle.store.columns import checked_name, label, searchable, serialise, storable, title_of
from treadle.store.database import Database
from treadle.store.listing import ChatInfo, Listing, look_up
from treadle.store.schema import Migrations

_APPEND = """
    INSERT INTO treadle_entries SELECT ?, ?, ?, ?, ?, ?
    WHERE ? = 0 OR EXISTS (SELECT 1 FROM treadle_entries WHERE chat = ? AND position = ?)
    ON CONFLICT DO NOTHING RETURNING position"""


class Store:
    """Saved chats. Safe to share between threads, and any number of processes may open the same one."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._migrations = Migrations(database)

    def read(self, name: str, start: int = 0) -> list[Entry]:
        """The chat's entries from this position on; none if there is no such chat."""
        return [entry for _, entry in self.records(name, start)]

    def records(self, name: str, start: int = 0) -> list[tuple[float, Entry]]:
        """The chat's entries, each with the Unix time at which it was saved."""
        rows = self.database.execute(
            "SELECT saved, entry FROM treadle_entries WHERE chat = ? AND position >= ? ORDER BY position",
            (checked_name(name), start),
        )
        try:
            return [(saved, from_json(json.loads(entry), saved)) for saved, entry in rows]
        except (ValueError, KeyError, TypeError) as error:
            raise StoreError(f"The chat {name!r} in {self.database.location} is damaged: {error}") from error

    def append(self, name: str, position: int, entry: Entry, saved: float | None = None) -> None:
        """Save one entry before returning. Raises `ChatBusy` if the position is taken."""
        self._migrations.upgrade()
        title = words = None
        if isinstance(entry, Reply) or (isinstance(entry, Said) and entry.by != "treadle"):
            words = searchable(entry.text)
            title = title_of(entry) if isinstance(entry, Said) else None
        row = (checked_name(name), position, saved or time.time(), title, words, serialise(to_json(entry)))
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
        return self.database.lock(checked_name(name))

    def created(self, name: str) -> float | None:
        """When the chat's first entry was saved. It tells a chat from a deleted one of the same name."""
        first = "SELECT saved FROM treadle_entries WHERE chat = ? AND position = 0"
        rows = self.database.execute(first, (checked_name(name),))
        return rows[0][0] if rows else None

    def cancel(self, name: str) -> None:
        """Stop the run that has this chat now, in whichever process. No later run is touched."""
        self._migrations.upgrade()
        self.database.execute(
            """INSERT INTO treadle_cancels SELECT chat, count(*) FROM treadle_entries WHERE chat = ?
            GROUP BY chat ON CONFLICT (chat) DO UPDATE SET length = excluded.length""",
            (checked_name(name),),
        )

    def cancels(self, names: Sequence[str]) -> dict[str, int]:
        """For each of these chats that was ever cancelled, how many entries it had the last time."""
        marks = ", ".join("?" * len(names))
        asked = f"SELECT chat, length FROM treadle_cancels WHERE chat IN ({marks})"
        return dict(self.database.execute(asked, names))

    def send(self, name: str, said: Said) -> None:
        """Keep a message until a run takes it. Sending the same id again adds nothing."""
        self._migrations.upgrade()
        self.database.execute(
            """INSERT INTO treadle_inbox SELECT ?, ?, coalesce(max(position), 0) + 1, ?
            FROM treadle_inbox WHERE chat = ? ON CONFLICT DO NOTHING""",
            (checked_name(name), storable(said.id), serialise(to_json(said)), name),
            durable=True,
        )

    def inbox(self, name: str) -> list[Entry]:
        """The messages that wait, oldest first."""
        if not self._migrations.has_inbox():
            return []
        waiting = "SELECT entry FROM treadle_inbox WHERE chat = ? ORDER BY position, id"
        return [from_json(json.loads(entry)) for (entry,) in self.database.execute(waiting, (name,))]

    def unsend(self, name: str, id: str) -> None:
        self.database.execute("DELETE FROM treadle_inbox WHERE chat = ? AND id = ?", (name, storable(id)))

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
                checked_name(name),
                label(directory),
                label(owner),
                None if settings is None else serialise(dict(settings)),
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
        listing = Listing(self.database, directory, owner, search or "", in_names)
        if waiting:
            return list(islice((chat for chat in listing.perhaps_waiting() if self._waits(chat.name)), limit))
        if limit is None:
            return listing.all()
        self._migrations.index()
        return listing.latest(limit)

    def _waits(self, name: str) -> bool:
        state = State()
        for entry in self.read(name):
            state.apply(entry)
        return bool(state.pending)

    def info(self, name: str) -> ChatInfo | None:
        """One chat's line of `chats()`. One that is described but still empty has times of 0."""
        return look_up(self.database, name)

    def delete(self, name: str) -> None:
        """Erase a chat, if there is one. Raises `ChatBusy` while a run has it."""
        self._migrations.upgrade()
        with self.hold(name):
            self.database.execute("DELETE FROM treadle_cancels WHERE chat = ?", (name,))
            self.database.execute("DELETE FROM treadle_inbox WHERE chat = ?", (name,))
            self.database.execute("DELETE FROM treadle_entries WHERE chat = ?", (name,))
            self.database.execute("DELETE FROM treadle_chats WHERE name = ?", (name,), durable=True)
        self._clean_up(lambda chat: chat == name)

    def names(self, prefix: str) -> list[str]:
        """The names that start with this, of chats that have entries."""
        sql = "SELECT chat FROM treadle_entries WHERE position = 0 AND substr(chat, 1, ?) = ?"
        return [name for (name,) in self.database.execute(sql, (len(prefix), checked_name(prefix)))]

    def delete_all(self, prefix: str) -> None:
        """Erase every chat whose name starts with this. A run that has one fails at its next entry."""
        self._migrations.upgrade()
        values = (len(prefix), checked_name(prefix))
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


def _is_start(entry: Entry) -> bool:
    return _is_start(entry.entry) if isinstance(entry, Nested) else isinstance(entry, Started)
