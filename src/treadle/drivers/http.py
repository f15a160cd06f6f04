"""What the two drivers share of HTTP: the pool, the request, and the meaning of errors."""

from __future__ import annotations

import functools
import ipaddress
import ssl
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import httpx2

from treadle.core.effects import Disconnected, Send
from treadle.core.errors import UsageError

DRAIN_SECONDS = 0.2  # for a response to end after its end marker, before the connection is dropped
ERRORS = (httpx2.RequestError, ssl.SSLError)
_CONNECT_SECONDS = 15.0
_MOST_IDLE = 256
_ONE_CONNECTION = httpx2.Limits(max_connections=None, max_keepalive_connections=1, keepalive_expiry=60)

Transport = TypeVar("Transport")
Client = TypeVar("Client", httpx2.Client, httpx2.AsyncClient)


class Line(Generic[Transport]):
    """A transport that holds one connection."""

    def __init__(self, transport: Transport, home: list[Line[Transport]]) -> None:
        self.transport = transport
        self.socket: Any = None
        self._home = home

    def put_back(self) -> bool:
        """False if there are enough idle lines, and the caller is to close this one."""
        if len(self._home) >= _MOST_IDLE:
            return False
        self._home.append(self)
        return True


class Pool(Generic[Transport]):
    """Idle lines by address. httpx2's own pool scans every connection for each request."""

    def __init__(self, make: Callable[..., Transport]) -> None:
        self._make = make
        self.idle: defaultdict[object, list[Line[Transport]]] = defaultdict(list)

    def take(self, send: Send) -> Line[Transport]:
        url = _parse(send.url)
        home = self.idle[url.scheme, url.netloc, send.socket]
        try:
            return home.pop()
        except IndexError:
            proxy = None if send.socket else _proxy_for(url)
            verify = _tls(url.scheme == "https")
            return Line(self._make(verify=verify, limits=_ONE_CONNECTION, proxy=proxy, uds=send.socket), home)


def request(
    send: Send, client: httpx2.Client | httpx2.AsyncClient | None, seconds_left: float
) -> httpx2.Request:
    stall = max(min(send.stall, seconds_left), 0.001)
    timeout = {"connect": min(_CONNECT_SECONDS, stall), "read": stall, "write": stall, "pool": stall}
    build = client.build_request if client else httpx2.Request
    method = "GET" if send.body is None else "POST"
    return build(
        method, _parse(send.url), headers=send.headers, content=send.body, extensions={"timeout": timeout}
    )


def own_client(send: Send, kind: type[Client]) -> Client | None:
    if send.client is None or isinstance(send.client, kind):
        return send.client
    raise UsageError(f"This way of running needs http_client to be an httpx2.{kind.__name__}.")


def disconnected(error: Exception) -> Disconnected:
    detail = str(error) or type(error).__name__
    if isinstance(error, httpx2.ConnectError | httpx2.UnsupportedProtocol | httpx2.ProxyError):
        return Disconnected("unreachable", detail)
    return Disconnected("stalled" if isinstance(error, httpx2.TimeoutException) else "dropped", detail)


@functools.lru_cache(maxsize=256)
def _parse(url: str) -> httpx2.URL:
    try:
        return httpx2.URL(url)
    except httpx2.InvalidURL as error:
        raise Disconnected("unreachable", str(error)) from None


@functools.cache
def _tls(needed: bool) -> ssl.SSLContext:
    # Loading certificates is slow. Plain HTTP gets a context that trusts nothing, and never uses it.
    return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _proxy_for(url: httpx2.URL) -> str | None:
    if _is_this_machine(url.host):  # What is meant for a local model must not leave by way of a proxy.
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
