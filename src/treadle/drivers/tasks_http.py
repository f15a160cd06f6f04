"""One asynchronous HTTP exchange."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING, Any, TypeAlias

from treadle.core.effects import Head, Send, TransportError
from treadle.drivers import http
from treadle.drivers.http_messages import Responses, request_bytes

if TYPE_CHECKING:
    from treadle.drivers.httpx_lines import AsyncClientLine

_MOST_UNREAD = 2**16  # Past this, a slow consumer holds the server back.
_RACING = {"happy_eyeballs_delay": 0.25}  # so that a dead IPv6 route does not use up the time to connect

_Line: TypeAlias = "SocketLine | AsyncClientLine"
_pools: dict[asyncio.AbstractEventLoop, tuple[http.Pool[_Line], object]] = {}


class _Receiver(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.responses = Responses()
        self._loop = asyncio.get_running_loop()
        self._news: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._timer_due = math.inf

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self.responses.feed(data)
        if self.responses.unread > _MOST_UNREAD:
            self.transport.pause_reading()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        if error:
            self.responses.fail(http.dropped(error))
        self.eof_received()

    def eof_received(self) -> None:
        self.responses.feed(b"")
        self._wake()

    def news(self, seconds: float) -> asyncio.Future[None]:
        """Done when more has been fed, or the connection has been given up as silent."""
        self.transport.resume_reading()
        self._due = self._loop.time() + seconds
        # The timer is left to run early, since one for each chunk would cost more than the chunk.
        if not self._timer or self._timer_due > self._due:
            self._set_timer()
        self._news = self._loop.create_future()
        return self._news

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = self._loop.call_at(self._due, self._look), self._due

    def _look(self) -> None:
        self._timer = None
        if self._news and not self._news.done():
            if self._loop.time() < self._due:
                self._set_timer()
            else:
                self.responses.fail(http.stalled())
                self._wake()

    def _wake(self) -> None:
        if self._news and not self._news.done():
            self._news.set_result(None)


class SocketLine(http.Line):
    _receiver: _Receiver

    async def send(self, send: Send) -> Head:
        request = request_bytes(send)
        if self.socket and (not self._receiver.responses.reusable or self.has_lapsed()):
            await self.close()
        if self.socket:
            self._receiver.responses.expect()
        else:
            await self._connect()
        receiver, self._stall = self._receiver, send.stall
        receiver.transport.write(request)
        while not (head := receiver.responses.take_head()):
            await receiver.news(send.stall)
        return head

    async def read(self, stall: float | None) -> bytes:
        while (data := self._receiver.responses.take_body()) is None:
            await self._receiver.news(min(stall or math.inf, self._stall))
        return data

    @property
    def has_ended(self) -> bool:
        return self._receiver.responses.reusable

    async def finish(self) -> None:
        # A server may answer before it has read the whole request.
        if self.socket and (
            not self._receiver.responses.reusable or self._receiver.transport.get_write_buffer_size()
        ):
            await self.close()

    async def close(self) -> None:
        if self.socket:
            self.socket = None
            self._receiver.transport.abort()

    async def _connect(self) -> None:
        address, loop, receiver = self.address, asyncio.get_running_loop(), _Receiver()
        context = http.tls() if address.scheme == "https" else None
        name = address.host if context else None
        try:
            async with asyncio.timeout(http.CONNECT_SECONDS):
                if address.unix_socket:
                    await loop.create_unix_connection(
                        lambda: receiver, address.unix_socket, ssl=context, server_hostname=name
                    )
                else:
                    # Only a name has several addresses, and uvloop has no such option.
                    may_race = not address.number and isinstance(loop, asyncio.BaseEventLoop)
                    racing: Any = _RACING if may_race else {}
                    await loop.create_connection(
                        lambda: receiver, address.host, address.port, ssl=context, **racing
                    )
        except (OSError, UnicodeError) as error:
            raise http.unreachable(error) from None
        self._receiver, self.socket = receiver, receiver.transport.get_extra_info("socket")


def _line(address: http.Address, proxy: str | None) -> _Line:
    if not proxy:
        return SocketLine(address)
    from treadle.drivers.httpx_lines import AsyncClientLine

    return AsyncClientLine(address, proxy)


async def _pool() -> http.Pool[_Line]:
    """A connection belongs to one event loop, so each loop has a pool."""
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        for closed in [other for other in list(_pools) if other.is_closed()]:
            _pools.pop(closed, None)
        pool = http.Pool(_line)
        closer = _close_with_loop(loop, pool)
        _pools[loop] = pool, closer
        await anext(closer)
    return _pools[loop][0]


async def _close_with_loop(
    loop: asyncio.AbstractEventLoop, pool: http.Pool[_Line]
) -> AsyncGenerator[None, None]:
    # A loop closes its async generators as it shuts down, and offers no other hook for that moment.
    try:
        yield
    finally:
        _pools.pop(loop, None)
        for line in [line for lines in pool.idle.values() for line in lines]:
            await line.close()


class Connection:
    def __init__(self) -> None:
        self._line: _Line | None = None
        self._pool: http.Pool[_Line] | None = None
        self._ended = False

    async def send(self, send: Send) -> Head:
        if send.client is None:
            self._pool = await _pool()
            self._line = self._pool.take(send)
        else:
            from treadle.drivers.httpx_lines import AsyncClientLine

            self._line = AsyncClientLine(http.split(send.url)[0], None)
        return await self._line.send(send)

    async def read(self, stall: float | None) -> bytes:
        data = await self._line.read(stall) if self._line else b""
        self._ended = not data
        return data

    async def drain(self) -> None:
        if isinstance(self._line, SocketLine) and self._line.has_ended:  # as it nearly always has
            self._ended = True
            return
        with contextlib.suppress(TimeoutError, TransportError):
            async with asyncio.timeout(http.DRAIN_SECONDS):
                while await self.read(None):
                    pass

    async def close(self) -> None:
        if line := self._line:
            await line.finish()
            for spare in self._pool.put_back(line) if self._ended and self._pool else [line]:
                await spare.close()
