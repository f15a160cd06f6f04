"""Mends results that bend the protocol, before the `mcp` package would reject them whole."""

from __future__ import annotations

import warnings
from typing import Any

from mcp_types.methods import validate_server_result

Json = dict[str, Any]


def mended(server: str, method: str, version: str, result: Json) -> Json:
    if method == "tools/call" and "structuredContent" in result and result.get("content") is None:
        result = result | {"content": []}
    if method == "tools/call" and not _is_valid(method, version, result) and "structuredContent" in result:
        return result | {"structuredContent": {"result": result["structuredContent"]}}
    if (
        method != "tools/list"
        or not isinstance(result.get("tools"), list)
        or _is_valid(method, version, result)
    ):
        return result
    tools = []
    for tool in result["tools"]:
        forms = [tool, *_plainer(tool)] if isinstance(tool, dict) else []
        if usable := next((t for t in forms if _is_valid(method, version, result | {"tools": [t]})), None):
            tools.append(usable)
        else:
            name = tool.get("name") if forms else tool
            warn_left_out(name, server, "its definition is not valid.")
    return result | {"tools": tools}


def warn_left_out(tool: object, server: str, why: object) -> None:
    warnings.warn(f"Left out {tool!r} of the MCP server {server!r}: {why}", stacklevel=1)


def _plainer(tool: Json) -> list[Json]:
    """With the type that its schema must have, and then also without all that it can do without."""
    schema = tool.get("inputSchema") or {}
    if isinstance(schema, dict):
        schema = {"type": "object"} | {name: value for name, value in schema.items() if value is not None}
    typed = tool | {"inputSchema": schema}
    return [typed, {name: typed[name] for name in ("name", "description", "inputSchema") if name in typed}]


def _is_valid(method: str, version: str, result: Json) -> bool:
    try:
        validate_server_result(method, version, result)
    except ValueError:
        return False
    return True
