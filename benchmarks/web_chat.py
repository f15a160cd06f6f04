"""Many chats streaming at once through `treadle serve`, a slow store, and one very long answer.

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

from treadle.serve import safe_html

PROMPT = "How were repairs?"
SLOW_STORE = """
import time, treadle.store
def _append(store, name, *rest, append=treadle.store.Store.append):
    time.sleep(0.3 * ("/slow" in name))
    append(store, name, *rest)
treadle.store.Store.append = _append
"""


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

    async def request(self, line, body=None):
        """A bare socket leaves the cores to the server."""
        reader, writer = await asyncio.open_connection(self.address.hostname, self.address.port, limit=2**26)
        body = json.dumps(body) if body else ""
        writer.write(
            f"{line}&{self.address.query} HTTP/1.1\r\nHost: {self.address.netloc}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            f"{body}".encode()
        )
        return reader, writer

    async def as_client(self, expected, together):
        """The seconds to the first text and to the end."""
        message = {"id": "m", "role": "user", "content": PROMPT}
        await together.wait()
        began = time.monotonic()
        asked = {"threadId": str(next(self.threads)), "runId": "r", "messages": [message]}
        reader, writer = await self.request("POST /?", asked)
        start = await reader.readuntil(b"TEXT_MESSAGE_CONTENT")
        first = time.monotonic() - began
        events = parse(start + await reader.read())
        last = time.monotonic() - began
        writer.close()
        text = "".join(event["delta"] for event in events if event["type"] == "TEXT_MESSAGE_CONTENT")
        assert text == expected and events[-1]["outcome"] == {"type": "success"}, events[-1]
        return first, last

    async def as_page(self, expected, together, kind=""):
        """Likewise. A page is already following its chat when the message is sent."""
        thread = f"{kind}{next(self.threads)}"
        reader, writer = await self.request(f"GET /view?thread={thread}")
        await reader.readuntil(b'"items":[]}')
        await together.wait()
        began = time.monotonic()
        message = {"do": "send", "id": "m", "text": PROMPT, "first": True}
        _, sender = await self.request(f"POST /act?thread={thread}", message)
        stream = await reader.readuntil(b'"blocks"')
        first = time.monotonic() - began
        stream += await reader.readuntil(b'"running":false') + await reader.readuntil(b"\n\n")
        last = time.monotonic() - began
        writer.close()
        sender.close()
        updates = [update for update in parse(stream) if "view" in update]
        answers = [item["text"] for update in updates for item in update["items"] if item["kind"] == "answer"]
        assert answers[-1] == expected and not updates[-1]["view"]["notice"], updates[-1]["view"]
        return first, last


def parse(stream):
    return [json.loads(line) for line in re.findall(rb"(?m)^data: (.*)$", stream)]


@asynccontextmanager
async def serving(script, prelude=""):
    with scripted_server() as model, clean_home() as home:
        tools = tools_file(home["cwd"], 1, read_only=True)
        tools.write_text(prelude + tools.read_text())
        process = await asyncio.create_subprocess_exec(
            *(*TREADLE, "serve", "--port", "0", *model_options(script, model)),
            *("--tools", tools),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            **home,
        )
        try:
            server = Server(process, (await process.stdout.readline()).decode().strip())
            await server.as_page(script.answer, asyncio.Barrier(1))  # The first run loads modules.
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
    for client, chat in (("AG-UI client", Server.as_client), ("the page", Server.as_page)):
        async with serving(script) as server:
            before, together = server.cpu_seconds, asyncio.Barrier(chats)
            times = await asyncio.gather(*(chat(server, script.answer, together) for _ in range(chats)))
            first, last = zip(*times, strict=True)
            print(
                f"  {client:12}  first text {spread(first)}, whole answer {spread(last)}, "
                f"server CPU {server.cpu_seconds - before:.1f} s, peak memory {server.peak_megabytes:.0f} MB"
            )


async def slow_store(slowed=50):
    print(f"One short chat after another, beside {slowed} whose every write takes 0.3 s")
    script = Script(steps=2)
    async with serving(script, SLOW_STORE) as server:

        async def one(kind=""):
            return (await server.as_page(script.answer, asyncio.Barrier(1), kind))[1]

        alone, beside = [await one() for _ in range(20)], []
        slow = asyncio.gather(*(one("slow") for _ in range(slowed)))
        while not slow.done():
            beside.append(await one())
        print(
            f"  whole answer alone {spread(alone)}, beside them {spread(beside)}, theirs {spread(await slow)}"
        )


async def long_answers(longest):
    print("One long answer, rendered for the page: server CPU")
    for shape, tokens in itertools.product(("sections", "list"), (longest // 10, longest)):
        script = Script(steps=2, chunks=tokens, shape=shape, rate=5_000)
        async with serving(script) as server:
            before = server.cpu_seconds
            await server.as_page(script.answer, asyncio.Barrier(1))
            print(f"  {shape:8}  {tokens:6,} tokens  {server.cpu_seconds - before:.2f} s")


def brackets():
    began = time.process_time()
    safe_html.blocks("[" * 5000)
    print(f"Rendering 5,000 [ takes {(time.process_time() - began) * 1000:.1f} ms of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("--chats", 200), ("--tokens", 250), ("--rate", 50), ("--long", 50_000)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    asyncio.run(many_chats(options.chats, options.tokens, options.rate))
    asyncio.run(slow_store())
    asyncio.run(long_answers(options.long))
    brackets()
