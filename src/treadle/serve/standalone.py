"""Runs the web chat by itself, on loopback."""

from __future__ import annotations

import contextlib
import gc
import os
import socket

import uvicorn

from treadle import UsageError
from treadle.serve.routes import WebChat

_GRACE_SECONDS = 3
_OBJECTS_PER_COLLECTION = 20_000


def listen(port: int | None, preferred: int) -> socket.socket:
    """A socket at `port`. With None, at the preferred port if that is free, and otherwise at any."""
    if port is None:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", preferred))
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise UsageError(f"Cannot listen on port {port}: {why}. Pick another with --port.") from None


def run(app: WebChat, listener: socket.socket) -> None:
    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            await app.chats.close()  # Uvicorn waits for open streams.
            await super().shutdown(sockets)

    # Without this, asyncio leaves Nagle's algorithm on for a socket that it did not make.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # There is no access log, because the token is in each address.
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
    )
    # With many runs at once, the collector's usual pace takes a third of the server's time.
    gc.freeze()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    Server(config).run([listener])
