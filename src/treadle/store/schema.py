"""The tables, and how those of an older store are brought up to date."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from treadle.core.errors import StoreError
from treadle.store.codec import FORMAT
from treadle.store.columns import searchable
from treadle.store.database import Database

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

_NEXT_WORDS = """SELECT chat, position, words FROM treadle_entries
    WHERE (chat, position) > (?, ?) AND words IS NOT NULL ORDER BY chat, position LIMIT 1000"""
_REWORD = "UPDATE treadle_entries SET words = ? WHERE chat = ? AND position = ? AND words = ?"


class Migrations:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._upgraded = self._indexed = False

    def upgrade(self) -> None:
        """Only before a change, so that reading leaves a store fit for the Treadle that wrote it."""
        if not self._upgraded:
            if self._is_format_1():
                self._drop_accents()
            self._database.create("treadle_cancels", _UPGRADE)
            self._database.create("treadle_inbox", (_INBOX,))
            self._upgraded = True

    def has_inbox(self) -> bool:
        """A store of format 1 has none, and is left so."""
        if not self._upgraded and not self._is_format_1():
            self.upgrade()
        return self._upgraded

    def _is_format_1(self) -> bool:
        return bool(self._database.execute("SELECT version FROM treadle_format")[0][0] == 1)

    def _drop_accents(self) -> None:
        """From the words that a search looks in. If this is cut short, the next upgrade does the rest."""
        after: Sequence[object] = ("", -1)
        while rows := self._database.execute(_NEXT_WORDS, after):
            for chat, position, words in rows:
                if (plain := searchable(words)) != words:
                    self._database.execute(_REWORD, (plain, chat, position, words))
            after = rows[-1][:2]

    def index(self) -> None:
        """Unlike an upgrade, this leaves a store of format 1 fit for the Treadle that wrote it."""
        if not self._indexed:
            with suppress(StoreError):  # One that may only be read is slower, and no worse.
                self._database.create("treadle_by_time", (_BY_TIME,))
            self._indexed = True


def check_format(version: int, location: str) -> None:
    if version > FORMAT:
        raise StoreError(
            f"{location} was saved by a newer Treadle (format {version}; this one reads format {FORMAT}). "
            "Upgrade Treadle, or use another store."
        )
