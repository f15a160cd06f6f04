"""The web chat as an app: the AG-UI endpoint and its routes, and the page's."""

from __future__ import annotations

import os
import secrets
from collections.abc import Collection
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from treadle import Agent, ChatBusy, StoreError
from treadle.serve import ag_ui_runs, error_log, files, security, streams
from treadle.serve.ag_ui_input import RunInput
from treadle.serve.page.routes import Page
from treadle.serve.security import Key
from treadle.serve.shown import Shown
from treadle.serve.store_threads import on_store_thread
from treadle.serve.user_chats import MAX_LISTED, Chats

MAX_REQUEST_BYTES = 8 * 2**20


class _Listing(BaseModel):
    search: str = ""
    limit: int = Field(MAX_LISTED, gt=0, le=100_000)


class WebChat(Starlette):
    """Made by `treadle.serve.app`. `token` is what a request must have, or None if the site names users."""

    def __init__(
        self,
        agent: Agent[Any],
        *,
        user: security.FromRequest[security.UserId | None] | None,
        visitors: bool,
        context: security.FromRequest[object] | None,
        store: str | os.PathLike[str] | None,
        title: str,
        token: str | None,
        origins: Collection[str],
        shown: Shown,
    ) -> None:
        identify: security.TokenAuth | security.SiteUser
        if user or visitors:
            self.token, identify = None, security.SiteUser(user, visitors=visitors)
        else:
            self.token = token or secrets.token_urlsafe(24)
            identify = security.TokenAuth(self.token, announce=not token)
        self.chats = Chats(agent, store, discreet=self.token is None)
        self._door = security.Door(identify, self.chats.owner, origins, context)
        self._shown = shown
        cors = Middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            allow_credentials=True,
        )
        super().__init__(
            routes=[
                *Page(self.chats, self._door, shown, title).routes,
                Route("/", self._run, methods=["POST"]),
                Route("/chats", self._list),
                Route("/chat", self._watch),
                Route("/chat", self._delete, methods=["DELETE"]),
                Route("/stop", self._stop, methods=["POST"]),
                Route("/file", self._file),
            ],
            middleware=[Middleware(security.SafeHeaders), *([cors] if origins else [])],
            exception_handlers={ValidationError: _invalid, ChatBusy: _busy, StoreError: _unsaved},
            max_body_size=MAX_REQUEST_BYTES,
        )

    async def _run(self, request: Request) -> Response:
        owner = await self._door.owner(request)
        asked = RunInput.model_validate_json(await security.json_body(request))
        key = Key(owner, asked.thread_id)
        batches = await ag_ui_runs.answer(self.chats, key, asked, await self._door.context(request))
        return streams.respond(
            streams.Stream(key.thread, asked.run_id, asked.echo(), self._shown).of(batches)
        )

    async def _watch(self, request: Request) -> Response:
        key = await self._door.key(request)
        stream = streams.Stream(key.thread, secrets.token_hex(12), [], self._shown)
        return streams.respond(stream.of(await ag_ui_runs.watch(self.chats, key)))

    async def _list(self, request: Request) -> Response:
        owner, asked = await self._door.owner(request), _Listing.model_validate(dict(request.query_params))
        return JSONResponse(await on_store_thread(self.chats.saved, owner, asked.search[:200], asked.limit))

    async def _stop(self, request: Request) -> Response:
        await self.chats.stop(await self._door.key(request))
        return Response(status_code=204)

    async def _delete(self, request: Request) -> Response:
        await self.chats.delete(await self._door.key(request))
        return Response(status_code=204)

    async def _file(self, request: Request) -> Response:
        key, query = await self._door.key(request), request.query_params
        index = query.get("index", "0")
        if "message" in query:
            return files.of_message(await self.chats.open(key), query["message"], index)
        saved = await on_store_thread(self.chats.store.records, key.name)
        return await run_in_threadpool(files.of_call, saved, query.get("call", ""), index, self._shown)


async def _invalid(request: Request, error: Exception) -> Response:
    assert isinstance(error, ValidationError)
    problems = (": ".join(filter(None, (".".join(map(str, e["loc"])), e["msg"]))) for e in error.errors()[:5])
    return PlainTextResponse(f"The request is not valid. {'; '.join(problems)}", 422)


async def _busy(request: Request, error: Exception) -> Response:
    return PlainTextResponse("Another process is running this chat. Wait for it to end.", 409)


async def _unsaved(request: Request, error: Exception) -> Response:
    error_log.report("The store", error)
    return PlainTextResponse("The server cannot use its saved chats. Its log says why.", 500)
