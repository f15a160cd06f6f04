"""Lists and searches chats. A chat's title and times are read from its entries."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from treadle.core.entries import Stopped, StopReason
from treadle.store.codec import to_json
from treadle.store.columns import checked_name, label, searchable, serialise, storable
from treadle.store.database import Database

_ALSO_TRIED = 400  # of the latest chats, beyond a search's limit, before all are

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
# This only narrows the search: the log itself says whether a call still waits.
_MAY_WAIT = """
    (SELECT entry FROM treadle_entries WHERE chat = opening.chat ORDER BY position DESC LIMIT 1) <> ?
    AND EXISTS (SELECT 1 FROM treadle_entries WHERE chat = opening.chat AND entry LIKE ?)"""
_LIKE_ESCAPES = str.maketrans({"\\": r"\\", "%": r"\%", "_": r"\_"})


class ChatInfo(NamedTuple):
    name: str
    title: str  # the start of the user's first message
    directory: str | None
    owner: str | None
    created: float  # Unix time
    updated: float
    settings: dict[str, Any]  # whatever was given to `describe`


class Listing:
    """The chats that match, the last used first."""

    def __init__(
        self,
        database: Database,
        directory: str | os.PathLike[str] | None,
        owner: str | None,
        search: str,
        in_names: bool,
    ) -> None:
        self._database = database
        self._sql = _CHATS
        self._values: list[object] = []
        for column, wanted in (("directory", directory), ("owner", owner)):
            if wanted is not None:
                self._sql += f" AND {column} = ?"
                self._values.append(label(wanted))
        for word in storable(search).casefold().split():
            typed, plain = (f"%{each.translate(_LIKE_ESCAPES)}%" for each in (word, searchable(word)))
            self._sql += f" AND ({_MENTIONS} OR {_NAMED})" if in_names else f" AND {_MENTIONS}"
            self._values += [typed, plain, typed] if in_names else [typed, plain]

    def all(self) -> list[ChatInfo]:
        return self._found("ORDER BY updated DESC")

    def perhaps_waiting(self) -> list[ChatInfo]:
        done = serialise(to_json(Stopped(StopReason.DONE)))
        return self._found(f"AND {_MAY_WAIT} ORDER BY updated DESC", done, '%"type":"asked"%')

    def latest(self, limit: int) -> list[ChatInfo]:
        order, tried = "ORDER BY updated DESC LIMIT ?", limit + _ALSO_TRIED * bool(self._values)
        found = self._found(f"AND {_AMONG_LATEST} {order}", tried, limit)
        return self._found(order, limit) if len(found) < limit and self._values else found

    def _found(self, ending: str, *values: object) -> list[ChatInfo]:
        return list(map(_info, self._database.scan(f"{self._sql} {ending}", [*self._values, *values])))


def look_up(database: Database, name: str) -> ChatInfo | None:
    rows = database.execute(f"{_CHATS} AND opening.chat = ?", (checked_name(name),))
    rows = rows or database.execute(
        "SELECT name, '', directory, owner, 0, 0, settings FROM treadle_chats WHERE name = ?", (name,)
    )
    return _info(rows[0]) if rows else None


def _info(row: Sequence[Any]) -> ChatInfo:
    return ChatInfo._make((*row[:-1], json.loads(row[-1]) if row[-1] else {}))
