"""Turns what the user named with --tools and --mcp into tools."""

from __future__ import annotations

import importlib.util
import inspect
import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from treadle import Tool, Toolset, UsageError, redact, toolbox
from treadle.cli.config import is_file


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


def load_file(file: str) -> ModuleType:
    """Run a Python file that the user named."""
    path = Path(file).expanduser().absolute()
    # Under its own name, a file called email.py would stand in for the real module.
    name = f"_treadle_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise UsageError(f"There is no Python file at {path}.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # The file may import its neighbours. Nothing else may, so its folder leaves the path afterwards.
    sys.path.append(str(path.parent))
    try:
        with redirect_stdout(sys.stderr):
            spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise UsageError(f"Cannot load {path.name}{_line(error, path)}: {_reason(error)}") from error
    finally:
        sys.path.remove(str(path.parent))
    return module


def _line(error: BaseException, path: Path) -> str:
    import traceback

    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    return f", line {lines[-1]}" if lines else ""


def _reason(error: BaseException) -> str:
    return redact(f"{type(error).__name__}: {error}")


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
