"""The web chat's routes."""

from __future__ import annotations

import html
import os
import secrets
from collections.abc import Collection
from pathlib import Path
from string import Template
from typing import Any

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from treadle import Agent, ChatBusy
from treadle.serve import security
from treadle.serve.ag_ui_input import Id, RunInput
from treadle.serve.streams import Stream
from treadle.serve.user_chats import Batches, Chats, Key

MAX_REQUEST_BYTES = 8 * 2**20

_STATIC = Path(__file__).with_name("static")
# The system's own table can be wrong, as on Windows, and a browser then refuses the script.
_ASSET_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _Query(BaseModel):
    thread: Id


class WebChat(Starlette):
    """Made by `treadle.serve.app`. `token` is what a request must have, or None if the site names users."""

    def __init__(
        self,
        agent: Agent[Any],
        *,
        user: security.FromRequest[security.UserId | None] | None,
        context: security.FromRequest[object] | None,
        store: str | os.PathLike[str] | None,
        title: str,
        token: str | None,
        origins: Collection[str],
    ) -> None:
        self._identify: security.TokenAuth | security.SiteUser
        if user:
            self.token, self._identify = None, security.SiteUser(user)
        else:
            self.token = token or secrets.token_urlsafe(24)
            self._identify = security.TokenAuth(self.token, announce=not token)
        self.chats = Chats(agent, store, discreet=user is not None)
        self._context = context
        self._origins = origins
        self._html = Template((_STATIC / "index.html").read_text("utf-8")).substitute(
            title=html.escape(title)
        )
        self._assets = {file.name: file for file in _STATIC.iterdir() if file.suffix in _ASSET_TYPES}
        cors = Middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
        )
        super().__init__(
            routes=[
                Route("/", self._page),
                Route("/", self._run, methods=["POST"]),
                Route("/chats", self._list),
                Route("/chat", self._watch),
                Route("/chat", self._delete, methods=["DELETE"]),
                Route("/stop", self._stop, methods=["POST"]),
                Route("/file", self._file),
                Route("/static/{name}", self._asset),
            ],
            middleware=[Middleware(security.SafeHeaders), *([cors] if origins else [])],
            exception_handlers={ValidationError: _invalid, ChatBusy: _busy},
            max_body_size=MAX_REQUEST_BYTES,
        )

    async def _owner(self, request: Request) -> str:
        security.check_origin(request, self._origins)
        return self.chats.owner(await self._identify(request))

    async def _key(self, request: Request) -> Key:
        return Key(await self._owner(request), _Query.model_validate(request.query_params).thread)

    async def _page(self, request: Request) -> Response:
        await self._owner(request)
        return HTMLResponse(self._html)

    def _asset(self, request: Request) -> Response:
        """The page's own code holds no secret, and a browser asks for it without the token."""
        if file := self._assets.get(request.path_params["name"]):
            return Response(file.read_bytes(), media_type=_ASSET_TYPES[file.suffix])
        raise HTTPException(404)

    async def _run(self, request: Request) -> Response:
        owner = await self._owner(request)
        # A form on another site cannot send this type.
        if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "Send AG-UI's RunAgentInput as application/json.")
        asked = RunInput.model_validate_json(await request.body())
        context = await security.ask(self._context, request) if self._context else None
        key, options = Key(owner, asked.thread_id), request.query_params
        batches = await self.chats.answer(key, asked, context, snapshot="snapshot" in options)
        # The page sends only its newest message, so its snapshots are of the whole chat.
        echo = [] if "html" in options else asked.echo()
        return _events(Stream(key.thread, asked.run_id, echo, html="html" in options), batches)

    async def _watch(self, request: Request) -> Response:
        key = await self._key(request)
        stream = Stream(key.thread, secrets.token_hex(12), [], html="html" in request.query_params)
        return _events(stream, await self.chats.watch(key))

    async def _list(self, request: Request) -> Response:
        search = request.query_params.get("search", "")[:200]
        return JSONResponse(await run_in_threadpool(self.chats.saved, await self._owner(request), search))

    async def _stop(self, request: Request) -> Response:
        await self.chats.stop(await self._key(request))
        return Response(status_code=204)

    async def _delete(self, request: Request) -> Response:
        await self.chats.delete(await self._key(request))
        return Response(status_code=204)

    async def _file(self, request: Request) -> Response:
        key, query = await self._key(request), request.query_params
        return await run_in_threadpool(self.chats.file, key, query.get("call", ""), query.get("index", "0"))


def _events(stream: Stream, batches: Batches) -> Response:
    headers = {"X-Accel-Buffering": "no"}  # or nginx holds the stream back
    return StreamingResponse(stream.of(batches), headers=headers, media_type="text/event-stream")


async def _invalid(request: Request, error: Exception) -> Response:
    assert isinstance(error, ValidationError)
    problems = (": ".join(filter(None, (".".join(map(str, e["loc"])), e["msg"]))) for e in error.errors()[:5])
    return PlainTextResponse(f"The request is not valid. {'; '.join(problems)}", 422)


async def _busy(request: Request, error: Exception) -> Response:
    return PlainTextResponse("Another process is running this chat. Wait for it to end.", 409)
