"""Opens the streams to a server, and keeps what would explain a failure."""

from __future__ import annotations

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from typing import Any

import httpx2
from anyio.abc import ObjectReceiveStream
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import JSONRPCError

from treadle.core.secrets import names_a_secret, redact
from treadle.core.text import shorten
from treadle.mcp.http_client import http_client
from treadle.mcp.oauth import user_auth
from treadle.mcp.process import spawned
from treadle.mcp.targets import MAX_MESSAGE_BYTES, HttpServer, StdioServer

_QUOTED_LINES = 12
_LONGEST_LINE = 1000

logger = logging.getLogger("treadle.mcp")
# Without a handler, a banner on a server's stdout would put the package's traceback on the terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class Transport:
    """The way to one server, for one session. `on_end` is called when that session cannot go on."""

    def __init__(self, name: str, server: StdioServer | HttpServer, on_end: Callable[[], None]) -> None:
        self._name = name
        self._server = server
        self._on_end = on_end
        self._stderr: deque[str] = deque(maxlen=_QUOTED_LINES)
        self._refusal = ""
        self.session_doubted = False  # the server refused a request in a way that may mean it restarted

    @property
    def evidence(self) -> str:
        """What the server last said outside the protocol, as a sentence to add to an error."""
        if self._stderr:
            return "\nIt last wrote:\n" + "\n".join(f"  {line}" for line in list(self._stderr))
        return self._refusal

    @asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[Any, Any]]:
        async with AsyncExitStack() as stack:
            server = self._server
            if isinstance(server, StdioServer):
                streams = self._child(server)
            elif server.sse:
                streams = sse_client(
                    server.url,
                    httpx_client_factory=lambda *_, **__: self._http_client(server),
                    max_sse_event_size=MAX_MESSAGE_BYTES,
                )
            else:
                streams = streamable_http_client(
                    server.url,
                    http_client=await stack.enter_async_context(self._http_client(server)),
                    max_sse_event_size=MAX_MESSAGE_BYTES,
                    keep_open_on_network_error=True,  # or one failed request ends everyone's calls
                )
            incoming, outgoing = await stack.enter_async_context(streams)
            yield _Watched(incoming, self._on_end), outgoing

    def _child(self, server: StdioServer) -> AbstractAsyncContextManager[tuple[Any, Any]]:
        if os.name == "posix":
            return spawned(server, self._stderr_pipe, self._on_end)
        program, *args = server.command  # On Windows the package ends the helpers too.
        parameters = StdioServerParameters(command=program, args=args, env={**server.env}, cwd=server.cwd)
        return stdio_client(parameters, self._stderr_pipe)

    def _http_client(self, server: HttpServer) -> httpx2.AsyncClient:
        signs_in = server.auth is None and not any(map(names_a_secret, server.headers))
        return http_client(
            headers=server.headers,
            auth=user_auth(server.url) if signs_in else server.auth,
            timeout=httpx2.Timeout(10, read=None),  # How long a call may take is the tool's own timeout.
            event_hooks={"response": [self._note_status]},
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        """The package reports every HTTP refusal in the same words."""
        if response.request.method != "POST":
            return
        status = response.status_code
        advice = " Check the key in its headers." if status in (401, 403) else ""
        self._refusal = (
            f" It answered HTTP {status} {response.reason_phrase}.{advice}" if status >= 400 else ""
        )
        if status in (400, 404) and "mcp-session-id" in response.request.headers:
            self.session_doubted = True
            # The protocol's answer to an unknown session, for which the reference servers give 400.
            response.status_code = 404

    @asynccontextmanager
    async def stderr_captured(self) -> AsyncIterator[None]:
        """To be held round `open`. A child's stderr goes to `evidence`, and not to the terminal."""
        readable, writable = os.pipe()
        drained: Future[None] = Future()
        threading.Thread(target=self._drain, args=(readable, drained), daemon=True).start()
        try:
            with open(writable, "w") as self._stderr_pipe:
                yield
        finally:
            # Not for ever: a process that the server left behind can hold the pipe open.
            await asyncio.wait([asyncio.wrap_future(drained)], timeout=1)

    def _drain(self, descriptor: int, drained: Future[None]) -> None:
        with open(descriptor, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(MAX_MESSAGE_BYTES):
                # Redacted before the cut, which might otherwise leave half a key.
                if line := shorten(redact(line.rstrip()), _LONGEST_LINE):
                    self._stderr.append(line)
                    logger.debug("%s: %s", self._name, line)
        drained.set_result(None)


class _Watched(ObjectReceiveStream[Any]):
    """Tells of a stream's end at once. The package would tell only by failing the next request."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream = stream
        self._on_end = on_end

    async def receive(self) -> Any:
        received = await self._stream.receive()
        # A server may repeat a key that it refuses, and the package puts that in a span of its own.
        if isinstance(message := getattr(received, "message", None), JSONRPCError):
            message.error.message = redact(message.error.message)
        return received

    async def aclose(self) -> None:
        self._on_end()
        await self._stream.aclose()
