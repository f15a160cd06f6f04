"""Turns what the user named with --tools and --mcp into tools."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterable
from types import ModuleType
from typing import TYPE_CHECKING, Any

from treadle import Tool, Toolset, UsageError, toolbox
from treadle.cli.config import is_file
from treadle.cli.python_files import load_file


def tools_from(settings: dict[str, Any]) -> list[Any]:
    tools = load_tools(settings.get("tools", ["default"]))
    shell = [tool.function for tool in toolbox.tool_set("shell")] if settings.get("sandbox") else []
    others = [tool for tool in tools if not (isinstance(tool, Tool) and tool.unwrapped[0] in shell)]
    if len(others) == len(tools):
        return tools
    # These are run again, unconfined, whenever the chat is opened.
    commands = [*settings.get("mcp", []), settings.get("key_command", "")]
    words = [word.strip("'\"") for command in commands for word in (command, *command.split())]
    return [*others, *toolbox.sandboxed_shell(protect=filter(os.path.isfile, words))]


if TYPE_CHECKING:
    from treadle.mcp import MCP


def load_tools(names: Iterable[str]) -> list[Any]:
    found: list[Any] = []
    for name in dict.fromkeys(names):
        if name.endswith(".py"):
            found += _tools_in(name)
        elif name in ("default", *toolbox.SETS):
            found += _default_tools() if name == "default" else toolbox.tool_set(name)
        elif name != "none":
            sets = ", ".join(dict.fromkeys(["default", *toolbox.SETS, "none"]))
            raise UsageError(f"There is no tool set called {name}. Give a .py file, or any of: {sets}.")
    return list({id(tool): tool for tool in found}.values())  # Sets overlap.


def _default_tools() -> list[Any]:
    try:
        return [*toolbox.DEFAULT, *toolbox.tool_set("data")]
    except UsageError:  # read_file names the extra, when it meets a file that needs it.
        return toolbox.DEFAULT


def load_servers(entries: Iterable[str]) -> list[MCP]:
    servers: list[MCP] = []
    for entry in entries:
        from treadle.mcp import MCP, from_config

        if is_file(entry, ".json"):
            servers += from_config(entry)
        else:
            servers.append(MCP(entry))
    return servers


def _tools_in(file: str) -> list[Any]:
    """What `__all__` lists or else the file's public functions, tools and servers. Not what it imports."""
    module = load_file(file)
    if hasattr(module, "__all__"):
        if missing := [name for name in module.__all__ if not hasattr(module, name)]:
            raise UsageError(f"{file} lists {missing[0]} in __all__, but does not define it.")
        return [getattr(module, name) for name in module.__all__]
    found = [
        value for name, value in vars(module).items() if not name.startswith("_") and _is_tool(value, module)
    ]
    if not found:
        raise UsageError(f"{file} has no public functions to offer as tools.")
    return found


def _is_tool(value: object, module: ModuleType) -> bool:
    if isinstance(value, Tool | Toolset):
        return True
    if any(kind.__module__ == "langchain_core.tools.base" for kind in type(value).__mro__):
        return True
    return (
        callable(value) and inspect.isfunction(inspect.unwrap(value)) and value.__module__ == module.__name__
    )
