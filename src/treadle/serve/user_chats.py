"""Each user's chats: which are saved, which are running, and what a request does to one."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import AsyncGenerator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.responses import Response

from treadle import Agent, Chat, Said
from treadle.serve import ag_ui_events, approvals, error_log, files
from treadle.serve.ag_ui_input import RunInput
from treadle.serve.ag_ui_messages import Json
from treadle.serve.runs import LiveRun
from treadle.store import open_store
from treadle.timeline import Timeline

MAX_RUNS_PER_USER = 500
MAX_LISTED = 200

Batches = AsyncGenerator[list[Json], None]


class Key(NamedTuple):
    """The owner is part of a chat's name, so no thread id can reach another's chat or the terminal's."""

    owner: str
    thread: str

    @property
    def name(self) -> str:
        return f"{self.owner}/{self.thread}"


class Chats:
    def __init__(self, agent: Agent[Any], store: str | os.PathLike[str] | None, *, discreet: bool) -> None:
        self._agent = error_log.reporting_crashes(agent, discreet=discreet)
        self._store = open_store(store)
        # Two sites that use the default store may each have a user 1.
        self._site = os.getcwd() if store is None else ""
        self._discreet = discreet
        self._runs: dict[Key, LiveRun] = {}
        self._turns: WeakValueDictionary[Key, asyncio.Lock] = WeakValueDictionary()

    def owner(self, user: str) -> str:
        return "web-" + hashlib.sha256(ascii((self._site, user)).encode()).hexdigest()[:32]

    def saved(self, owner: str, search: str = "") -> list[Json]:
        return [
            {
                "thread": chat.name.partition("/")[2],
                "title": chat.title or "Untitled",
                "updated": chat.updated,
            }
            for chat in self._store.chats(owner=owner, search=search, limit=MAX_LISTED)
        ]

    async def watch(self, key: Key) -> Batches:
        """The chat as it stands, and the rest of its run if one is going. It starts nothing."""
        async with self._turn(key):
            run = self._runs.get(key)
            return run.follow(snapshot=True) if run else _recap(await self._open(key))

    async def answer(self, key: Key, asked: RunInput, context: object, *, snapshot: bool) -> Batches:
        """Do what is new in a request. If nothing is, show what came of it the first time."""
        async with self._turn(key):
            run = self._runs.get(key)
            chat = run.chat if run else await self._open(key)
            heard = [said for said in (*chat.log, run and run.prompt) if isinstance(said, Said)]
            guarded = any(hooks.prompt for hooks in self._agent.hooks)
            prompt = asked.prompt(heard, by_id=guarded or bool(chat.handoffs))
            if run:
                if not (prompt or asked.decisions(approvals.waiting(chat))):
                    return run.follow(snapshot=True)
                # A front end's stop button only hangs up, so a new message takes over from a run left alone.
                if (run.followers or not prompt) and not run.task.done():
                    raise HTTPException(409, "This chat is in the middle of a run. Wait for it, or stop it.")
                await run.stop()

            decisions = asked.decisions(approvals.waiting(chat))
            if not (prompt or decisions or ag_ui_events.is_unfinished(chat) or _continues(asked, chat)):
                return _recap(chat)
            if sum(other.owner == key.owner for other in self._runs) >= MAX_RUNS_PER_USER:
                raise HTTPException(429, f"You have {MAX_RUNS_PER_USER} runs going. Wait for one to end.")
            if not chat.log:
                history = [] if guarded else asked.history()  # which no hook would see
                chat = await run_in_threadpool(self._create, key, history)
            run = self._runs[key] = LiveRun(chat, prompt, decisions, context, discreet=self._discreet)
            run.task.add_done_callback(lambda _: self._runs.pop(key))
            return run.follow(snapshot=snapshot or not prompt)

    async def stop(self, key: Key) -> None:
        async with self._turn(key):
            if run := self._runs.get(key):
                await run.stop()
            else:  # Another process may have it.
                await run_in_threadpool(self._store.cancel, key.name)

    async def stop_all(self) -> None:
        await asyncio.gather(*map(self.stop, list(self._runs)))

    async def delete(self, key: Key) -> None:
        await self.stop(key)
        await run_in_threadpool(self._store.delete, key.name)

    def file(self, key: Key, call_id: str, index: str) -> Response:
        """A request picks a file by its place in the log, and never names a path."""
        saved = self._store.records(key.name)
        record = Timeline([entry for _, entry in saved]).calls.get(call_id)
        if record and record.position is not None:
            for place, file in enumerate(files.produced(record.call)):
                if str(place) == index:
                    return files.respond(file, saved[record.position][0])
        raise HTTPException(404, "No call in this chat made that file.")

    def _turn(self, key: Key) -> asyncio.Lock:
        """Held while deciding, so that two copies of a request cannot both look new."""
        return self._turns.setdefault(key, asyncio.Lock())

    async def _open(self, key: Key) -> Chat[Any]:
        return await run_in_threadpool(self._agent.chat, key.name, store=self._store)

    def _create(self, key: Key, history: list[dict[str, str]]) -> Chat[Any]:
        self._store.describe(key.name, owner=key.owner)
        return self._agent.chat(key.name, store=self._store, history=history)


def _continues(asked: RunInput, chat: Chat[Any]) -> bool:
    return bool(chat.log) and asked.continues_from(len(chat.log))


async def _recap(chat: Chat[Any]) -> Batches:
    yield await run_in_threadpool(
        lambda: [ag_ui_events.snapshot(chat), ag_ui_events.usage(chat), ag_ui_events.ending(chat)]
    )
