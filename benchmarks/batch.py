"""Times `treadle batch` against a scripted server on loopback, from the command's start to its exit.

python benchmarks/batch.py [--rows 1000 10000] [--latency 0 1] [--concurrency 50] [--database URL]
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

PADDING = "Some words to give the row a likely size. " * 24


class Server:
    """Speaks Chat Completions, and answers with the prompt's first word after a delay."""

    def __init__(self, latency):
        self.latency = latency
        self.requests = self.waiting = self.most_waiting = 0
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def serve(self, reader, writer):
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                status, body = "404 Not Found", b""
                if head.startswith(b"post"):
                    request = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
                    status, body = "200 OK", await self.reply(json.loads(request))
                headers = f"content-type: text/event-stream\r\ncontent-length: {len(body)}"
                writer.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n".encode() + body)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    async def reply(self, request):
        self.requests += 1
        self.waiting += 1
        self.most_waiting = max(self.most_waiting, self.waiting)
        await asyncio.sleep(self.latency)
        self.waiting -= 1
        delta = {"role": "assistant", "content": request["messages"][-1]["content"].split()[0]}
        chunk = {
            "choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 250, "completion_tokens": 1},
        }
        return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()


def measure(rows, latency, concurrency, database):
    server = Server(latency)
    with tempfile.TemporaryDirectory() as folder:
        prompts, results = Path(folder, "prompts.jsonl"), Path(folder, "results.jsonl")
        with prompts.open("w") as file:
            file.writelines(json.dumps({"prompt": f"{number} {PADDING}"}) + "\n" for number in range(rows))
        command = [sys.executable, "-m", "treadle", "batch", prompts, "-o", results, "-j", str(concurrency)]
        command += ["-m", "chat:scripted", "--base-url", server.url, "--tools", "none"]
        command += ["--database", database] if database else []
        began = time.perf_counter()
        process = subprocess.Popen(command, env={"HOME": folder}, stderr=subprocess.PIPE, text=True)
        said = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0, said
        with results.open() as file:
            assert [json.loads(line)["text"] for line in file] == [str(number) for number in range(rows)]
    assert server.requests == rows
    assert server.most_waiting <= concurrency
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    ideal = f"{rows * latency / concurrency / seconds:.1%}" if latency else "-"
    cpu = (usage.ru_utime + usage.ru_stime) / rows * 1000
    print(
        f"| {rows:,} | {latency:g} | {seconds:.1f} | {rows / seconds:.1f} | {ideal} |",
        f"{cpu:.1f} | {megabytes:.0f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--latency", type=float, nargs="+", default=[0, 1], help="seconds")
    parser.add_argument("--concurrency", type=int, default=50)
    parser.add_argument("--database", help="a Postgres URL; by default, SQLite")
    options = parser.parse_args()
    print("| Rows | Latency (s) | Time (s) | Rows a second | Of the ideal | CPU a row (ms) | Peak (MB) |")
    print("|---:" * 7 + "|")
    for latency in options.latency:
        for rows in options.rows:
            measure(rows, latency, options.concurrency, options.database)


if __name__ == "__main__":
    main()
