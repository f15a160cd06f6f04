"""Where named chats are saved: a SQLite file, or a Postgres database."""

from __future__ import annotations

import os
from functools import lru_cache

from treadle.core.errors import UsageError
from treadle.store.base import LogStore
from treadle.store.codec import FORMAT, from_json, to_json
from treadle.store.columns import searchable
from treadle.store.database import Disconnected
from treadle.store.listing import ChatInfo
from treadle.store.sql import Store

__all__ = [
    "FORMAT",
    "ChatInfo",
    "Disconnected",
    "LogStore",
    "Store",
    "from_json",
    "open_store",
    "searchable",
    "to_json",
]


def open_store(where: str | os.PathLike[str] | None = None) -> Store:
    """The store at a path or a Postgres URL; by default, the one in the user's data folder."""
    if where is None:
        from treadle.folders import data_folder

        where = data_folder() / "chats.db"
    where = os.fspath(where)
    if where.startswith(("postgres://", "postgresql://")):
        return _postgres(where)
    if "://" in where or where in ("", ":memory:"):
        raise UsageError("A store is the path of a SQLite file, or a URL that starts with postgresql://.")
    return _sqlite(os.path.realpath(os.path.expanduser(where)))


# A store that drops out of these caches closes once no chat uses it.
@lru_cache(maxsize=8)
def _sqlite(path: str) -> Store:
    from treadle.store.sqlite import SQLite

    return Store(SQLite(path))


@lru_cache(maxsize=8)
def _postgres(url: str) -> Store:
    from treadle.store.postgres import Postgres

    return Store(Postgres(url))
