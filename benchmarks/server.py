"""A scripted model on a loopback port. The address holds the script, and a request shows how far its run is.

It speaks five protocols through the renderers of the tests' fake provider, and unlike that provider it
does not parse requests, so that it is never what a client waits for.
"""

import asyncio
import contextlib
import functools
import json
import re
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

from workload import RESULT_MARK, Script

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fakes import wire
from fakes.script import Say, Use

PROTOCOLS = {
    "/api/chat": "ollama",
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "anthropic",
    ":streamGenerateContent": "gemini",
}
# A window that no script fills, or Ollama's runs alone would be compacted.
OLLAMA_MODEL = {"capabilities": ["tools"], "parameters": "num_ctx 100000000"}
MARK = RESULT_MARK.encode()
STREAM_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
counts = Counter()  # served at /counts


def document(status, value):
    body = json.dumps(value).encode()
    head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    return head.encode() + body


@functools.lru_cache(maxsize=256)
def reply(script, protocol, results, prompt_tokens, streamed, answers_by_tool, echo):
    """The response after this many tool results, in parts, each with the seconds at which it is due."""
    say = Say(usage=(prompt_tokens, 20), piece=script.piece)
    if results < script.total_calls:
        numbers = range(results, results + script.calls)
        say.calls = [Use("look_up_0", script.arguments(number), f"call_{number}") for number in numbers]
    else:
        say.text = echo or script.answer
        if answers_by_tool:  # as smolagents demands
            say.calls = [Use("final_answer", {"answer": say.text}, "call_final")]
    rendered = getattr(wire, protocol)(say, "signature")
    if not streamed:
        return [(script.gap * max(len(say.calls) - 1, 0), document("200 OK", rendered.plain))]
    parts, calls_begun, due = defaultdict(bytearray, {0: bytearray(STREAM_HEAD)}), 0, 0
    for index, event in enumerate(rendered.content + rendered.ending):
        frame = wire.frame(protocol, event)
        if script.rate and say.text:
            due = index / script.rate
        elif b'"id": "call_' in frame:
            due, calls_begun = script.gap * calls_begun, calls_begun + 1
        parts[due] += b"%x\r\n%b\r\n" % (len(frame), frame)
    parts[due] += b"0\r\n\r\n"
    return list(parts.items())


def reply_to(script, protocol, body):
    results = body.count(MARK)
    if results and not body.startswith(b"%b%d " % (MARK, results - 1), body.rfind(MARK)):
        return [(0, document("400 Bad Request", {"error": {"message": "Some results were left out."}}))]
    prompt_tokens = len(body) // 400 * 100 + 100  # rounded, so that like requests share a rendering
    streamed = protocol != "chat" or b'"stream":true' in body or b'"stream": true' in body
    echo = re.search(r"row-\d+", body.decode())[0] if script.shape == "echo" else None
    return reply(script, protocol, results, prompt_tokens, streamed, b'"final_answer"' in body, echo)


async def respond(path, body, writer):
    protocol = next((name for ending, name in PROTOCOLS.items() if ending in path), None)
    if protocol is None:
        page = {"show": OLLAMA_MODEL, "counts": counts}.get(path.rpartition("/")[2])
        writer.write(document("200 OK" if page else "404 Not Found", page or {}))
        return
    script = Script.from_path(path)
    began = time.monotonic() + script.latency
    counts.update(requests=1, waiting=1)
    counts["most_waiting"] = max(counts["most_waiting"], counts["waiting"])
    for due, part in reply_to(script, protocol, body):
        await asyncio.sleep(began + due - time.monotonic())
        writer.write(part)
    counts["waiting"] -= 1


async def converse(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
        while head := (await reader.readuntil(b"\r\n\r\n")).decode():
            length = head.lower().partition("content-length:")[2].split()
            body = await reader.readexactly(int(length[0]) if length else 0)
            await respond(head.split()[1], body, writer)


async def main():
    server = await asyncio.start_server(converse, "127.0.0.1", 0, backlog=4096, limit=2**24)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)  # It ends with its parent, however that ends.


if __name__ == "__main__":
    asyncio.run(main())
