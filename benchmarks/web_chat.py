"""Many chats streaming at once through `treadle serve`, and one very long answer.

    python benchmarks/web_chat.py [--chats 200] [--tokens 250] [--rate 50]

The model is a scripted loopback server in this process, as are the clients. Each chat makes one tool
call and then gets a Markdown answer, which is checked. Chats are saved in SQLite. Needs Linux.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

PROSE = (
    "## Findings\n\nRepairs rose through the spring, and **May** was the busiest month by a wide margin. "
    "Most of the growth came from tune-ups, which take little time and need few parts.\n\n"
    "- Order chains and brake pads before the end of March\n- Hire one more mechanic for `April`\n\n"
)
SHAPES = {"prose": PROSE, "one list": "- Order **chains** and brake pads before the end of March\n"}
CALL = {"index": 0, "id": "c", "function": {"name": "calculate", "arguments": '{"expression": "6 * 7"}'}}


def tokens_of(text, count):
    return list(itertools.islice(itertools.cycle(re.findall(r".{1,4}", text, re.DOTALL)), count))


def chunk(delta, finish=None):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n".encode()


class Model:
    def __init__(self):
        self.tokens = ["Ready."]
        self.rate = None  # tokens a second; None is as fast as they are taken

    async def answer(self, reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"GET"):
            writer.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n")
            return writer.close()
        body = json.loads(await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1])))
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        if body["messages"][-1]["role"] == "user":
            writer.write(chunk({"tool_calls": [CALL]}, "tool_calls"))
        else:
            began = time.monotonic()
            for index, token in enumerate(self.tokens):
                writer.write(chunk({"content": token}))
                await asyncio.sleep(began + (index + 1) / self.rate - time.monotonic() if self.rate else 0)
            writer.write(chunk({}, "stop"))
        writer.write(b"data: [DONE]\n\n")
        return writer.close()


class Server:
    def __init__(self, process, address):
        self.process = process
        self.address = urlsplit(address)
        self.threads = itertools.count()

    @property
    def cpu_seconds(self):
        user, system = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    @property
    def peak_megabytes(self):
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) / 1024
        )

    async def chat(self, expected, html):
        """The seconds to the first text and to the end. A bare socket leaves the cores to the server."""
        message = {"id": "m", "role": "user", "content": "How were repairs?"}
        body = json.dumps({"threadId": str(next(self.threads)), "runId": "r", "messages": [message]})
        began = time.monotonic()
        reader, writer = await asyncio.open_connection(self.address.hostname, self.address.port, limit=2**26)
        writer.write(
            f"POST /?{self.address.query}{'&html=1' * html} HTTP/1.1\r\nHost: {self.address.netloc}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            f"{body}".encode()
        )
        start = await reader.readuntil(b"TEXT_MESSAGE_CONTENT")
        first = time.monotonic() - began
        stream = start + await reader.read()
        last = time.monotonic() - began
        writer.close()
        events = [json.loads(line) for line in re.findall(rb"(?m)^data: (.*)$", stream)]
        text = "".join(event["delta"] for event in events if event["type"] == "TEXT_MESSAGE_CONTENT")
        assert text == expected and events[-1]["outcome"] == {"type": "success"}, events[-1]
        return first, last


@asynccontextmanager
async def serving(model):
    listener = await asyncio.start_server(model.answer, "127.0.0.1", 0, backlog=4096)
    base_url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
    with tempfile.TemporaryDirectory() as home:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "treadle", "serve", "--port", "0"),
            *("-m", "chat:scripted", "--base-url", base_url, "--tools", "math"),
            env={"HOME": home},  # so it has no key, no settings, and a store of its own
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
        )
        try:
            server = Server(process, (await process.stdout.readline()).decode().strip())
            await server.chat("".join(model.tokens), html=True)  # The first run loads modules.
            yield server
        finally:
            process.terminate()
            await process.wait()
            listener.close()


def spread(seconds):
    return f"{statistics.median(seconds):.2f} s (slowest {max(seconds):.2f})"


async def many_chats(chats, tokens, rate):
    print(
        f"{chats} chats at once: a tool call, then {tokens} tokens at {rate} a second ({tokens / rate:.1f} s)"
    )
    for client, html in (("AG-UI client", False), ("the page", True)):
        model = Model()
        async with serving(model) as server:
            model.tokens, model.rate, before = tokens_of(PROSE, tokens), rate, server.cpu_seconds
            times = await asyncio.gather(*(server.chat("".join(model.tokens), html) for _ in range(chats)))
            first, last = zip(*times, strict=True)
            print(
                f"  {client:12}  first text {spread(first)}, whole answer {spread(last)}, "
                f"server CPU {server.cpu_seconds - before:.1f} s, peak memory {server.peak_megabytes:.0f} MB"
            )


async def long_answers():
    print("One long answer, rendered for the page: server CPU")
    model = Model()
    async with serving(model) as server:
        for (shape, text), tokens in itertools.product(SHAPES.items(), (5_000, 50_000)):
            model.tokens, model.rate, before = tokens_of(text, tokens), 5_000, server.cpu_seconds
            await server.chat("".join(model.tokens), html=True)
            print(f"  {shape:8}  {tokens:6,} tokens  {server.cpu_seconds - before:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--chats", 200), ("--tokens", 250), ("--rate", 50)):
        parser.add_argument(name, type=int, default=default)
    asyncio.run(many_chats(**vars(parser.parse_args())))
    asyncio.run(long_answers())
