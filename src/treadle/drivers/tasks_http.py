"""One asynchronous HTTP exchange."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator, AsyncIterator

import httpx2

from treadle.core.effects import Head, Send
from treadle.drivers import http
from treadle.drivers.watchdog import Watchdog

_Pool = http.Pool[httpx2.AsyncHTTPTransport]
_pools: dict[asyncio.AbstractEventLoop, tuple[_Pool, object]] = {}


async def _pool() -> _Pool:
    """A connection belongs to one event loop, so each loop has a pool."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        for closed in [other for other in list(_pools) if other.is_closed()]:
            _pools.pop(closed, None)
        pool = http.Pool(httpx2.AsyncHTTPTransport)
        closer = _close_with_loop(loop, pool)
        _pools[loop] = pool, closer
        await anext(closer)
    return _pools[loop][0]


async def _close_with_loop(loop: asyncio.AbstractEventLoop, pool: _Pool) -> AsyncGenerator[None, None]:
    # A loop closes its async generators as it shuts down, and offers no other hook for that moment.
    try:
        yield
    finally:
        _pools.pop(loop, None)
        for line in [line for lines in pool.idle.values() for line in lines]:
            await line.transport.aclose()


class Connection:
    def __init__(self) -> None:
        self._line: http.Line[httpx2.AsyncHTTPTransport] | None = None
        self._pool: _Pool
        self._response: httpx2.Response | None = None
        self._chunks: AsyncIterator[bytes]
        self._ended = False
        self._watchdog = Watchdog(None, asyncio.get_running_loop().call_later)

    async def send(self, send: Send) -> Head:
        client = http.own_client(send, httpx2.AsyncClient)
        request = http.request(send, client, math.inf)
        try:
            if client:
                response = await client.send(request, stream=True)
            else:
                self._pool = await _pool()
                self._line = self._pool.take(send)
                response = await self._line.transport.handle_async_request(request)
        except http.ERRORS as error:
            raise http.disconnected(error) from None
        self._response = response
        # An HTTP/2 socket carries others' requests too.
        if response.http_version != "HTTP/2" and (stream := response.extensions.get("network_stream")):
            self._watchdog.socket = stream.get_extra_info("socket")
        plain = client is None and "content-encoding" not in response.headers
        self._chunks = aiter(response.stream) if plain else response.aiter_bytes()  # type: ignore[arg-type]
        return Head(response.status_code, response.headers)

    async def read(self, stall: float | None) -> bytes:
        if stall:
            self._watchdog.start(stall)
        try:
            async for chunk in self._chunks:
                if chunk:
                    return chunk
        except http.ERRORS as error:
            raise http.disconnected(error) from None
        finally:
            if stall:
                self._watchdog.stop()
        self._ended = True
        return b""

    async def drain(self) -> None:
        with contextlib.suppress(TimeoutError, *http.ERRORS):
            async with asyncio.timeout(http.DRAIN_SECONDS):
                async for _ in self._chunks:
                    pass
            self._ended = True

    async def close(self) -> None:
        self._watchdog.socket = None
        if self._response:
            await self._response.aclose()
        if self._line:
            for line in self._pool.put_back(self._line) if self._ended else [self._line]:
                await line.transport.aclose()
