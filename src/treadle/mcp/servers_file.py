"""Reads the `mcpServers` JSON file that desktop apps and editors share."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any, Literal

from treadle.core.errors import UsageError
from treadle.mcp.targets import is_url, words_of
from treadle.mcp.toolset import MCP
from treadle.toolbox import decode_text

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_COMMENT = r"//[^\n]*|/\*(?s:.*?)\*/"
_TRAILING_COMMA = r",(?=\s*+[}\]])"
_VARIABLE = r"\$\{(?:env:)?([^}]+?)(?::-([^}]*))?\}"
_KINDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false"}


def from_config(path: str | os.PathLike[str], *, trusted: bool = False) -> list[MCP]:
    """The servers in the file that are not `disabled`. None is started yet.

    A server is trusted if `trusted` is given here or its entry has `"trusted": true`.
    """
    config = _parse(path)
    entries = config.get("mcpServers", config.get("servers")) if isinstance(config, dict) else None
    if not isinstance(entries, dict):
        raise UsageError(f'{path} names no servers. It should hold {{"mcpServers": {{"NAME": {{...}}}}}}.')
    servers = []
    for name, entry in entries.items():
        try:
            if not isinstance(entry, dict):
                raise UsageError('It must be an object with a "command" or a "url".')
            if not _get(entry, "disabled", bool):
                servers.append(_server(name, entry, trusted))
        except UsageError as error:
            raise UsageError(f"{path}, server {name!r}: {error}") from None
    return servers


def _parse(path: str | os.PathLike[str]) -> Any:
    try:
        text = decode_text(Path(path).expanduser().read_bytes(), str(path))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    # Editors allow these in the file. They are blanked, not cut, so that an error's position is right.
    for extra in _COMMENT, _TRAILING_COMMA:
        text = re.sub(f"({_STRING})|{extra}", lambda found: found[1] or re.sub(r".", " ", found[0]), text)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{path} is not JSON: {error.msg}, line {error.lineno}, column {error.colno}."
        ) from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a list of servers.") from None


def _server(name: str, entry: dict[str, Any], trusted: bool) -> MCP:
    trusted = _get(entry, "trusted", bool) or trusted
    command = _expand(_get(entry, "command", str))
    url = _expand(_get(entry, "url", str) or _get(entry, "serverUrl", str) or _get(entry, "httpUrl", str))
    if bool(command) == bool(url):
        raise UsageError('It needs either a "command" or a "url".')
    if url:
        if not is_url(url):
            raise UsageError("Its URL must start with http:// or https://.")
        kind = _get(entry, "type", str) or _get(entry, "transport", str)
        headers = {key: _expand(value) for key, value in _get(entry, "headers", dict).items()}
        transport: Literal["sse", "http"] = "sse" if kind == "sse" else "http"
        return MCP(url, name=name, trusted=trusted, headers=headers, transport=transport if kind else None)
    args = [_expand(arg) for arg in _get(entry, "args", list)]
    # "command" may be a whole command line, or one path with a space in it.
    program = [command] if args or os.path.exists(command) else words_of(command)
    env = {key: _expand(value) for key, value in _get(entry, "env", dict).items()}
    cwd = os.path.expanduser(_expand(_get(entry, "cwd", str)))
    return MCP([*program, *args], name=name, trusted=trusted, env=env, cwd=cwd)


def _get(entry: dict[str, Any], key: str, kind: type) -> Any:
    value = entry.get(key)
    if value is not None and not isinstance(value, kind):
        raise UsageError(f'"{key}" must be {_KINDS[kind]}.')
    return value or kind()


def _expand(value: Any) -> str:
    """Fill in ${NAME}, ${env:NAME} and ${NAME:-default}. A port or flag may be written without quotes."""

    def look_up(found: re.Match[str]) -> str:
        name, default = found.groups()
        known = {"userHome": os.path.expanduser("~"), "workspaceFolder": os.getcwd(), **os.environ}
        if name not in known and default is None:
            raise UsageError(f"It uses {found[0]}, but {name} is not set in the environment.")
        return known.get(name) or default or ""

    if isinstance(value, int | float):
        return json.dumps(value)
    if not isinstance(value, str):
        raise UsageError('Each value in "args", "env" and "headers" must be a string.')
    return re.sub(_VARIABLE, look_up, value)
