"""What an AG-UI request does to a chat."""

from __future__ import annotations

from collections.abc import AsyncGenerator
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from treadle import Chat, Said
from treadle.serve import ag_ui_events, approvals
from treadle.serve.ag_ui_input import RunInput
from treadle.serve.ag_ui_messages import Json
from treadle.serve.security import Key
from treadle.serve.user_chats import Chats

Batches = AsyncGenerator[list[Json], None]


async def watch(chats: Chats, key: Key) -> Batches:
    """The chat as it stands, and the rest of its run if one is going. It starts nothing."""
    room = chats.room(key)
    async with room.turn:
        return room.run.follow(snapshot=True) if room.run else _recap(await chats.open(key))


async def answer(chats: Chats, key: Key, asked: RunInput, context: object) -> Batches:
    """Do what is new in a request. If nothing is, show what came of it the first time."""
    room = chats.room(key)
    async with room.turn:
        run = room.run
        chat = run.chat if run else await chats.open(key)
        heard = [said for said in (*chat.log, run and run.prompt) if isinstance(said, Said)]
        guarded = any(hooks.prompt for hooks in chats.agent.hooks)
        prompt = asked.prompt(heard, by_id=guarded or bool(chat.handoffs))
        if run:
            if not (prompt or asked.decisions(approvals.waiting(chat).keys() - run.decisions.keys())):
                return run.follow(snapshot=True)
            # A front end's stop button only hangs up, so a new message takes over from a run left alone.
            if (run.followers or not prompt) and not run.task.done():
                raise HTTPException(409, "This chat is in the middle of a run. Wait for it, or stop it.")
            await run.stop()

        decisions = asked.decisions(approvals.waiting(chat))
        approvals.check(chat, decisions)
        continues = bool(chat.log) and asked.continues_from(len(chat.log))
        if not (prompt or decisions or ag_ui_events.is_unfinished(chat) or continues):
            return _recap(chat)
        chats.check_room_for_run(key.owner)
        if not chat.log:
            chat = await chats.create(key, [] if guarded else asked.history())  # which no hook would see
        run = await chats.start(room, chat, prompt, decisions, context)
        return run.follow(snapshot=not prompt)


async def _recap(chat: Chat[Any]) -> Batches:
    yield await run_in_threadpool(
        lambda: [ag_ui_events.snapshot(chat), ag_ui_events.usage(chat), ag_ui_events.ending(chat)]
    )
