"""`MCP`: a server's tools, as an agent takes them."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from treadle import Tool, Toolset
from treadle.core.errors import UsageError, needs_extra
from treadle.mcp.targets import HttpServer, StdioServer, Target, is_url, path_of, words_of

if TYPE_CHECKING:
    import httpx2
    import mcp_types

    from treadle.mcp.client import ReconnectingClient

logger = logging.getLogger("treadle.mcp")


class MCP(Toolset):
    """The tools of an MCP server, which is started or contacted when they are first needed.

    Args:
        server: A command, such as ["uvx", "mcp-server-time"], or a URL.
        name: Used in messages, and put before tool names that clash. By default it comes from `server`.
        trusted: Run its tools without approval, and believe it about which of them are read-only.
        only: Offer just these tools.
        timeout: Seconds that one call may take.
        start_timeout: Seconds that the server may take to start, or to list its tools.
        env: Variables for a command. Of ours it inherits only a few, such as PATH and HOME.
        cwd: The folder in which a command runs.
        headers: Sent with each request to a URL.
        auth: Signs each request to a URL.
        transport: "sse" for the older HTTP transport, which is the default if the URL ends in /sse.
    """

    def __init__(
        self,
        server: Target,
        *,
        name: str | None = None,
        trusted: bool = False,
        only: Collection[str] | None = None,
        timeout: float | None = 300,
        start_timeout: float = 60,
        env: Mapping[str, str] | None = None,
        cwd: str | os.PathLike[str] | None = None,
        headers: Mapping[str, str] | None = None,
        auth: httpx2.Auth | None = None,
        transport: Literal["http", "sse"] | None = None,
    ) -> None:
        if not isinstance(trusted, bool):  # "false" must not switch approvals off.
            raise UsageError(f"trusted must be True or False, not {trusted!r}.")
        for option, seconds in ("timeout", timeout), ("start_timeout", start_timeout):
            if seconds is not None and not (isinstance(seconds, int | float) and seconds > 0):
                raise UsageError(f"{option} must be a number above zero, not {seconds!r}.")
        self._server: StdioServer | HttpServer
        if isinstance(server, str) and is_url(server):
            if env or cwd:
                raise UsageError("env and cwd are for a server that is a command. For a URL, use headers.")
            path = path_of(server)
            sse = transport == "sse" if transport else path.rstrip("/").endswith("/sse")
            self._server = HttpServer(server, dict(headers or {}), auth, sse)
        else:
            if headers or auth or transport:
                raise UsageError("headers, auth and transport are for a URL. For a command, use env.")
            self._server = StdioServer(words_of(server), dict(env or {}), os.fspath(cwd) if cwd else None)
        self.name = name or self._server.default_name
        self.trusted = trusted
        self._only = {only} if isinstance(only, str) else only
        self._timeout = timeout
        self._start_timeout = start_timeout
        self._lock = threading.Lock()
        self._link: ReconnectingClient | None = None
        self._listed: list[mcp_types.Tool] | None = None
        self._tools: list[Tool[..., Any]] = []

    def tools(self) -> Sequence[Tool[..., Any]]:
        with self._lock:
            link = self._link = self._link or self._new_link()
            if self._listed is None:
                listed = link.list_tools()
                self._check_only(listed)
                self._adopt(link, listed)
            elif link.tools_changed:
                try:
                    self._adopt(link, link.list_tools())
                except UsageError as error:  # No reason to end a run: a call will report it, or reconnect.
                    logger.info("%s", error)
            return self._tools

    def close(self) -> None:
        """End the session and its process. Using a tool again starts another."""
        if self._link:
            self._link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"MCP(name={self.name!r}, trusted={self.trusted})"

    def _new_link(self) -> ReconnectingClient:
        try:
            from treadle.mcp.client import ReconnectingClient
        except ImportError as error:
            raise needs_extra("mcp", "Using an MCP server") from error
        return ReconnectingClient(self.name, self._server, self._start_timeout)

    def _check_only(self, listed: list[mcp_types.Tool]) -> None:
        names = [offer.name for offer in listed]
        if missing := sorted(set(self._only or ()) - set(names)):
            raise UsageError(
                f"The MCP server {self.name!r} has no tool {missing[0]!r}. It has: {', '.join(names)}."
            )

    def _adopt(self, link: ReconnectingClient, listed: list[mcp_types.Tool]) -> None:
        if listed == self._listed:
            return
        tools = {}
        for offer in listed:
            if self._only is None or offer.name in self._only:
                try:
                    tools[offer.name] = self._tool(link, offer)
                except UsageError as error:  # One bad schema should not cost the user the whole server.
                    logger.warning("Left out %r of the MCP server %r: %s", offer.name, self.name, error)
        self._listed, self._tools = listed, list(tools.values())

    def _tool(self, link: ReconnectingClient, offer: mcp_types.Tool) -> Tool[..., Any]:
        async def call(**arguments: Any) -> Any:
            return await link.call(offer.name, arguments)

        description = offer.description or offer.title or ""
        made = Tool.from_schema(
            {"name": offer.name, "description": description, "parameters": offer.input_schema},
            call,
            approval=not self.trusted,
            read_only=self.trusted and bool(offer.annotations and offer.annotations.read_only_hint),
            timeout=self._timeout,
        )
        made.returns = offer.output_schema
        made.spec  # noqa: B018  A faulty schema raises now, while the tool can still be left out.
        return made
