"""What the two drivers share of HTTP: addresses, the pool, trust, proxies and the meaning of errors."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import os
import select
import socket
import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar
from urllib.parse import quote, urlsplit

from treadle.core.effects import Send, TransportError

if TYPE_CHECKING:
    from ssl import SSLContext

CONNECT_SECONDS = 15.0
DRAIN_SECONDS = 0.2  # for a response to end after its end marker, before the connection is dropped
IDLE_SECONDS = 60.0
_MOST_IDLE = 256  # for one address
_CROWD_SECONDS = 5.0
_MOST_ADDRESSES = 16
_PORTS = {"http": 80, "https": 443}
_SAFE_IN_A_PATH = "%/?:@!$&'()*+,;=[]"


class Address(NamedTuple):
    scheme: str
    host: str
    port: int
    authority: str  # as the Host header has it
    unix_socket: str | None
    number: ipaddress.IPv4Address | ipaddress.IPv6Address | None  # the host, unless it is a name


class Line:
    """Holds at most one connection to an address, and makes it when it is needed."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.socket: Any = None
        self.idle_since = 0.0

    def abort(self) -> None:
        """From any thread, end the read that is waiting."""
        if sock := self.socket:
            # On a plain copy, since a TLS socket would pull its state from under the reader.
            with contextlib.suppress(OSError), socket.fromfd(sock.fileno(), sock.family, sock.type) as copy:
                copy.shutdown(socket.SHUT_RDWR)

    def has_lapsed(self) -> bool:
        """Whether an idle connection is too old, or has something to read, which can only be its end."""
        if time.monotonic() - self.idle_since > IDLE_SECONDS:
            return True
        if sys.platform == "win32":
            return bool(select.select([self.socket], [], [], 0)[0])
        poll = select.poll()  # `select` fails in a process with over 1,024 open files.
        poll.register(self.socket, select.POLLIN)
        return bool(poll.poll(0))


AnyLine = TypeVar("AnyLine", bound=Line)


class Pool(Generic[AnyLine]):
    """Idle lines by address."""

    def __init__(self, make: Callable[[Address, str | None], AnyLine]) -> None:
        """`make` is also given the proxy, if there is one."""
        self._make = make
        self.idle: dict[Address, list[AnyLine]] = {}

    def take(self, send: Send) -> AnyLine:
        address, _ = split(send.url, send.socket)
        try:
            return self.idle[address].pop()
        except LookupError:
            pass
        return self._make(address, None if send.socket else proxy_for(send.url))

    def put_back(self, line: AnyLine) -> list[AnyLine]:
        """Gives the lines for which there is no room, for the caller to close."""
        home = self.idle.setdefault(line.address, [])
        line.idle_since = time.monotonic()
        home.append(line)
        surplus: list[AnyLine] = []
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


@functools.lru_cache(maxsize=256)
def split(url: str, unix_socket: str | None = None) -> tuple[Address, str]:
    """Where to connect, and the path and query to ask for there."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        if not host.isascii():
            import idna  # Python's own codec is of 2003, and takes some names to another's host.

            host = idna.encode(host).decode()
        if parts.scheme not in _PORTS or not host or " " in host or not host.isprintable():
            raise ValueError("an address must be http:// or https:// and then a host")
        path = quote((parts.path or "/") + (f"?{parts.query}" if parts.query else ""), _SAFE_IN_A_PATH)
    except ValueError as error:
        raise TransportError("unreachable", str(error)) from None
    usual = _PORTS[parts.scheme]
    authority = (f"[{host}]" if ":" in host else host) + ("" if port in (None, usual) else f":{port}")
    number = None
    with contextlib.suppress(ValueError):
        number = ipaddress.ip_address(host)
    return Address(parts.scheme, host, usual if port is None else port, authority, unix_socket, number), path


def unreachable(error: Exception) -> TransportError:
    detail = str(error) or type(error).__name__
    if "CERTIFICATE_VERIFY_FAILED" in detail:
        detail += "; SSL_CERT_FILE can name a certificate to trust"
    return TransportError("unreachable", detail)


def dropped(error: Exception) -> TransportError:
    return TransportError("dropped", str(error) or type(error).__name__)


def stalled() -> TransportError:
    return TransportError("stalled", "it fell silent")


def tls() -> SSLContext:
    return _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache  # Loading certificates is slow.
def _tls(file: str | None, folder: str | None) -> SSLContext:
    import ssl

    try:
        if file or folder:
            context = ssl.create_default_context(cafile=file or None, capath=None if file else folder)
        elif sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
            context = ssl.create_default_context()  # truststore would read this file for each connection.
        else:
            import truststore

            context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise TransportError("unreachable", f"SSL_CERT_FILE={file or folder} is unusable: {error}") from None
    context.set_alpn_protocols(["http/1.1"])
    return context


def proxy_for(url: str) -> str | None:
    address, _ = split(url)
    if _is_this_machine(address):  # What is meant for a local model must not leave by way of a proxy.
        return None
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.authority) or _is_exempt(address.host, proxies):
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


def _is_this_machine(address: Address) -> bool:
    number = address.number
    return (number.is_loopback or number.is_unspecified) if number else address.host == "localhost"
