"""Who gets in, and what a browser may do with what it is sent."""

from __future__ import annotations

import hmac
import inspect
import logging
import re
import secrets
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple, TypeVar, cast
from urllib.parse import quote
from uuid import UUID

from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treadle import UsageError
from treadle.serve.ag_ui_input import Id

T = TypeVar("T")
UserId = str | int | UUID
FromRequest = Callable[[Request], T | Awaitable[T]]

_LOOPBACK = r"(?i)(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
_COOKIE = "treadle_visitor"
_COOKIE_SECONDS = 30 * 86400
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'self'; "
        "require-trusted-types-for 'script'; trusted-types markdown"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}

# Not under "treadle", which is silent until logging is set up: a server's owner has to see these.
logger = logging.getLogger("treadle_serve")


class Key(NamedTuple):
    """The owner is part of a chat's name, so no thread id can reach another's chat or the terminal's."""

    owner: str
    thread: str

    @property
    def name(self) -> str:
        return f"{self.owner}/{self.thread}"


class _Query(BaseModel):
    thread: Id


class SafeHeaders:
    """Middleware that gives every response the strictest headers that the page can work under."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._app(scope, receive, send_safely)


class TokenAuth:
    """Admits whoever has the token, and only under a loopback name, which another site cannot take."""

    def __init__(self, token: str, *, announce: bool) -> None:
        self._token = token
        self._announce = announce

    async def __call__(self, request: Request) -> str:
        # Not `request.url`, which has the server's own address in place of a Host that it cannot read.
        if not re.fullmatch(_LOOPBACK, request.headers.get("Host", "")):
            raise HTTPException(403, "This chat answers only at localhost, unless it has a `user` function.")
        given = request.query_params.get("token") or request.headers.get("Authorization", "")
        if hmac.compare_digest(re.sub("(?i)^bearer ", "", given).encode(), self._token.encode()):
            return "token"
        if self._announce:
            # A mounted app learns its own address only from a request.
            self._announce = False
            page = request.url.replace(path=f"{request.scope.get('root_path', '')}/", query="")
            logger.warning("Open the chat at %s?token=%s", page, self._token)
        raise HTTPException(
            401,
            "Open the address that the server printed, with its token. A restart makes a new one.",
            headers={"WWW-Authenticate": "Bearer"},
        )


class SiteUser:
    """Admits whoever the host site names and, if `visitors`, anyone else under the name in their cookie."""

    def __init__(self, user: FromRequest[UserId | None] | None, *, visitors: bool) -> None:
        self._user = user
        self.visitors = visitors

    async def __call__(self, request: Request) -> str:
        user: object = await ask(self._user, request) if self._user else None
        if user is None or user == "":
            if not self.visitors:
                raise HTTPException(401, "Sign in to use this chat.")
            if visitor := _visitor(request):
                return f"visitor {visitor}"
            raise HTTPException(401, "This chat needs a cookie. Allow cookies, and load the page again.")
        # The text of any other object, such as "<User>" or "True", could be the same for two people.
        if isinstance(user, bool) or not isinstance(user, UserId):
            raise UsageError(f"`user` must return a str, an int, a UUID or None, not {type(user).__name__}.")
        return f"user {user}"


class Door:
    """Every route asks here whose request it has. `owner_of` gives the name that a user's chats are under."""

    def __init__(
        self,
        identify: TokenAuth | SiteUser,
        owner_of: Callable[[str], str],
        origins: Collection[str],
        context: FromRequest[object] | None,
    ) -> None:
        self._identify = identify
        self._owner_of = owner_of
        self._origins = origins
        self._context = context

    def welcome(self, request: Request) -> dict[str, str]:
        """The headers that give a visitor a cookie, or renew it. The request has it from here on."""
        if not (isinstance(self._identify, SiteUser) and self._identify.visitors):
            return {}
        visitor = request.cookies[_COOKIE] = _visitor(request) or secrets.token_hex(24)
        path = quote(request.scope.get("root_path") or "/")
        cookie = f"{_COOKIE}={visitor}; Path={path}; Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Lax"
        return {"Set-Cookie": cookie + "; Secure" * (request.url.scheme == "https")}

    async def owner(self, request: Request) -> str:
        check_origin(request, self._origins)
        owner = self._owner_of(await self._identify(request))
        # A page names the user that it was made for, so nothing that it holds can pass to the next one.
        if request.query_params.get("page_user", owner) != owner:
            raise HTTPException(401, "Somebody else has signed in since this page was opened.")
        return owner

    async def key(self, request: Request) -> Key:
        return Key(await self.owner(request), _Query.model_validate(request.query_params).thread)

    async def context(self, request: Request) -> object:
        return await ask(self._context, request) if self._context else None


def _visitor(request: Request) -> str:
    cookie = request.cookies.get(_COOKIE, "")
    return cookie if re.fullmatch("[0-9a-f]{48}", cookie) else ""


async def json_body(request: Request) -> bytes:
    # A form on another site cannot send this type.
    if request.headers.get("Content-Type", "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPException(415, "Send the request as application/json.")
    return await request.body()


def check_origin(request: Request, allowed: Collection[str]) -> None:
    """Refuse a request that a page of another origin made, since it may carry the user's cookies."""
    origin = request.headers.get("Origin")
    if origin is None or origin in allowed:
        return
    # The browser's own verdict comes first, because a proxy may have changed the Host header.
    site = request.headers.get("Sec-Fetch-Site")
    if not (site == "same-origin" if site else origin.partition("://")[2] == request.headers.get("Host")):
        raise HTTPException(403, "Pages of that origin may not use this chat.")


async def ask(function: FromRequest[T], request: Request) -> T:
    """Call one of the host's functions, which may block or be async."""
    answer = await run_in_threadpool(function, request)
    return cast(T, await answer if inspect.isawaitable(answer) else answer)
