"""Where an MCP server is, and what to call it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from treadle.core.errors import UsageError
from treadle.core.secrets import remember_setting, remember_url

if TYPE_CHECKING:
    import httpx2

MAX_MESSAGE_BYTES = 64 * 2**20  # The package's own limit over HTTP, 1 MB, is less than one screenshot.
Target = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_LAUNCHERS = r"npx|uvx?|pipx|node|deno|bunx?|py|python[\d.]*|docker|cmd|run|-.*|/c"
_FILLERS = {"mcp", "server", "index", "main", "cli", "dist", "build", "src", "lib", "bin"}


class SignInNeeded(UsageError):
    """The server wants a sign-in, which `MCP.sign_in` gives."""


@dataclass(frozen=True)
class StdioServer:
    """A server that we start, and talk to over its standard input and output."""

    command: tuple[str, ...] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    cwd: str | None

    def __post_init__(self) -> None:
        _remember_credentials(self.env)
        for before, word in pairwise(self.command):
            remember_setting(before if before.startswith("-") else "", word)  # --api-key VALUE, or a URL
            if setting := re.fullmatch(r"([\w-]+)[=:] ?(.+)", word):  # --token=VALUE, or a header
                remember_setting(*setting.groups())

    @property
    def default_name(self) -> str:
        """Such as "filesystem", for `npx -y @modelcontextprotocol/server-filesystem@latest /data`."""
        paths = [PurePath(word) for word in self.command]
        telling = next((path for path in paths if not re.fullmatch(_LAUNCHERS, path.stem)), paths[0])
        for part in (telling.stem, *reversed(telling.parent.parts)):  # Many are some "dist/index.js".
            words = re.findall(r"[A-Za-z0-9]+", part.lstrip("@").partition("@")[0])
            if name := "_".join(word for word in words if word not in _FILLERS):
                return name
        return "mcp"


@dataclass(frozen=True)
class HttpServer:
    """A server that is already running, at a URL. The URL may hold a key, so only its host is ever shown."""

    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    auth: httpx2.Auth | None = field(repr=False)
    sse: bool

    def __post_init__(self) -> None:
        _remember_credentials(self.headers)
        remember_url(self.url)

    @property
    def default_name(self) -> str:
        return re.sub(r"\W+", "_", urlsplit(self.url).hostname or "mcp").removeprefix("mcp_")


def _remember_credentials(settings: Mapping[str, str]) -> None:
    for name, value in settings.items():
        if not isinstance(value, str):
            raise UsageError(
                f"The value of {name} for an MCP server must be a string, not {type(value).__name__}."
            )
        remember_setting(name, value)


def is_url(text: str) -> bool:
    return re.match(r"(?i)https?://", text) is not None


def path_of(url: str) -> str:
    with suppress(ValueError):  # Reading the port checks it.
        if (parts := urlsplit(url)).hostname and parts.port != 0:
            return parts.path
    raise UsageError("The URL of an MCP server needs a valid host and port.")


def words_of(command: Target) -> tuple[str, ...]:
    """A command as a list of words. A string is split as a shell would, but no shell runs it."""
    if isinstance(command, str):
        if re.match(r"\w+://", command):
            raise UsageError("The URL of an MCP server must start with http:// or https://.")
        try:
            command = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
        except ValueError as error:
            raise UsageError(f"Cannot split the command for --mcp or MCP() into words: {error}.") from None
    words = [command] if isinstance(command, os.PathLike) else command
    if not (isinstance(words, Sequence) and words and all(isinstance(w, str | os.PathLike) for w in words)):
        raise UsageError('MCP() takes a URL, or a command such as ["uvx", "mcp-server-time"].')
    return tuple(os.fspath(word) for word in words)
