"""Measures Treadle beside other agent libraries, against one scripted server, and prints a table.

python benchmarks/peers.py [--only treadle,agno,llm] [--work start,chunk] [--rounds 3]

Each contender has an environment of its own, which uv makes under .tools/. Every measurement is a fresh
process whose answers and tool calls are checked. The first round tries both the sync and the async API,
later rounds repeat the cheaper, and the median counts. Peers stream only where the work calls for it.
"""

import argparse
import statistics
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

from harness import HERE, Failed, add_choices, figure, figures_from, print_header, print_row, scripted_server

ENVIRONMENTS = HERE.parent / ".tools" / "benchmarks"
OUT_OF_THE_RACE = 2.5  # A peer that costs this many times the best is not measured again.
EVERY_METHOD = ("run", "arun", "stream", "astream")


class Contender(NamedTuple):
    requirements: list[str]
    methods: tuple[str, ...] = EVERY_METHOD


PEERS = {
    "pydantic-ai": Contender(["pydantic-ai-slim[openai]==2.85.0"], ("run", "arun", "astream")),
    "openai-agents": Contender(["openai-agents==0.30.0"], ("run", "arun", "astream")),
    "langchain": Contender(["langchain==1.7.1", "langchain-openai==1.8.11"]),
    "smolagents": Contender(["smolagents[openai]==1.26.0"], ("run", "arun", "stream")),
    "agno": Contender(["agno==3.1.10", "openai"]),
    "strands": Contender(["strands-agents[openai]==1.72.0"], ("arun", "astream")),
    "llm": Contender(["llm==0.36"]),
}
CONTENDERS = {
    "treadle": Contender([str(HERE.parent), "--reinstall-package", "treadle"]),
    **PEERS,
    "bare": Contender(["httpx2", "pydantic"], ("run", "arun", "stream")),
}


class Workload(NamedTuple):
    methods: tuple[str, ...]
    tries_each: bool = True  # or only the first that the contender has
    repeats: int = 1  # in each round


WORKLOADS = {
    "start": Workload(("run", "arun"), tries_each=False, repeats=2),
    "short": Workload(("run", "arun")),
    "long": Workload(("run", "arun")),
    "chunk": Workload(("stream", "astream")),
    "crowd": Workload(("arun",)),
    "early": Workload(("run", "arun"), tries_each=False),
}


class Row(NamedTuple):
    label: str
    times_better: float = 0
    at_most: float = 0


ROWS = {
    "start": Row("Process start to first answer, one tool call (ms CPU)", times_better=2.5),
    "short": Row("A step of a 10-step run; 10 tools, 2 KB results (ms CPU)", times_better=2),
    "long": Row("A step of a 200-step run (ms CPU)", times_better=5),
    "chunk": Row("A streamed chunk (µs CPU)", times_better=3),
    "crowd": Row("200 five-step runs at once (s CPU)", times_better=2),
    "memory": Row("Peak memory of those runs (MB)", at_most=60),
    "early": Row("Four calls streamed 300 ms apart, the first taking 1.2 s (s wall)", at_most=1.3),
    "packages": Row("Packages installed", at_most=25),
}


def python_of(name):
    return ENVIRONMENTS / name / "bin" / "python"


def install(name):
    """Returns the number of packages."""

    def uv(*arguments):
        return subprocess.check_output(["uv", "--quiet", *arguments], text=True)

    python = python_of(name)
    if not python.exists():
        uv("venv", "--python", sys.executable, ENVIRONMENTS / name)
    uv("pip", "install", "--python", python, "--compile-bytecode", *CONTENDERS[name].requirements)
    return len(uv("pip", "freeze", "--python", python).splitlines())


def measure(name, work, methods, server):
    """The cheapest of these methods, and its figures."""
    tried = {}
    for method in methods:
        tried[method] = figures_from(python_of(name), HERE / "contest.py", name, work, method, server)
        print(f"{work:6} {name:14} {method:8} {figure(tried[method][work])}", file=sys.stderr)
    return min(tried.items(), key=lambda item: item[1][work])


def compete(names, work, rounds, server, samples):
    workload = WORKLOADS[work]
    methods = {
        name: [method for method in workload.methods if method in CONTENDERS[name].methods] for name in names
    }
    for _ in range(rounds * workload.repeats):
        for name in list(methods):
            try:
                candidates = methods[name] if workload.tries_each else methods[name][:1]
                cheapest, figures = measure(name, work, candidates, server)
            except Failed as failure:
                print(f"{name} failed at {work}:\n{failure}", file=sys.stderr)
                samples[work][name] = []
                del methods[name]
                continue
            methods[name] = [cheapest]
            for row, value in figures.items():
                samples[row][name].append(value)
        peers = {name: min(samples[work][name]) for name in methods if name in PEERS}
        for name in [name for name, cost in peers.items() if cost > OUT_OF_THE_RACE * min(peers.values())]:
            del methods[name]


def comparison(row, medians):
    """The cells for the best peer, how many times better Treadle is, and the target."""
    ours = medians.get("treadle")
    best = min((name for name in medians if name in PEERS), key=medians.get, default=None)
    ratio = medians[best] / ours if best and ours else None
    target = f"{row.times_better}x" if row.times_better else f"at most {row.at_most}"
    if row.times_better and ratio:
        target += ": met" if ratio >= row.times_better else ": **missed**"
    elif row.at_most and ours:
        target += ": met" if ours <= row.at_most else ": **missed**"
    return best or "", f"{ratio:.2f}x" if ratio else "", target


def report(names, samples):
    print_header("Work", *names, "Best peer", "Ratio", "Target")
    for key, row in ROWS.items():
        if key in samples:
            medians = {name: statistics.median(values) for name, values in samples[key].items() if values}
            cells = [figure(medians[name]) if name in medians else "failed" for name in names]
            print_row(row.label, *cells, *comparison(row, medians))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_choices(parser, "--only", CONTENDERS)
    add_choices(parser, "--work", WORKLOADS)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    samples = defaultdict(lambda: defaultdict(list))
    for name in options.only:
        samples["packages"][name].append(install(name))
    with scripted_server() as server:
        for work in options.work:
            # Sleeping takes the same time in every round.
            compete(options.only, work, 1 if work == "early" else options.rounds, server, samples)
    report(options.only, samples)
    sys.exit(not all(values for row in samples.values() for values in row.values()))


if __name__ == "__main__":
    main()
