"""Many chats streaming at once through `treadle serve`, and one very long answer.

    python benchmarks/web_chat.py [--chats 200] [--tokens 250] [--rate 50] [--long 50000]

Each chat makes one tool call and then gets a Markdown answer, which is checked. Chats are saved in SQLite.
Needs Linux.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import statistics
import time
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

from harness import TREADLE, clean_home, model_options, scripted_server, tools_file
from workload import Script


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
async def serving(script):
    with scripted_server() as model, clean_home() as home:
        process = await asyncio.create_subprocess_exec(
            *(*TREADLE, "serve", "--port", "0", *model_options(script, model)),
            *("--tools", tools_file(home["cwd"], 1, read_only=True)),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            **home,
        )
        try:
            server = Server(process, (await process.stdout.readline()).decode().strip())
            await server.chat(script.answer, html=True)  # The first run loads modules.
            yield server
        finally:
            process.terminate()
            await process.wait()


def spread(seconds):
    return f"{statistics.median(seconds):.2f} s (slowest {max(seconds):.2f})"


async def many_chats(chats, tokens, rate):
    print(
        f"{chats} chats at once: a tool call, then {tokens} tokens at {rate} a second ({tokens / rate:.1f} s)"
    )
    script = Script(steps=2, chunks=tokens, rate=rate)
    for client, html in (("AG-UI client", False), ("the page", True)):
        async with serving(script) as server:
            before = server.cpu_seconds
            times = await asyncio.gather(*(server.chat(script.answer, html) for _ in range(chats)))
            first, last = zip(*times, strict=True)
            print(
                f"  {client:12}  first text {spread(first)}, whole answer {spread(last)}, "
                f"server CPU {server.cpu_seconds - before:.1f} s, peak memory {server.peak_megabytes:.0f} MB"
            )


async def long_answers(longest):
    print("One long answer, rendered for the page: server CPU")
    for shape, tokens in itertools.product(("sections", "list"), (longest // 10, longest)):
        script = Script(steps=2, chunks=tokens, shape=shape, rate=5_000)
        async with serving(script) as server:
            before = server.cpu_seconds
            await server.chat(script.answer, html=True)
            print(f"  {shape:8}  {tokens:6,} tokens  {server.cpu_seconds - before:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--chats", 200), ("--tokens", 250), ("--rate", 50), ("--long", 50_000)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    asyncio.run(many_chats(options.chats, options.tokens, options.rate))
    asyncio.run(long_answers(options.long))
