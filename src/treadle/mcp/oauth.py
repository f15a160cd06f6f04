"""Signing in to a server. The `mcp` package runs OAuth, and refreshes the tokens that are kept here."""

from __future__ import annotations

import asyncio
import json
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from mcp.client.oauth import (
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    StoreKey,
    UserAuth,
    authorize_in_browser,
)

from treadle.core.secrets import redact, remember
from treadle.folders import data_folder
from treadle.mcp.http_client import http_client

_SECRET_FIELDS = ("access_token", "refresh_token", "id_token", "client_secret")


def user_auth(url: str) -> UserAuth:
    """It never opens a browser by itself: the program may be a server, with nobody at its screen."""
    app = OAuthApp("Treadle", store=_Tokens(), http_client_factory=http_client)
    return app.auth(url, user_id="local")


async def sign_in(url: str, challenge: Challenge | None, open_url: Callable[[str], object] | None) -> None:
    opener = None if open_url is None else lambda address: asyncio.to_thread(open_url, address)
    await authorize_in_browser(user_auth(url), challenge, open_url=opener)


def explain(server: str, error: OAuthError) -> str:
    if isinstance(error, AuthorizationRequiredError):
        status = f" (HTTP {error.response.status_code})" if error.response else ""
        ways = "run `treadle mcp login URL`, call sign_in(), or put a key in its headers"
        problem = f"needs a sign-in{status}: {ways}"
    elif isinstance(error, PreRegistrationRequiredError):
        problem = "lets only registered apps sign in: put a token in its headers, or give your own auth="
    elif isinstance(cause := error.__cause__, sqlite3.Error) and not isinstance(
        cause, sqlite3.OperationalError
    ):
        problem = f"cannot be signed in to, as the saved sign-ins are damaged: delete {_folder()}"
    else:
        problem = f"could not be signed in to: {str(error).rstrip('.')}"
    return redact(f"The MCP server {server!r} {problem}.")


def _folder() -> Path:
    return data_folder() / "sign-ins"


class _Tokens:
    """In a file that only its owner can read. Whatever secret passes through is masked from then on."""

    def __init__(self) -> None:
        self._folder = _folder()
        self._file = FileOAuthStore(self._folder, encryption_key=None)

    async def get(self, key: StoreKey, /) -> str | None:
        if not self._folder.exists():  # Reading would create it, for a server that may need no sign-in.
            return None
        return _noted(await self._file.get(key))

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        return await self._file.compare_and_set(key, expected, _noted(value), ttl)


def _noted(value: str | None) -> str | None:
    for secret in _secrets_in(json.loads(value or "null")):
        remember(secret)
    return value


def _secrets_in(value: Any) -> Iterator[str]:
    for name, item in value.items() if isinstance(value, dict) else ():
        yield from [item] if name in _SECRET_FIELDS and isinstance(item, str) else _secrets_in(item)
