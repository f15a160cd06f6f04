"""Code mode: the model writes one script that calls the tools, so the rows stay out of its context."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any

from treadle import Tool, Toolset
from treadle.core.errors import UsageError, needs_extra
from treadle.tools.catalog import ToolOfTools, unpacked

__all__ = ["ToolOfTools", "code_mode", "unpacked"]


def code_mode(
    tools: Iterable[Callable[..., Any] | Toolset],
    *,
    max_seconds: float = 30,
    max_memory: int = 256_000_000,
    max_calls: int = 10_000,
    max_output: int = 100_000,
) -> Tool[..., Any]:
    """One tool, `run_code`, whose script calls these tools as plain functions. Limits are per script.

    Args:
        tools: What an agent takes: functions, `Tool`s, chains, nested agents and MCP servers.
        max_seconds: For its own computing, and as much again for sleeping. Waiting for a tool is free.
        max_memory: In bytes.
        max_calls: Calls to tools.
        max_output: Characters that it prints, and as many again in its value. The rest is left out.
    """
    if find_spec("pydantic_monty") is None:
        raise needs_extra("code", "Code mode")
    from treadle.code.run_code import RunCode
    from treadle.code.script_limits import ScriptLimits

    if not isinstance(tools, Iterable) or isinstance(tools, str):
        raise UsageError("code_mode takes a list, such as code_mode([add]).")
    return RunCode(tools, ScriptLimits(max_seconds, max_memory, max_calls, max_output))
