"""Each user's chats: which are saved, which are running, and how a run begins and ends."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import threading
from collections import deque
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import greenback
from starlette.exceptions import HTTPException

from treadle import Agent, Blocked, Chat, ChatBusy, Said, StoreError, entries
from treadle.serve import approvals, error_log
from treadle.serve.ag_ui_input import Decision
from treadle.serve.ag_ui_messages import Json
from treadle.serve.progress import Bell
from treadle.serve.runs import LiveRun
from treadle.serve.security import Key
from treadle.serve.store_threads import on_store_thread
from treadle.serve.threaded_store import ThreadedStore
from treadle.store import ChatInfo, open_store, searchable
from treadle.undo import Undo

MAX_RUNS_PER_USER = 500
MAX_LISTED = 200


class Room:
    """Where all who use one chat meet. It lasts only while somebody does."""

    def __init__(self, key: Key) -> None:
        self.key = key
        # Held while deciding, so that two copies of a request cannot both look new.
        self.turn = asyncio.Lock()
        self.labelling = threading.Lock()
        self.run: LiveRun | None = None
        self.bell = Bell()
        self.revision = 0  # grows with each change that is not a run's own
        self.last_view: tuple[str, dict[str, Json]] = ("", {})  # a version, and its items by key

    def changed(self) -> None:
        self.revision += 1
        self.bell.ring()


class Chats:
    def __init__(self, agent: Agent[Any], store: str | os.PathLike[str] | None, *, discreet: bool) -> None:
        self.agent = error_log.reporting_crashes(agent, discreet=discreet)
        self.store = open_store(store)
        # A first message may be sent again after its chat is gone.
        self.deleted: deque[Key] = deque(maxlen=1000)
        self.is_closed = False
        self._threaded = ThreadedStore(self.store, self._on_saved)
        # Two sites that use the default store may each have a user 1.
        self._site = os.getcwd() if store is None else ""
        self._discreet = discreet
        self._rooms: WeakValueDictionary[str, Room] = WeakValueDictionary()
        self._running: set[Room] = set()

    def owner(self, user: str) -> str:
        return "web-" + hashlib.sha256(ascii((self._site, user)).encode()).hexdigest()[:32]

    def room(self, key: Key) -> Room:
        return self._rooms.setdefault(key.name, Room(key))

    def saved(self, owner: str, search: str = "", limit: int = MAX_LISTED) -> list[Json]:
        """It blocks."""
        found = self.store.chats(owner=owner, search=search, in_names=False, limit=limit)
        if words := searchable(search).split():
            names = {chat.name for chat in found}
            found = [
                chat
                for chat in self.store.chats(owner=owner)
                if chat.name in names or all(word in searchable(title(chat)) for word in words)
            ]
        return [
            {"thread": chat.name.partition("/")[2], "title": title(chat), "updated": chat.updated}
            for chat in found[:limit]
        ]

    def label(self, room: Room, labels: Json) -> None:
        """Save these beside the chat's log. It blocks."""
        with room.labelling:
            if info := self.store.info(room.key.name):
                self.store.describe(room.key.name, settings=info.settings | labels)

    def is_held(self, key: Key) -> bool:
        """Whether a run has the chat, in any process. It blocks."""
        try:
            with self.store.hold(key.name):
                return False
        except ChatBusy:
            return True

    async def open(self, key: Key) -> Chat[Any]:
        return await on_store_thread(self.agent.chat, key.name, store=self._threaded)

    async def create(self, key: Key, history: list[dict[str, str]]) -> Chat[Any]:
        def create() -> Chat[Any]:
            self.store.describe(key.name, owner=key.owner)
            return self.agent.chat(key.name, store=self._threaded, history=history)

        return await on_store_thread(create)

    async def send(self, room: Room, chat: Chat[Any], message: Said, context: object) -> None:
        """Put a message in the chat's inbox."""
        try:
            await greenback.with_portal_run(chat.asend, message, context=context)
        except Blocked as blocked:
            raise HTTPException(422, str(blocked)) from None
        room.changed()

    def check_room_for_run(self, owner: str) -> None:
        if sum(room.key.owner == owner for room in self._running) >= MAX_RUNS_PER_USER:
            raise HTTPException(429, f"You have {MAX_RUNS_PER_USER} runs going. Wait for one to end.")

    async def start(
        self,
        room: Room,
        chat: Chat[Any],
        prompt: Said | None,
        decisions: dict[str, Decision],
        context: object,
    ) -> LiveRun:
        """The caller has the room's turn, and no run is going."""
        if prompt and approvals.any_approved(chat, decisions):
            # As a prompt, the message would close every open call, and so drop what was approved.
            await self.send(room, chat, prompt, context)
            prompt, decisions = (
                None,
                dict.fromkeys(approvals.waiting(chat), approvals.PASSED_OVER) | decisions,
            )
        Undo(chat)
        run = room.run = LiveRun(
            chat,
            prompt,
            decisions,
            context,
            bell=room.bell,
            note_ending=lambda ending: self.label(room, {"ending": ending}),
            discreet=self._discreet,
        )
        self._running.add(room)
        run.task.add_done_callback(partial(self._on_end, room))
        room.bell.ring()
        return run

    async def stop(self, key: Key) -> None:
        room = self.room(key)
        async with room.turn:
            if room.run:
                await room.run.stop()
            else:  # Another process may have it.
                await on_store_thread(self.store.cancel, key.name)

    async def close(self) -> None:
        """End every run, and then every tab's stream."""
        await asyncio.gather(*(room.run.stop(shutting_down=True) for room in self._running if room.run))
        self.is_closed = True
        for room in list(self._rooms.values()):
            room.bell.ring()

    async def delete(self, key: Key) -> None:
        await self.stop(key)
        room = self.room(key)
        async with room.turn:
            with contextlib.suppress(StoreError):  # A chat that cannot be read can still be deleted.
                await on_store_thread((await self.open(key)).close)
            await on_store_thread(self.store.delete, key.name)
            self.deleted.append(key)
            room.changed()

    def _on_saved(self, name: str, entry: entries.Entry) -> None:
        room = self._rooms.get(name)
        if room and room.run:
            room.run.saved(entry)

    def _on_end(self, room: Room, _: object) -> None:
        room.run = None
        self._running.discard(room)
        room.changed()


def title(chat: ChatInfo) -> str:
    return chat.settings.get("title") or chat.title or "Untitled"
