"""One blocking HTTP exchange, which another thread can abort."""

from __future__ import annotations

import contextlib
import math
import os
import socket
import time
from collections.abc import Callable, Iterator
from typing import Any

import httpx2

from treadle.core.effects import Head, Send
from treadle.drivers import background, http
from treadle.drivers.control import Control
from treadle.drivers.watchdog import Watchdog

_pool = http.Pool(httpx2.HTTPTransport)
if hasattr(os, "register_at_fork"):  # Two processes on one connection would read each other's replies.
    os.register_at_fork(after_in_child=_pool.idle.clear)


def _call_later(seconds: float, ring: Callable[[], None]) -> None:
    background.set_alarm(ring, time.monotonic() + seconds)


class Connection:
    def __init__(self, control: Control) -> None:
        self._control = control
        self._line: http.Line[httpx2.HTTPTransport] | None = None
        self._socket: Any = None
        self._response: httpx2.Response | None = None
        self._chunks: Iterator[bytes] = iter(())
        self._ended = False
        self._watchdog = Watchdog(None, _call_later)

    def send(self, send: Send) -> Head:
        self._control.check()
        client = http.own_client(send, httpx2.Client)
        request = http.request(send, client, self._control.deadline - time.monotonic())
        if self._control.deadline != math.inf:
            background.set_alarm(self.abort, self._control.deadline)
        try:
            if client:
                response = client.send(request, stream=True)
                if response.http_version == "HTTP/1.1":  # An HTTP/2 socket carries others' requests too.
                    self._note_socket(response.extensions.get("network_stream"))
            else:
                self._line = _pool.take(send)
                self._socket = self._line.socket
                request.extensions["trace"] = self._trace
                response = self._line.transport.handle_request(request)
        except http.ERRORS as error:
            self._control.check()
            raise http.disconnected(error) from None
        self._response, self._watchdog.socket = response, self._socket
        plain = client is None and "content-encoding" not in response.headers
        self._chunks = iter(response.stream) if plain else response.iter_bytes()  # type: ignore[arg-type]
        return Head(response.status_code, response.headers)

    def read(self, stall: float | None) -> bytes:
        self._control.check()
        if stall:
            self._watchdog.start(stall)
        try:
            for chunk in self._chunks:
                if chunk:
                    return chunk
        except http.ERRORS as error:
            self._control.check()
            raise http.disconnected(error) from None
        finally:
            if stall:
                self._watchdog.stop()
        self._control.check()
        self._ended = True
        return b""

    def drain(self) -> None:
        if self._socket:
            background.set_alarm(self.abort, time.monotonic() + http.DRAIN_SECONDS)
            with contextlib.suppress(*http.ERRORS):
                for _ in self._chunks:
                    pass
                self._ended = True

    def abort(self) -> None:
        if sock := self._socket:
            with contextlib.suppress(OSError):
                # The base method, since the TLS one would pull its state from under the reader.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)

    def close(self) -> None:
        background.clear_alarm(self.abort)
        background.clear_alarm(self._watchdog.look)
        sock, self._socket = self._socket, None
        # These lead back here through the trace, and that cycle would keep the request's body alive.
        response, self._response, self._chunks = self._response, None, iter(())
        if response:
            response.close()
        if self._line:
            self._line.socket = sock
            for line in _pool.put_back(self._line) if self._ended else [self._line]:
                line.transport.close()

    def _trace(self, event: str, info: dict[str, Any]) -> None:
        # Known as soon as it connects, so that the wait for the response's head can be aborted too.
        if event.endswith(("connect_tcp.complete", "connect_unix_socket.complete", "start_tls.complete")):
            self._note_socket(info["return_value"])

    def _note_socket(self, stream: Any) -> None:
        self._socket = stream.get_extra_info("socket") if stream else None
        if self._control.cancelled:
            self.abort()
