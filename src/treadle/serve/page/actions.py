"""What a person can do on the page. Each action names what it was meant for, so a stale one does nothing."""

from __future__ import annotations

from collections.abc import Awaitable
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from treadle import Chat, ChatBusy, Said, UsageError
from treadle.serve import approvals
from treadle.serve.ag_ui_input import Decision, Id
from treadle.serve.page import undoing
from treadle.serve.page.uploads import Upload, read_all
from treadle.serve.runs import LiveRun
from treadle.serve.store_threads import on_store_thread
from treadle.serve.user_chats import Chats, Room

T = TypeVar("T")


class Kept(BaseModel):
    index: int


class Send(BaseModel):
    do: Literal["send"]
    id: Id  # so that a message that comes twice is heard once
    text: str
    files: list[Upload] = []
    first: bool = False  # Only such a message may begin a chat, so that none revives a deleted one.
    replaces: int | None = None  # the log's length, if this is an edit of the last message
    keeps: list[Kept] = []  # which of that message's attachments stay


class Decide(BaseModel):
    do: Literal["decide"]
    decisions: dict[str, Decision]  # by interrupt id


class GoOn(BaseModel):
    do: Literal["continue", "retry", "undo", "redo"]
    position: int  # the log's length


class Rename(BaseModel):
    do: Literal["rename"]
    title: str = Field(max_length=200)


Action = Send | Decide | GoOn | Rename
ACTIONS: TypeAdapter[Action] = TypeAdapter(Annotated[Action, Field(discriminator="do")])


async def perform(chats: Chats, room: Room, action: Action, context: object) -> None:
    if isinstance(action, Send):
        return await _send(chats, room, action, context)
    if isinstance(action, Rename):
        await on_store_thread(chats.label, room, {"title": " ".join(action.title.split())})
        return room.changed()
    async with room.turn:
        chat, run = await _current(chats, room)
        if not chat.log:
            raise _deleted()
        if isinstance(action, Decide):
            return await _decide(chats, room, chat, run, action.decisions, context)
        _check_unchanged(chat, run, action.position)
        if action.do in ("undo", "redo"):
            labels = await _refusable(on_store_thread(undoing.perform, chat, back=action.do == "undo"))
            await on_store_thread(chats.label, room, labels)
            return room.changed()
        chats.check_room_for_run(room.key.owner)
        if action.do == "retry":
            await _refusable(on_store_thread(chat.rewind))
        await chats.start(room, chat, None, {}, context)
    return None


async def _current(chats: Chats, room: Room) -> tuple[Chat[Any], LiveRun | None]:
    """The chat, with its run if that can still be added to."""
    if run := room.run:
        if run.is_open:
            return run.chat, run
        await run.ended()
    return await chats.open(room.key), None


async def _send(chats: Chats, room: Room, action: Send, context: object) -> None:
    """It returns only once the message is saved, so the page keeps it no longer than that."""
    attached = (
        await _refusable(run_in_threadpool(read_all, action.files, chats.agent)) if action.files else ()
    )
    message = Said((*attached, *filter(str.strip, [action.text])), id=action.id)
    async with room.turn:
        chat, run = await _current(chats, room)
        if run and run.prompt and run.prompt.id == message.id:
            pass
        elif _has(chat, message):
            return
        elif not (chat.log or run) and (not action.first or room.key in chats.deleted):
            raise _deleted()
        else:
            run = await _deliver(chats, room, chat, run, action, message, context)
    if run and run.prompt and run.prompt.id == message.id:
        await run.begun.wait()
        if not _has(run.chat, message):
            result = run.chat.last_result
            blocked = result and result.stop_reason == "blocked"
            status = 422 if action.replaces is None else 409  # What it was to replace is gone.
            raise HTTPException(status, result.text if result and blocked else "The message was not sent.")


async def _deliver(
    chats: Chats,
    room: Room,
    chat: Chat[Any],
    run: LiveRun | None,
    action: Send,
    message: Said,
    context: object,
) -> LiveRun | None:
    chats.check_room_for_run(room.key.owner)
    if action.replaces is not None:
        _check_unchanged(chat, run, action.replaces)
        last = next((said for said in reversed(chat.transcript) if _is_users(said)), Said(()))
        kept = [file for index, file in enumerate(last.attachments) if Kept(index=index) in action.keeps]
        message = replace(message, parts=(*kept, *message.parts))
    if not message.parts:
        raise HTTPException(422, "The message is empty.")
    if action.replaces is not None:
        await _refusable(on_store_thread(chat.take_back))
    elif run or (chat.log and chat.last_result is None and await on_store_thread(chats.is_held, room.key)):
        await chats.send(room, chat, message, context)
        if run is None or run.is_open:
            if run:
                run.has_mail = True
            return None
        chat, _ = await _current(chats, room)  # The run ended meanwhile.
        result, mail = chat.last_result, await on_store_thread(lambda: chat.inbox)
        if mail and result and result.ok:
            await chats.start(room, chat, None, {}, context)
        return None
    elif not chat.log:
        await on_store_thread(chats.store.describe, room.key.name, owner=room.key.owner)
    return await chats.start(room, chat, message, {}, context)


async def _decide(
    chats: Chats,
    room: Room,
    chat: Chat[Any],
    run: LiveRun | None,
    decisions: dict[str, Decision],
    context: object,
) -> None:
    still_open = approvals.waiting(chat).keys() - (run.decisions.keys() if run else set())
    if not decisions.keys() <= still_open:
        raise HTTPException(409, "That came too late: the call was already decided, so nothing was changed.")
    approvals.check(chat, decisions)
    if run:
        run.decisions.update(decisions)
        return room.changed()
    chats.check_room_for_run(room.key.owner)
    for id, decision in decisions.items():
        await _refusable(on_store_thread(approvals.decide, chat, id, decision))
    await chats.start(room, chat, None, {}, context)
    return None


async def _refusable(work: Awaitable[T]) -> T:
    """Its `UsageError` is a reason that the person can be given."""
    try:
        return await work
    except ChatBusy:
        raise
    except UsageError as error:
        raise HTTPException(422, str(error)) from None


def _is_users(message: object) -> bool:
    return isinstance(message, Said) and message.by != "treadle"


def _has(chat: Chat[Any], message: Said) -> bool:
    return any(isinstance(entry, Said) and entry.id == message.id for entry in chat.log)


def _check_unchanged(chat: Chat[Any], run: LiveRun | None, position: int) -> None:
    if run or position != len(chat.log):
        raise HTTPException(409, "The chat has moved on since then, so nothing was done.")


def _deleted() -> HTTPException:
    return HTTPException(410, "This chat has been deleted.")
