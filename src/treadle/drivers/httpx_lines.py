"""Lines by way of httpx2: through a proxy, or through the user's own client."""

from __future__ import annotations

import asyncio
import contextlib
import math
import ssl
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import httpx2

from treadle.core.effects import Head, Send, TransportError
from treadle.core.errors import UsageError
from treadle.drivers import background, http
from treadle.drivers.control import Control
from treadle.drivers.watchdog import Watchdog

_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.UnsupportedProtocol, httpx2.ProxyError)
_ONE_CONNECTION = httpx2.Limits(
    max_connections=None, max_keepalive_connections=1, keepalive_expiry=http.IDLE_SECONDS
)

Transport = TypeVar("Transport", httpx2.HTTPTransport, httpx2.AsyncHTTPTransport)
Client = TypeVar("Client", httpx2.Client, httpx2.AsyncClient)


class ClientLine(http.Line):
    def __init__(self, address: http.Address, proxy: str | None) -> None:
        """With no proxy, requests must bring their own client."""
        super().__init__(address)
        self._transport = _through(proxy, httpx2.HTTPTransport, address) if proxy else None
        self._response: httpx2.Response | None = None

    def send(self, send: Send, control: Control) -> Head:
        def trace(event: str, info: dict[str, Any]) -> None:
            # Known as soon as it connects, so that the wait for the response's head can be aborted too.
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                self.socket = info["return_value"].get_extra_info("socket")
                if control.cancelled:
                    self.abort()

        seconds_left = control.deadline - time.monotonic()
        with _translated():
            if self._transport:
                request = _request(httpx2.Request, send, seconds_left)
                request.extensions["trace"] = trace
                response = self._transport.handle_request(request)
            else:
                client = _own_client(send, httpx2.Client)
                response = client.send(_request(client.build_request, send, seconds_left), stream=True)
        self._response, self._chunks, self.socket = response, response.iter_bytes(), _socket(response)
        self._watchdog = Watchdog(self, _call_later)
        return Head(response.status_code, response.headers)

    def read(self, stall: float | None) -> bytes:
        self._watchdog.start(stall)
        try:
            with _translated():
                return next(filter(None, self._chunks), b"")
        finally:
            self._watchdog.stop()

    def drain(self) -> bool:
        if not self.socket:
            return False
        background.set_alarm(self.abort, time.monotonic() + http.DRAIN_SECONDS)
        while self.read(None):
            pass
        return True

    def finish(self) -> None:
        background.clear_alarm(self.abort)
        response, self._response, self._chunks = self._response, None, iter(())
        if response:
            self._watchdog.line = None
            background.clear_alarm(self._watchdog.look)
            response.close()

    def close(self) -> None:
        if self._transport:
            self._transport.close()


class AsyncClientLine(http.Line):
    def __init__(self, address: http.Address, proxy: str | None) -> None:
        """With no proxy, requests must bring their own client."""
        super().__init__(address)
        self._transport = _through(proxy, httpx2.AsyncHTTPTransport, address) if proxy else None
        self._response: httpx2.Response | None = None

    async def send(self, send: Send) -> Head:
        with _translated():
            if self._transport:
                response = await self._transport.handle_async_request(_request(httpx2.Request, send))
            else:
                client = _own_client(send, httpx2.AsyncClient)
                response = await client.send(_request(client.build_request, send), stream=True)
        self._response, self._chunks, self.socket = response, response.aiter_bytes(), _socket(response)
        self._watchdog = Watchdog(self, asyncio.get_running_loop().call_later)
        return Head(response.status_code, response.headers)

    async def read(self, stall: float | None) -> bytes:
        self._watchdog.start(stall)
        try:
            with _translated():
                async for chunk in self._chunks:
                    if chunk:
                        return chunk
            return b""
        finally:
            self._watchdog.stop()

    async def finish(self) -> None:
        response, self._response = self._response, None
        if response:
            self._watchdog.line = None
            await response.aclose()

    async def close(self) -> None:
        if self._transport:
            await self._transport.aclose()


def _through(proxy: str, kind: type[Transport], address: http.Address) -> Transport:
    # Plain HTTP gets a context that trusts nothing, and never uses it.
    context = http.tls() if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return kind(verify=context, limits=_ONE_CONNECTION, proxy=proxy)
    except (ImportError, ValueError, httpx2.InvalidURL) as error:
        problem = f"the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is unusable: {error}"
        raise TransportError("unreachable", problem) from None


def _own_client(send: Send, kind: type[Client]) -> Client:
    if isinstance(send.client, kind):
        return send.client
    raise UsageError(f"This way of running needs http_client to be an httpx2.{kind.__name__}.")


def _request(
    build: Callable[..., httpx2.Request], send: Send, seconds_left: float = math.inf
) -> httpx2.Request:
    seconds_left = max(seconds_left, 0.001)
    timeout = dict.fromkeys(("read", "write", "pool"), min(send.stall, seconds_left))
    timeout["connect"] = min(http.CONNECT_SECONDS, seconds_left)
    method = "GET" if send.body is None else "POST"
    return build(method, send.url, headers=send.headers, content=send.body, extensions={"timeout": timeout})


def _socket(response: httpx2.Response) -> Any:
    stream = response.extensions.get("network_stream")
    # An HTTP/2 socket carries others' requests too.
    return stream.get_extra_info("socket") if stream and response.http_version != "HTTP/2" else None


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (*_NEVER_CONNECTED, httpx2.InvalidURL) as error:
        raise http.unreachable(error) from None
    except httpx2.TimeoutException:
        raise http.stalled() from None
    except (httpx2.RequestError, ssl.SSLError) as error:
        raise http.dropped(error) from None


def _call_later(seconds: float, ring: Callable[[], None]) -> None:
    background.set_alarm(ring, time.monotonic() + seconds)
