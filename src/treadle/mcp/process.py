"""A server as a child process on POSIX, together with the helpers that it starts.

The package's `stdio_client` keeps its process to itself and overlooks those helpers: they outlive a clean
exit, and hide a crash by holding the server's pipes open.
"""

from __future__ import annotations

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, TextIO

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ObjectReceiveStream, ObjectSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.client.stdio import get_default_environment
from mcp.os.posix.utilities import terminate_posix_process_tree
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from treadle.mcp.targets import MAX_MESSAGE_BYTES, StdioServer

_POLL_SECONDS = 0.5
_GRACE_SECONDS = 2  # to exit when its input ends, and again when it is told to


@asynccontextmanager
async def spawned(
    server: StdioServer, stderr: TextIO, on_exit: Callable[[], None]
) -> AsyncIterator[tuple[Any, Any]]:
    # In a session of its own, so Ctrl-C does not reach it, and with only variables such as PATH and HOME,
    # so our keys do not either.
    environment = {**get_default_environment(), **server.env}
    process = await anyio.open_process(
        server.command, env=environment, stderr=stderr, cwd=server.cwd, start_new_session=True
    )
    assert process.stdin and process.stdout

    async def watch() -> None:
        await _exited(process, _POLL_SECONDS)
        await anyio.sleep(_POLL_SECONDS)  # Its last message may still be on the way.
        on_exit()

    try:
        async with anyio.create_task_group() as watchers:
            watchers.start_soon(watch)
            yield _Incoming(process.stdout), _Outgoing(process.stdin)
            watchers.cancel_scope.cancel()
    finally:
        with anyio.move_on_after(_GRACE_SECONDS, shield=True):
            with suppress(OSError, anyio.BrokenResourceError):
                await process.stdin.aclose()
            await _exited(process, 0.01)
        with anyio.move_on_after(2 * _GRACE_SECONDS, shield=True):
            await terminate_posix_process_tree(process, _GRACE_SECONDS)
            await process.aclose()


async def _exited(process: Process, poll_seconds: float) -> None:
    while process.returncode is None:  # `wait` would wait for the pipes too.
        await anyio.sleep(poll_seconds)


class _Incoming(ObjectReceiveStream[SessionMessage]):
    def __init__(self, stdout: ByteReceiveStream) -> None:
        self._lines = BufferedByteReceiveStream(stdout)

    async def receive(self) -> SessionMessage:
        while True:
            try:
                line = await self._lines.receive_until(b"\n", MAX_MESSAGE_BYTES)
            except (anyio.IncompleteRead, anyio.DelimiterNotFound):
                raise anyio.EndOfStream from None
            with suppress(ValueError, RecursionError):  # Some servers print a banner.
                fields = json.loads(line.decode(errors="replace"))
                return SessionMessage(jsonrpc_message_adapter.validate_python(fields, by_name=False))

    async def aclose(self) -> None:
        """The pipe closes with the process."""


class _Outgoing(ObjectSendStream[SessionMessage]):
    def __init__(self, stdin: ByteSendStream) -> None:
        self._stdin = stdin

    async def send(self, item: SessionMessage) -> None:
        line = item.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
        await self._stdin.send(line.encode())

    async def aclose(self) -> None:
        """The pipe closes with the process."""
