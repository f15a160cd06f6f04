"""`MCP`: a server's tools, as an agent takes them, and its resources and prompts."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

from treadle import File, Tool, Toolset
from treadle.core.errors import UsageError, needs_extra
from treadle.mcp import offers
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
        auth: Signs each request to a URL, in place of `sign_in`.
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
        self.is_remote = isinstance(self._server, HttpServer)
        self._only = {only} if isinstance(only, str) else only
        self._timeout = timeout
        self._start_timeout = start_timeout
        self._lock = threading.RLock()
        self._link: ReconnectingClient | None = None
        self._listed: list[mcp_types.Tool] | None = None
        self._tools: list[Tool[..., Any]] = []
        self._readers: dict[str, Tool[..., Any]] = {}

    def tools(self) -> Sequence[Tool[..., Any]]:
        with self._lock:
            link = self._linked()
            if self._listed is None:
                listed = link.list_tools()
                self._readers = self._resource_tools(link)
                self._check_only([*(offer.name for offer in listed), *self._readers])
                self._adopt(link, listed)
            elif link.tools_changed:
                try:
                    self._adopt(link, link.list_tools())
                except UsageError as error:  # No reason to end a run: a call will report it, or reconnect.
                    logger.info("%s", error)
            return self._tools

    def resources(self) -> list[offers.Resource]:
        return offers.resources(self._linked())

    def read(self, uri: str) -> list[str | File]:
        """A resource's contents, as parts of a prompt."""
        return offers.read(self._linked(), uri)

    def prompts(self) -> list[offers.PromptTemplate]:
        return offers.prompts(self._linked())

    def prompt(self, name: str, /, **arguments: object) -> list[str | File]:
        """One of the server's prompts, filled in, as `run` takes it."""
        return offers.prompt(self._linked(), name, arguments)

    def sign_in(self, open_url: Callable[[str], object] | None = None) -> None:
        """Sign in with OAuth, in the browser or by `open_url`. The tokens serve every later program too."""
        self._linked().sign_in(self._url(), open_url)

    def sign_out(self) -> None:
        """Delete the tokens, and ask that they be revoked."""
        self._linked().sign_out(self._url())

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

    def _url(self) -> str:
        if not isinstance(self._server, HttpServer):
            raise UsageError(f"{self.name!r} is a command, so it has no sign-in. Give it a key with env.")
        return self._server.url

    def _linked(self) -> ReconnectingClient:
        try:
            from treadle.mcp.client import ReconnectingClient
        except ImportError as error:
            raise needs_extra("mcp", "Using an MCP server") from error
        with self._lock:
            self._link = self._link or ReconnectingClient(self.name, self._server, self._start_timeout)
            return self._link

    def _resource_tools(self, link: ReconnectingClient) -> dict[str, Tool[..., Any]]:
        functions = offers.readers(link, self.name)
        made = [Tool(function, approval=not self.trusted, read_only=self.trusted) for function in functions]
        return {tool.name: tool for tool in made if self._only is None or tool.name in self._only}

    def _check_only(self, names: list[str]) -> None:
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
                    from treadle.mcp.leniency import warn_left_out

                    warn_left_out(offer.name, self.name, error)
        readers = [tool for name, tool in self._readers.items() if name not in tools]
        self._listed, self._tools = listed, [*tools.values(), *readers]

    def _tool(self, link: ReconnectingClient, offer: mcp_types.Tool) -> Tool[..., Any]:
        async def call(**arguments: Any) -> Any:
            return await link.call(offer.name, arguments)

        description = offer.description or offer.title or ""
        only_reads = bool(offer.annotations and offer.annotations.read_only_hint)
        made = Tool.from_schema(
            {"name": offer.name, "description": description, "parameters": offer.input_schema},
            call,
            approval=not self.trusted,
            read_only=self.trusted and only_reads,
            changes_files=not (only_reads or self.is_remote),
            timeout=self._timeout,
        )
        made.returns = offer.output_schema
        made.spec  # noqa: B018  A faulty schema raises now, while the tool can still be left out.
        return made
