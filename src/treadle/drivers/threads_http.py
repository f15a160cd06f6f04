"""One blocking HTTP exchange, which another thread can abort."""

from __future__ import annotations

import contextlib
import math
import os
import socket
import time
from typing import TYPE_CHECKING

from treadle.core.effects import Head, Send, TransportError
from treadle.drivers import background, http
from treadle.drivers.control import Control
from treadle.drivers.http_messages import Responses, request_bytes

if TYPE_CHECKING:
    from treadle.drivers.httpx_lines import ClientLine

_READ_SIZE = 2**16


class SocketLine(http.Line):
    _responses: Responses

    def send(self, send: Send, control: Control) -> Head:
        request = memoryview(request_bytes(send))
        if self.socket and self.has_lapsed():
            self.close()
        if not self.socket:
            self._connect(max(min(http.CONNECT_SECONDS, control.deadline - time.monotonic()), 0.001))
            control.check()  # There was no socket to abort until now.
        self._responses.expect()
        self._stall = send.stall
        self._set_timeout(send.stall)
        try:
            while request:
                request = request[self.socket.send(request) :]
        except TimeoutError:
            raise http.stalled() from None
        except OSError:  # A server may refuse a large request, and hang up, before it has read it all.
            pass
        while not (head := self._responses.take_head()):
            self._receive(send.stall)
        return head

    def read(self, stall: float | None) -> bytes:
        while (data := self._responses.take_body()) is None:
            self._receive(min(stall or math.inf, self._stall))
        return data

    def drain(self) -> bool:
        """Whether the response ended promptly."""
        until = time.monotonic() + http.DRAIN_SECONDS
        while (left := until - time.monotonic()) > 0:
            if (data := self._responses.take_body()) is None:
                self._receive(left)
            elif not data:
                return True
        return False

    def finish(self) -> None:
        if self.socket and not self._responses.reusable:
            self.close()

    def close(self) -> None:
        sock, self.socket = self.socket, None
        if sock:
            sock.close()

    def _connect(self, seconds: float) -> None:
        address, self._responses = self.address, Responses()
        context = http.tls() if address.scheme == "https" else None
        try:
            if address.unix_socket:
                self.socket = socket.socket(socket.AF_UNIX)
                self.socket.settimeout(seconds)
                self.socket.connect(address.unix_socket)
            else:
                self.socket = socket.create_connection((address.host, address.port), seconds)
                self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if context:
                self.socket = context.wrap_socket(self.socket, server_hostname=address.host)
        except (OSError, UnicodeError) as error:
            raise http.unreachable(error) from None

    def _receive(self, seconds: float) -> None:
        try:
            self._set_timeout(seconds)
            self._responses.feed(self.socket.recv(_READ_SIZE))
        except TimeoutError:
            raise http.stalled() from None
        except OSError as error:
            raise http.dropped(error) from None

    def _set_timeout(self, seconds: float) -> None:
        seconds = min(seconds, 1e6)  # A socket takes no endless one.
        if self.socket.gettimeout() != seconds:  # Setting it is a system call.
            self.socket.settimeout(seconds)


def _line(address: http.Address, proxy: str | None) -> SocketLine | ClientLine:
    if not proxy:
        return SocketLine(address)
    from treadle.drivers.httpx_lines import ClientLine

    return ClientLine(address, proxy)


_pool = http.Pool(_line)
if hasattr(os, "register_at_fork"):  # Two processes on one connection would read each other's replies.
    os.register_at_fork(after_in_child=_pool.idle.clear)


class Connection:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._line: SocketLine | ClientLine | None = None
        self._pooled = self._ended = False

    def send(self, send: Send) -> Head:
        self._control.check()
        self._pooled = send.client is None
        if self._pooled:
            self._line = _pool.take(send)
        else:
            from treadle.drivers.httpx_lines import ClientLine

            self._line = ClientLine(http.split(send.url)[0], None)
        if self._control.deadline != math.inf:
            background.set_alarm(self.abort, self._control.deadline)
        try:
            self._control.check()
            return self._line.send(send, self._control)
        except TransportError:
            self._control.check()
            raise

    def read(self, stall: float | None) -> bytes:
        self._control.check()
        try:
            if data := self._line.read(stall) if self._line else b"":
                return data
        except TransportError:
            self._control.check()
            raise
        self._control.check()
        self._ended = True
        return b""

    def drain(self) -> None:
        with contextlib.suppress(TransportError):
            self._ended = bool(self._line and self._line.drain())

    def abort(self) -> None:
        if line := self._line:
            line.abort()

    def close(self) -> None:
        background.clear_alarm(self.abort)
        line, self._line = self._line, None
        if line:
            line.finish()
            for spare in _pool.put_back(line) if self._ended and self._pooled else [line]:
                spare.close()
