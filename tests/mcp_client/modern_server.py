"""A server on the official package, which speaks the newest protocol. Give it a port to serve HTTP."""

import sys

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("modern")


@server.tool()
def squares(count: int) -> list[int]:
    return [n * n for n in range(count)]


@server.tool()
def large() -> str:
    return "x" * 2_000_000


@server.tool()
def header(name: str, context: Context) -> str:
    return context.headers[name]


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="fresh")
    await context.notify_tools_changed()
    return "grown"


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
