"""Who gets in, and what a browser may do with what it is sent."""

from __future__ import annotations

import hmac
import inspect
import logging
import re
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar, cast
from uuid import UUID

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from treadle import UsageError

T = TypeVar("T")
UserId = str | int | UUID
FromRequest = Callable[[Request], T | Awaitable[T]]

_LOOPBACK = r"(?i)(localhost|127\.0\.0\.1|\[::1\])(:\d+)?"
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
    """Admits whoever the host site names."""

    def __init__(self, user: FromRequest[UserId | None]) -> None:
        self._user = user

    async def __call__(self, request: Request) -> str:
        user: object = await ask(self._user, request)
        if user is None or user == "":
            raise HTTPException(401, "Sign in to use this chat.")
        # The text of any other object, such as "<User>" or "True", could be the same for two people.
        if isinstance(user, bool) or not isinstance(user, UserId):
            raise UsageError(f"`user` must return a str, an int, a UUID or None, not {type(user).__name__}.")
        return f"user {user}"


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
