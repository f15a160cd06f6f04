"""A lasting tie to a server: it connects when needed, and again after a session is lost."""

from __future__ import annotations

import asyncio
import weakref
from typing import Any

import httpx2
import mcp_types as types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from pydantic import ValidationError

from treadle.core.errors import OutcomeUnknown, Retry, UsageError
from treadle.drivers import background
from treadle.mcp.content import value_of
from treadle.mcp.server_session import ServerSession, reason
from treadle.mcp.targets import HttpServer, StdioServer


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
        return asyncio.run_coroutine_threadsafe(self._list_tools(), background.loop()).result()

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Call a tool from any event loop. Cancelling this tells the server to stop too."""
        calling = asyncio.run_coroutine_threadsafe(self._call(name, arguments), background.loop())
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

    async def _list_tools(self) -> list[types.Tool]:
        connection = self._connect()
        await connection.client()
        try:
            async with asyncio.timeout(self._start_timeout):
                return await connection.list_tools()
        except (MCPError, ValueError, TimeoutError) as error:
            await connection.wind_down()
            raise UsageError(connection.explain(f"did not list its tools: {reason(error)}")) from None

    async def _call(self, name: str, arguments: dict[str, Any], resend: bool = True) -> types.CallToolResult:
        connection = self._connect()
        try:
            client = await connection.client()
            result = await client.call_tool(name, arguments)
        except UsageError as error:
            raise Retry(str(error)) from None
        except ConnectionClosedError as error:
            if _never_sent(error.__cause__):
                raise Retry(f"The MCP server {self._name!r} could not be reached: {reason(error)}") from None
            await connection.wind_down()
            raise OutcomeUnknown(connection.explain("was lost during this call")) from None
        except MCPError as error:
            if resend and isinstance(error, SessionNotFoundError):  # So the call did not run.
                return await self._call(name, arguments, resend=False)
            raise Retry(f"The MCP server {self._name!r} refused the call: {error}") from None
        except ValidationError:
            raise OutcomeUnknown(f"The MCP server {self._name!r} sent a malformed result.") from None
        offered = client.server_capabilities.tools
        if isinstance(self._server, HttpServer) and offered and offered.list_changed:
            # Over HTTP, word of a change travels apart from the result, and can miss the next step.
            connection.changed = True
        return result


def _never_sent(cause: BaseException | None) -> bool:
    """A GET that cannot connect is an attempt to take up the answer to a call that was sent."""
    return isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) and cause.request.method == "POST"
