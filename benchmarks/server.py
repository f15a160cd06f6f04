"""A scripted model on a loopback port. The address holds the script, so the server keeps no state.

It speaks five protocols through the renderers of the tests' fake provider, and unlike that provider it
does not parse requests, so that it is never what a client waits for.
"""

import asyncio
import contextlib
import functools
import json
import sys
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


def document(status, value):
    body = json.dumps(value).encode()
    head = f"HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    return head.encode() + body


def chunked(protocol, events):
    frames = (wire.frame(protocol, event) for event in events)
    return b"".join(b"%x\r\n%b\r\n" % (len(frame), frame) for frame in frames)


@functools.lru_cache(maxsize=256)
def reply(script, protocol, results, prompt_tokens, streamed, answers_by_tool):
    """The response after this many tool results, in parts that are `script.gap` apart."""
    say = Say(usage=(prompt_tokens, 20), piece=script.piece)
    if results < script.total_calls:
        numbers = range(results, results + script.calls)
        say.calls = [Use("look_up_0", script.arguments(number), f"call_{number}") for number in numbers]
    else:
        say.text = script.answer
        if answers_by_tool:
            say.calls = [Use("final_answer", {"answer": script.answer}, "call_final")]
    rendered = getattr(wire, protocol)(say, "signature")
    if not streamed:
        return [b""] * (len(say.calls) - 1) + [document("200 OK", rendered.plain)]
    groups = [[]]
    for event in rendered.content:
        if script.gap and groups[-1][1:] and '"id": "call_' in json.dumps(event):
            groups.append([])
        groups[-1].append(event)
    groups[-1] += rendered.ending
    parts = [chunked(protocol, group) for group in groups]
    parts[0] = STREAM_HEAD + parts[0]
    parts[-1] += b"0\r\n\r\n"
    return parts


async def respond(path, body, writer):
    protocol = next((name for ending, name in PROTOCOLS.items() if ending in path), None)
    if protocol is None:
        is_ollama = path.endswith("/api/show")
        writer.write(document("200 OK", OLLAMA_MODEL) if is_ollama else document("404 Not Found", {}))
        return
    script, results = Script.from_path(path), body.count(MARK)
    if results and b"%b%d " % (MARK, results - 1) not in body:
        writer.write(document("400 Bad Request", {"error": {"message": "Some results were left out."}}))
        return
    streamed = protocol != "chat" or b'"stream":true' in body or b'"stream": true' in body
    # Rounded, so that like requests share a rendering.
    prompt_tokens = len(body) // 400 * 100 + 100
    parts = reply(script, protocol, results, prompt_tokens, streamed, b'"final_answer"' in body)
    for index, part in enumerate(parts):
        await asyncio.sleep(script.gap if index else script.latency)
        writer.write(part)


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
