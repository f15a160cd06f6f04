"""The page, and the routes that only it uses."""

from __future__ import annotations

import contextlib
import html
from collections.abc import AsyncGenerator
from pathlib import Path
from string import Template
from urllib.parse import quote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from treadle.serve import files, security, streams
from treadle.serve.page import actions, calls, export, updates, uploads, view
from treadle.serve.shown import Shown
from treadle.serve.store_threads import on_store_thread
from treadle.serve.user_chats import Chats
from treadle.timeline import CallRecord

_STATIC = Path(__file__).parent.with_name("static")
# The system's own table can be wrong, as on Windows, and a browser then refuses the script.
_ASSET_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_MAX_ACTION_BYTES = uploads.MAX_BYTES * 4 // 3 + 2**22  # Files come in base64.


class Page:
    def __init__(self, chats: Chats, door: security.Door, shown: Shown, title: str) -> None:
        self._chats = chats
        self._door = door
        self._shown = shown
        self._title = html.escape(title)
        self._html = Template((_STATIC / "index.html").read_text("utf-8"))
        self._assets = {file.name: file for file in _STATIC.iterdir() if file.suffix in _ASSET_TYPES}
        self.routes = [
            Route("/", self._page),
            Route("/view", self._view),
            Route("/act", self._act, methods=["POST"], max_body_size=_MAX_ACTION_BYTES),
            Route("/result", self._result),
            Route("/calls", self._calls),
            Route("/export", self._export),
            Route("/static/{name}", self._asset),
        ]

    async def _page(self, request: Request) -> Response:
        headers = self._door.welcome(request)
        user = await self._door.owner(request)
        limits = {"max_bytes": uploads.MAX_BYTES, "max_files": uploads.MAX_FILES}
        return HTMLResponse(self._html.substitute(limits, title=self._title, user=user), headers=headers)

    def _asset(self, request: Request) -> Response:
        """The page's own code holds no secret, and a browser asks for it without the token."""
        if file := self._assets.get(request.path_params["name"]):
            return Response(file.read_bytes(), media_type=_ASSET_TYPES[file.suffix])
        raise HTTPException(404)

    async def _view(self, request: Request) -> Response:
        room = self._chats.room(await self._door.key(request))
        tab = updates.Updates(self._chats, room, self._shown, request.query_params.get("version", ""))

        async def lines() -> AsyncGenerator[str, None]:
            yield streams.line({})  # The page now knows that it is connected.
            async with contextlib.aclosing(tab.stream(once="once" in request.query_params)) as stream:
                async for update in stream:
                    yield streams.line(update)

        return streams.respond(lines())

    async def _act(self, request: Request) -> Response:
        room = self._chats.room(await self._door.key(request))
        action = actions.ACTIONS.validate_json(await security.json_body(request))
        await actions.perform(self._chats, room, action, await self._door.context(request))
        return Response(status_code=204)

    async def _record(self, request: Request) -> tuple[CallRecord, calls.Now]:
        room = self._chats.room(await self._door.key(request))
        chat = await self._chats.open(room.key)
        record = files.records(chat.log).get(request.query_params.get("call", ""))
        if not (record and self._shown.calls):
            raise HTTPException(404, "This chat has no such call.")
        return record, view.now(chat, room.run)

    async def _result(self, request: Request) -> Response:
        record, _ = await self._record(request)
        return PlainTextResponse(_bytes(await run_in_threadpool(calls.readable, calls.result(record))))

    async def _calls(self, request: Request) -> Response:
        card = await run_in_threadpool(calls.card, *await self._record(request), all_nested=True)
        return Response(streams.as_json(card["nested"]), media_type="application/json")

    async def _export(self, request: Request) -> Response:
        key = await self._door.key(request)
        chat = await self._chats.open(key)
        if not chat.log:
            raise HTTPException(404, "There is no such chat.")
        beside = await on_store_thread(updates.beside, self._chats, key)
        whole = await run_in_threadpool(view.view, chat, beside, None, self._shown)
        name = quote(_bytes(f"{whole['title'][:60] or 'Chat'}.md"), safe="")
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        text = await run_in_threadpool(export.as_markdown, whole, files.records(chat.log))
        return Response(_bytes(text), media_type="text/markdown", headers=headers)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
