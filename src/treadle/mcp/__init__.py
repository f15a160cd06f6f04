"""The tools, resources and prompts of Model Context Protocol servers.

The `mcp` package is loaded when a server is first used.
"""

from treadle.mcp.servers_file import from_config
from treadle.mcp.targets import SignInNeeded
from treadle.mcp.toolset import MCP

__all__ = ["MCP", "SignInNeeded", "from_config"]
