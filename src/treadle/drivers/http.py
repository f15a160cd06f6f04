"""What the two drivers share of HTTP: the pool, the request, and the meaning of errors."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import ssl
import time
import urllib.request
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import httpx2

from treadle.core.effects import Send, TransportError
from treadle.core.errors import UsageError

DRAIN_SECONDS = 0.2  # for a response to end after its end marker, before the connection is dropped
ERRORS = (httpx2.RequestError, ssl.SSLError)
_NEVER_CONNECTED = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.UnsupportedProtocol, httpx2.ProxyError)
_CONNECT_SECONDS = 15.0
_MOST_IDLE = 256  # for one address
_CROWD_SECONDS = 5.0
_MOST_ADDRESSES = 16
_ONE_CONNECTION = httpx2.Limits(max_connections=None, max_keepalive_connections=1, keepalive_expiry=60)

Transport = TypeVar("Transport")
Client = TypeVar("Client", httpx2.Client, httpx2.AsyncClient)


class Line(Generic[Transport]):
    """A transport that holds one connection."""

    def __init__(self, transport: Transport, address: object) -> None:
        self.transport = transport
        self.socket: Any = None
        self.address = address
        self.idle_since = 0.0


class Pool(Generic[Transport]):
    """Idle lines by address. httpx2's own pool scans every connection for each request."""

    def __init__(self, make: Callable[..., Transport]) -> None:
        self._make = make
        self.idle: dict[object, list[Line[Transport]]] = {}

    def take(self, send: Send) -> Line[Transport]:
        url = _parse(send.url)
        address = url.scheme, url.netloc, send.socket
        with contextlib.suppress(LookupError):
            return self.idle[address].pop()
        proxy = None if send.socket else proxy_for(url)
        trusted = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")
        verify = _tls(url.scheme == "https", trusted)
        try:
            transport = self._make(verify=verify, limits=_ONE_CONNECTION, proxy=proxy, uds=send.socket)
        except (ImportError, ValueError, httpx2.InvalidURL) as error:
            problem = f"the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is unusable: {error}"
            raise TransportError("unreachable", problem) from None
        return Line(transport, address)

    def put_back(self, line: Line[Transport]) -> list[Line[Transport]]:
        """Gives the lines for which there is no room, for the caller to close."""
        home = self.idle.setdefault(line.address, [])
        line.idle_since = time.monotonic()
        home.append(line)
        surplus: list[Line[Transport]] = []
        # Runs that move in step all want their lines back a moment later, so a crowd is thinned slowly.
        with contextlib.suppress(IndexError):
            while len(home) > _MOST_IDLE and home[0].idle_since < line.idle_since - _CROWD_SECONDS:
                surplus.append(home.pop(0))
        for address in list(self.idle)[:-_MOST_ADDRESSES]:
            oldest = self.idle.pop(address, [])
            with contextlib.suppress(IndexError):
                while True:  # One by one, since another thread may be taking one.
                    surplus.append(oldest.pop())
        return surplus


def request(
    send: Send, client: httpx2.Client | httpx2.AsyncClient | None, seconds_left: float
) -> httpx2.Request:
    stall = max(min(send.stall, seconds_left), 0.001)
    timeout = {
        "connect": min(_CONNECT_SECONDS, max(seconds_left, 0.001)),
        "read": stall,
        "write": stall,
        "pool": stall,
    }
    build = client.build_request if client else httpx2.Request
    method = "GET" if send.body is None else "POST"
    return build(
        method, _parse(send.url), headers=send.headers, content=send.body, extensions={"timeout": timeout}
    )


def own_client(send: Send, kind: type[Client]) -> Client | None:
    if send.client is None or isinstance(send.client, kind):
        return send.client
    raise UsageError(f"This way of running needs http_client to be an httpx2.{kind.__name__}.")


def disconnected(error: Exception) -> TransportError:
    detail = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        detail += "; SSL_CERT_FILE can name a certificate to trust"
    if isinstance(error, _NEVER_CONNECTED):
        return TransportError("unreachable", detail)
    return TransportError("stalled" if isinstance(error, httpx2.TimeoutException) else "dropped", detail)


@functools.lru_cache(maxsize=256)
def _parse(url: str) -> httpx2.URL:
    try:
        return httpx2.URL(url)
    except httpx2.InvalidURL as error:
        raise TransportError("unreachable", str(error)) from None


@functools.cache
def _tls(needed: bool, trusted: str | None) -> ssl.SSLContext:
    # Loading certificates is slow. Plain HTTP gets a context that trusts nothing, and never uses it.
    try:
        return httpx2.create_ssl_context() if needed else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise TransportError("unreachable", f"SSL_CERT_FILE={trusted} is unusable: {error}") from None


def proxy_for(url: httpx2.URL) -> str | None:
    if _is_this_machine(url.host):  # What is meant for a local model must not leave by way of a proxy.
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()) or _is_exempt(url.host, proxies):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_exempt(host: str, proxies: dict[str, str]) -> bool:
    """The forms of NO_PROXY that curl or Go take, and urllib does not: 10.0.0.0/8, ::1, *.example.com."""
    for entry in proxies.get("no", "").lower().replace(",", " ").split():
        if entry.startswith("*") and host.endswith(entry[1:]):
            return True
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    return False


def _is_this_machine(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
