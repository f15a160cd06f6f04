"""A lasting tie to a server: it connects when needed, and again after a session is lost."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

import httpx2
import mcp_types as types
from mcp.client.client import Client
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from treadle.core.errors import OutcomeUnknown, Retry, UsageError
from treadle.core.forms import ANSWER
from treadle.drivers import background
from treadle.mcp import oauth
from treadle.mcp.content import value_of
from treadle.mcp.elicitation import Progress
from treadle.mcp.server_session import ServerSession, reason
from treadle.mcp.targets import HttpServer, SignInNeeded, StdioServer

T = TypeVar("T")


class ReconnectingClient:
    """Held by an `MCP` and by its tools. When the last of them is gone, the session ends."""

    def __init__(self, name: str, server: StdioServer | HttpServer, start_timeout: float) -> None:
        self._name = name
        self._server = server
        self._start_timeout = start_timeout
        self._connection: ServerSession | None = None

    @property
    def tools_changed(self) -> bool:
        connection = self._connection
        return connection is not None and connection.usable and connection.changed

    def list_tools(self) -> list[types.Tool]:
        return self.ask("list its tools", lambda _: self._connect().list_tools())

    def ask(self, what: str, request: Callable[[Client], Awaitable[T]]) -> T:
        """Make a request that changes nothing. Raises `UsageError`."""
        return _wait_for(self._ask(what, request))

    def sign_in(self, url: str, open_url: Callable[[str], object] | None) -> None:
        with suppress(SignInNeeded):
            self.list_tools()
        # The server's refusal may say where to sign in, and for what.
        self._authorise(
            oauth.sign_in(url, self._connection.challenge if self._connection else None, open_url)
        )

    def sign_out(self, url: str) -> None:
        self.close()
        self._authorise(oauth.user_auth(url).delete_tokens())

    def _authorise(self, work: Coroutine[Any, Any, object]) -> None:
        try:
            _wait_for(work)
        except OAuthError as error:
            raise UsageError(oauth.explain(self._name, error)) from None

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Call a tool from any event loop. Cancelling this tells the server to stop too."""
        progress = Progress.after(ANSWER.get())
        calling = asyncio.run_coroutine_threadsafe(self._call(name, arguments, progress), background.loop())
        return value_of(await asyncio.wrap_future(calling))

    def close(self) -> None:
        if connection := self._connection:
            connection.stop()
            connection.wait()

    def _connect(self) -> ServerSession:
        if self._connection is None or not self._connection.usable:
            if self._connection:
                self._connection.stop()
                self._on_collection.detach()
            self._connection = ServerSession(self._name, self._server, self._start_timeout)
            self._on_collection: weakref.finalize[[], ReconnectingClient] = weakref.finalize(
                self, self._connection.stop
            )
        return self._connection

    async def _ask(self, what: str, request: Callable[[Client], Awaitable[T]], resend: bool = True) -> T:
        connection = self._connect()
        client = await connection.client()
        try:
            async with asyncio.timeout(self._start_timeout):
                return await request(client)
        except (MCPError, OAuthError, ValueError, TimeoutError) as error:
            if resend and isinstance(error, SessionNotFoundError):
                return await self._ask(what, request, resend=False)
            await connection.wind_down()
            raise connection.refusal(error, f"did not {what}: {reason(error)}") from None

    async def _call(
        self, name: str, arguments: dict[str, Any], progress: Progress, resend: bool = True
    ) -> types.CallToolResult:
        connection = self._connect()
        try:
            client = await connection.client()
            result = await connection.calls.call(client.session, name, arguments, progress)
        except OAuthError as error:
            raise Retry(f"{connection.refusal(error, '')} That is for the user to do.") from None
        except UsageError as error:
            raise Retry(str(error)) from None
        except ConnectionClosedError as error:
            if _never_sent(error.__cause__):
                raise Retry(f"The MCP server {self._name!r} could not be reached: {reason(error)}") from None
            await connection.wind_down()
            raise OutcomeUnknown(connection.explain("was lost during this call")) from None
        except MCPError as error:
            unlisted = error.code == types.HEADER_MISMATCH  # A call's headers follow the tool's listing.
            if resend and (unlisted or isinstance(error, SessionNotFoundError)):  # So the call did not run.
                if unlisted:
                    await self._ask("list its tools", lambda _: connection.list_tools())
                return await self._call(name, arguments, progress, resend=False)
            raise Retry(f"The MCP server {self._name!r} refused the call: {error}") from None
        except ValidationError:
            raise OutcomeUnknown(f"The MCP server {self._name!r} sent a malformed result.") from None
        offered = client.server_capabilities.tools
        if isinstance(self._server, HttpServer) and offered and offered.list_changed:
            # Over HTTP, word of a change travels apart from the result, and can miss the next step.
            connection.changed = True
        return result


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, background.loop())
    try:
        return future.result()
    finally:
        future.cancel()  # after Ctrl-C


def _never_sent(cause: BaseException | None) -> bool:
    """A GET that cannot connect is an attempt to take up the answer to a call that was sent."""
    return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST"
