"""The tools of Model Context Protocol servers. The `mcp` package is loaded when a server is first used."""

from treadle.mcp.servers_file import from_config
from treadle.mcp.toolset import MCP

__all__ = ["MCP", "from_config"]
