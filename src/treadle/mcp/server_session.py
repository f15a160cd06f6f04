"""One session with a server, from the handshake to the end of its process.

The `mcp` package must open and close a session in the same task. So each session has a task of its
own on the background loop, and any thread or task can use it or end it, in any order.
"""

from __future__ import annotations

import asyncio
import atexit
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp.client.client import Client
from mcp.client.oauth import AuthorizationRequiredError, Challenge, OAuthError
from mcp.shared.exceptions import MCPError

from treadle.core.errors import UsageError
from treadle.core.secrets import redact
from treadle.mcp import leniency, oauth
from treadle.mcp.elicitation import Calls
from treadle.mcp.targets import HttpServer, SignInNeeded, StdioServer
from treadle.mcp.transport import Transport

MAX_PAGES = 1000
_FAULTS_OF_A_REQUEST = (types.INVALID_PARAMS, -32002)  # The latter is an older server's "no such resource".
_CLOSING_SECONDS = 10  # It takes up to 7 to ask a process to stop, insist, and then kill it.

_open: set[ServerSession] = set()


class ServerSession:
    """Made and used on the background loop, but for `stop`, `wait` and the attributes."""

    def __init__(self, name: str, server: StdioServer | HttpServer, start_timeout: float) -> None:
        self.changed = True  # the tools may differ from those last listed
        self.transport = Transport(name, server, self.stop)
        self.calls = Calls()
        self.challenge: Challenge | None = None  # the latest demand for a sign-in
        self._name = name
        self._start_timeout = start_timeout
        self._client: Client | None = None
        self._failure = ""
        self._error: BaseException | None = None
        self._settled = asyncio.Event()
        self._stopping = False
        self._scope = anyio.CancelScope()
        self._ended = threading.Event()
        self._loop = asyncio.get_running_loop()
        # An empty context, as the caller's could keep a whole run alive for as long as the session.
        self._task = self._loop.create_task(self._hold_open(), context=contextvars.Context())
        _open.add(self)

    @property
    def usable(self) -> bool:
        return self in _open and not self._stopping and not self.transport.session_doubted

    def stop(self) -> None:
        """Begin to close. Safe anywhere, even in the garbage collector."""
        self._stopping = True
        self._loop.call_soon_threadsafe(self._scope.cancel)

    def wait(self) -> None:
        if self in _open:
            self._ended.wait(_CLOSING_SECONDS)

    async def client(self) -> Client:
        await self._settled.wait()
        if self._client is None:
            raise self.refusal(self._error, f"did not start: {self._failure}")
        return self._client

    async def list_tools(self) -> list[types.Tool]:
        client = await self.client()
        self.changed = False  # Before asking, so that a change in the meantime is not lost.
        return await all_pages(client.list_tools, "tools") if client.server_capabilities.tools else []

    async def wind_down(self) -> None:
        """If the session is ending, wait until the server's last words are in."""
        if self._stopping:
            await asyncio.wait([self._task])

    def explain(self, what: str, error: BaseException | None = None) -> str:
        # A process that has named the request's fault is well, and its stderr is about other things.
        is_clear = self._client and isinstance(error, MCPError) and error.code in _FAULTS_OF_A_REQUEST
        evidence = "" if is_clear else self.transport.evidence
        return redact(f"The MCP server {self._name!r} {what.rstrip('.')}.{evidence}")

    def refusal(self, error: BaseException | None, otherwise: str) -> UsageError:
        if not isinstance(error, OAuthError):
            return UsageError(self.explain(otherwise, error))
        message = oauth.explain(self._name, error)
        if not isinstance(error, AuthorizationRequiredError):
            return UsageError(message)
        self.challenge = error.challenge
        return SignInNeeded(message)

    async def _mend(self, message: Any, send: Callable[[Any], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
        result = await send(message)
        return leniency.mended(self._name, message.method, message.context.protocol_version, result)

    async def _hold_open(self) -> None:
        # Results are not checked against output schemas: that would fail a call after it had its effect.
        client = Client(
            self.transport.open(),
            message_handler=self._on_message,
            elicitation_callback=self.calls.on_question,
            middleware=[self._mend],
            cache=None,
            validate_tool_results=False,
        )
        try:
            async with self.transport.stderr_captured():
                with self._scope, anyio.move_on_after(self._start_timeout) as starting:
                    async with client:
                        await self._serve(client, starting)
            self._failure = (
                f"no answer in {self._start_timeout:g} seconds (start_timeout)"
                if starting.cancel_called
                else "the connection closed"
            )
        except Exception as error:
            self._failure, self._error = reason(error), _innermost(error)
        finally:
            _open.discard(self)
            self._settled.set()
            self._ended.set()

    async def _serve(self, client: Client, starting: anyio.CancelScope) -> None:
        def ready() -> None:
            starting.deadline = float("inf")
            self._client = client
            self._settled.set()

        offered = client.server_capabilities.tools
        if offered and offered.list_changed:
            # Since protocol 2026-07-28 changes go only to subscribers. Older servers refuse this.
            with suppress(MCPError, RuntimeError):
                async with client.listen(tools_list_changed=True) as changes:
                    ready()
                    async for _ in changes:
                        self.changed = True
        ready()
        await anyio.sleep_forever()

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.changed = True


async def all_pages(ask: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    items, cursor = [], None
    for _ in range(MAX_PAGES):
        page = await ask(cursor=cursor)
        items += getattr(page, field)
        if not (cursor := page.next_cursor):
            return items
    raise ValueError(f"the list goes on past {MAX_PAGES} pages")


def _innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def reason(error: BaseException) -> str:
    error = _innermost(error)
    if isinstance(error.__cause__, httpx2.ConnectError):
        error = error.__cause__
    if isinstance(error, httpx2.HTTPStatusError):  # Its own message has the whole URL.
        return f"it answered HTTP {error.response.status_code} {error.response.reason_phrase}"
    if isinstance(error, FileNotFoundError):
        return f"{error.filename!r} was not found"
    return str(error) or type(error).__name__


@atexit.register
def _close_all() -> None:
    connections = list(_open)
    for connection in connections:
        connection.stop()
    for connection in connections:
        connection.wait()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open.clear)  # Those sessions are the parent's.
