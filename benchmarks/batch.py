"""Times `treadle batch` against a scripted server on loopback, from the command's start to its exit.

python benchmarks/batch.py [--rows 1000 10000] [--latency 0 1] [--concurrency 50] [--database URL]
"""

import argparse
import json
import os
import subprocess
import time
import urllib.request
from pathlib import Path

from harness import TREADLE, clean_home, megabytes, model_options, print_header, print_row, scripted_server
from workload import Script

PADDING = "Some words to give the row a likely size. " * 24


def measure(rows, latency, concurrency, database):
    with scripted_server() as server, clean_home() as home:
        prompts, results = Path(home["cwd"], "prompts.jsonl"), Path(home["cwd"], "results.jsonl")
        names = [f"row-{number}" for number in range(rows)]
        prompts.write_text("".join(json.dumps({"prompt": f"{name} {PADDING}"}) + "\n" for name in names))
        command = [*TREADLE, "batch", prompts, "-o", results, "-j", str(concurrency), "--tools", "none"]
        command += model_options(Script(shape="echo", piece=16, latency=latency), server)
        command += ["--database", database] if database else []
        began = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **home) as process:
            said = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        assert status == 0, said
        assert [json.loads(line)["text"] for line in results.read_text().splitlines()] == names
        without_proxies = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        counts = json.load(without_proxies.open(f"{server}/counts"))
    assert counts["requests"] == rows
    assert counts["most_waiting"] <= concurrency
    ideal = f"{rows * latency / concurrency / seconds:.1%}" if latency else "-"
    cpu = (usage.ru_utime + usage.ru_stime) / rows * 1000
    rate, memory = f"{rows / seconds:.1f}", f"{megabytes(usage):.0f}"
    print_row(f"{rows:,}", f"{latency:g}", f"{seconds:.1f}", rate, ideal, f"{cpu:.1f}", memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--latency", type=float, nargs="+", default=[0, 1], help="seconds")
    parser.add_argument("--concurrency", type=int, default=50)
    parser.add_argument("--database", help="a Postgres URL; by default, SQLite")
    options = parser.parse_args()
    columns = (
        "Rows",
        "Latency (s)",
        "Time (s)",
        "Rows a second",
        "Of the ideal",
        "CPU a row (ms)",
        "Peak (MB)",
    )
    print_header(*columns, labels=0)
    for latency in options.latency:
        for rows in options.rows:
            measure(rows, latency, options.concurrency, options.database)


if __name__ == "__main__":
    main()
