"""Keeps one tab's view of a chat up to date, by sending what has changed.

A stream lasts while a run does, and a few seconds more. The page then asks again, so its user is checked
again, changes by other processes are seen, and no open tab keeps a server from shutting down.
"""

from __future__ import annotations

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator
from typing import Any

from starlette.concurrency import run_in_threadpool

from treadle import Chat, Said
from treadle.serve import approvals, safe_html
from treadle.serve.ag_ui_messages import Json
from treadle.serve.page import endings, undoing
from treadle.serve.page.view import Beside, view
from treadle.serve.runs import HEARTBEAT_SECONDS, LiveRun, frame_seconds
from treadle.serve.security import Key
from treadle.serve.shown import Shown
from treadle.serve.store_threads import on_store_thread
from treadle.serve.user_chats import Chats, Room

IDLE_SECONDS = 4.0
_ELSEWHERE_SECONDS = 0.5
_RENDERED_IN_PLACE = 4000  # characters. More would hold up other people's streams.
# Drawing a view or a long block takes both ends time, so those are sent less often.
_FRAME_SECONDS_PER_CHARACTER = 1e-5
_FRAMES_PER_BUILD = 10


def beside(chats: Chats, key: Key) -> Beside:
    """It blocks."""
    info = chats.store.info(key.name)
    inbox = [said for said in chats.store.inbox(key.name) if isinstance(said, Said)] if info else []
    version = hashlib.sha256(ascii((info, [said.id for said in inbox])).encode()).hexdigest()[:16]
    return Beside(version, info.settings if info else {}, inbox)


class _Growing:
    """A thought or an answer that is streaming."""

    def __init__(self, item: Json, pieces: list[str]) -> None:
        self.pieces = pieces
        self.draft = safe_html.Draft() if item["kind"] == "answer" else None
        self._key = item["key"]
        self._unsent: str = item["text"]
        self._taken = 0  # of the pieces
        self._sent = 0  # characters

    async def growth(self) -> Json | None:
        text = self._unsent + "".join(self.pieces[self._taken :])
        if not text:
            return None
        self._unsent, self._taken, first = "", len(self.pieces), not self._sent
        self._sent += len(text)
        if not self.draft:
            return {"key": self._key, "anew": first, "text": text}
        is_short = len(self.draft.tail) + len(text) < _RENDERED_IN_PLACE
        start, blocks = self.draft.add(text) if is_short else await run_in_threadpool(self.draft.add, text)
        return {"key": self._key, "start": start, "blocks": blocks}


class Updates:
    """`version` is that of the view that the tab has, if it has one with no run going."""

    def __init__(self, chats: Chats, room: Room, shown: Shown, version: str) -> None:
        self._chats = chats
        self._room = room
        self._shown = shown
        self._version = version
        self._sent = room.last_view[1] if version and room.last_view[0] == version else {}
        self._beside = Beside("", {}, ())
        self._beside_at = -1  # the room's revision
        self._built_at: object = None
        self._build_seconds = 0.0
        self._growing: dict[str, _Growing] = {}
        self._questions: dict[str, Json] = {}

    async def stream(self, *, once: bool) -> AsyncGenerator[Json, None]:
        """With `once`, it ends as soon as the tab is up to date."""
        room, idle_until, written = self._room, time.monotonic() + IDLE_SECONDS, time.monotonic()
        try:
            while room.run or time.monotonic() < idle_until or self._beside_at != room.revision:
                if run := room.run:
                    update = await self._of_run(run)
                    idle_until = time.monotonic() + IDLE_SECONDS
                else:
                    update = await self._of_log()
                if update or time.monotonic() - written > HEARTBEAT_SECONDS:
                    written = time.monotonic()
                    yield update
                if room.run is run and self._beside_at == room.revision:
                    if once or self._chats.is_closed:
                        return
                    await room.bell.wait(self._pause(run, idle_until))
        finally:
            asyncio.get_running_loop().call_later(IDLE_SECONDS, id, room)  # It lasts until the tab is back.

    def _pause(self, run: LiveRun | None, idle_until: float) -> float:
        if not run:
            return idle_until - time.monotonic() if self._version else _ELSEWHERE_SECONDS
        tail = sum(len(each.draft.tail) for each in self._growing.values() if each.draft)
        return max(
            frame_seconds(), tail * _FRAME_SECONDS_PER_CHARACTER, self._build_seconds * _FRAMES_PER_BUILD
        )

    async def _read_beside(self) -> None:
        self._beside_at = self._room.revision
        self._beside = await on_store_thread(beside, self._chats, self._room.key)

    async def _of_log(self) -> Json:
        room = self._room
        await self._read_beside()
        if self._beside.version == self._version:
            return {}
        chat, elsewhere = await self._chats.open(room.key), False
        if endings.is_under_way(chat):
            async with room.turn:  # or the look could get in the way of a run that is starting here
                elsewhere = not room.run and await on_store_thread(self._chats.is_held, room.key)
            if not elsewhere:  # It may have ended just before the look.
                chat = await self._chats.open(room.key)
        questions = await self._ask(chat, None)
        undo = (
            await on_store_thread(undoing.offer, chat, self._beside.labels)
            if chat.log and not elsewhere
            else {}
        )
        if room.run or self._beside_at != room.revision:
            return {}
        self._growing.clear()
        whole = view(chat, self._beside, None, self._shown, elsewhere=elsewhere)
        update = await self._difference(whole | undo | {"questions": [] if elsewhere else questions})
        room.last_view = (self._version, self._sent)
        return update

    async def _of_run(self, run: LiveRun) -> Json:
        if self._beside_at != self._room.revision:
            await self._read_beside()
        update, progress = {}, run.progress
        if self._built_at != (run, progress.revision, self._beside_at) and run.chat.log:
            questions = await self._ask(run.chat, run)
            self._built_at, began = (run, progress.revision, self._beside_at), time.thread_time()
            whole = view(run.chat, self._beside, run, self._shown)
            self._build_seconds = time.thread_time() - began
            drafts = [item for item in whole["items"] if "draft" in item]
            self._growing = {item["key"]: self._follow(item, run) for item in drafts}
            update = await self._difference(whole | {"questions": questions})
        if growth := [each for growing in self._growing.values() if (each := await growing.growth())]:
            update["growth"] = growth
        return update

    def _follow(self, item: Json, run: LiveRun) -> _Growing:
        pieces = run.progress.text if item["kind"] == "answer" else run.progress.thought
        known = self._growing.get(item["key"])
        return known if known and known.pieces is pieces else _Growing(item, pieces)

    async def _ask(self, chat: Chat[Any], run: LiveRun | None) -> list[Json]:
        """The calls that the user can decide now."""
        waiting = {
            id: call for id, call in approvals.waiting(chat).items() if not (run and id in run.decisions)
        }
        new = {id: (call, chat.tool_for(call)) for id, call in waiting.items() if id not in self._questions}
        if new:
            asked = await run_in_threadpool(
                lambda: {id: approvals.interrupt(id, *about) for id, about in new.items()}
            )
            self._questions |= {id: {"id": id, **each["metadata"]} for id, each in asked.items()}
        return [self._questions[id] for id in waiting]

    async def _difference(self, whole: Json) -> Json:
        items = {item["key"]: item for item in whole.pop("items")}
        changed = [item for key, item in items.items() if self._sent.get(key) != item]
        self._sent, self._version = items, whole["version"]
        is_short = sum(len(item["text"]) for item in changed if item["kind"] == "answer") < _RENDERED_IN_PLACE
        rendered = _rendered(changed) if is_short else await run_in_threadpool(_rendered, changed)
        return {"view": whole, "order": list(items), "items": rendered}


def _rendered(items: list[Json]) -> list[Json]:
    return [
        item | {"blocks": safe_html.blocks(item["text"])}
        if item["kind"] == "answer" and "draft" not in item
        else item
        for item in items
    ]
