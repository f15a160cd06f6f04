"""Writes that other chats made, of which this chat's model knows nothing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from treadle.core.entries import Entry
from treadle.core.state import State
from treadle.core.writes import Write


class EarlierWrites:
    """Of these logs. In a chat that is given it, repeating one needs approval. Many chats can share it."""

    def __init__(self, logs: Iterable[Iterable[Entry]]) -> None:
        self.writes: list[Write] = []
        self.gists: dict[Any, str] = {}  # a cache for the comparisons
        for log in logs:
            state = State()
            for entry in log:
                state.apply(entry)
            self.writes += dict.fromkeys([*state.writes.begun, *state.writes.unsafe])
