"""A stdio server that does what the reference servers will not: it pages, changes, hangs and dies.

It speaks the protocol by hand, as the `mcp` package takes a second to import.
"""

import json
import os
import signal
import sys
import time

ANYTHING = {"type": "object", "properties": {}, "additionalProperties": True}
NAMES = ["search", "pid", "reply", "grow", "hang", "cancelled", "die", "refuse"]
tools = [{"name": name, "description": name, "inputSchema": ANYTHING} for name in NAMES]
tools[0]["annotations"] = {"readOnlyHint": True}
tools += json.loads(os.environ.get("MORE_TOOLS", "[]"))
cancelled = []


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def call(id, name, arguments):
    match name:
        case "pid":
            send(id=id, result=text(os.getpid()))
        case "reply":
            send(id=id, result=arguments)
        case "grow":
            tools.append({"name": "fresh", "inputSchema": ANYTHING})
            send(method="notifications/tools/list_changed")
            send(id=id, result=text("grown"))
        case "hang":
            if "touch" in arguments:
                open(arguments["touch"], "w").close()
        case "cancelled":
            send(id=id, result=text(len(cancelled)))
        case "die":
            print("out of cheese", file=sys.stderr, flush=True)
            os._exit(1)
        case "refuse":
            send(id=id, error={"code": -32602, "message": f"bad key {os.environ.get('API_KEY')}"})
        case _:
            send(id=id, result=text(f"{name} on {os.environ.get('LABEL')}"))


print("A banner that is not JSON", flush=True)
print("Chatter on stderr", file=sys.stderr, flush=True)
for line in sys.stdin:
    message = json.loads(line)
    id, params = message.get("id"), message.get("params") or {}
    match message.get("method"):
        case "initialize":
            hello = {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {"listChanged": True}},
                "serverInfo": {"name": "awkward", "version": "1"},
            }
            send(id=id, result=hello)
        case "tools/list":
            start = 0 if "endless" in sys.argv else int(params.get("cursor", 0))
            more = {"nextCursor": str(start + 3)} if start + 3 < len(tools) else {}
            send(id=id, result={"tools": tools[start : start + 3], **more})
        case "tools/call":
            call(id, params["name"], params.get("arguments") or {})
        case "notifications/cancelled":
            cancelled.append(params["requestId"])
        case _ if id is not None:
            send(id=id, error={"code": -32601, "message": "Method not found"})

if "stubborn" in sys.argv:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(60)
