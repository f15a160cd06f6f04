"""Measures Treadle beside other agent libraries, against one scripted server, and prints a table.

python benchmarks/peers.py [--closest] [--only treadle,agno,llm] [--work start,chunk] [--rounds 3]

Each contender has an environment of its own, which uv makes once under .tools/. Each measurement is a fresh
process whose answers and tool calls are checked. The first round tries both the sync and the async API.
Later rounds repeat those that could still be the best, and each contender's lowest median counts. Peers
stream only where the work calls for it, since it costs them more.
"""

import argparse
import math
import statistics
import subprocess
import sys
from collections import defaultdict
from typing import NamedTuple

from harness import HERE, Failed, add_choices, figure, figures_from, print_header, print_row, scripted_server

ENVIRONMENTS = HERE.parent / ".tools" / "benchmarks"
CLOSE_METHOD = 1.2  # times the cost of the contender's cheapest method
CLOSE_PEER = 2  # times the cost of the best peer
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
    closest: str  # the peer that does best when all are measured
    tries_each: bool = True  # or only the first that the contender has
    share_of_rounds: float = 1


WORKLOADS = {
    "start": Workload(("run", "arun"), "llm", tries_each=False, share_of_rounds=2),
    "short": Workload(("run", "arun"), "agno"),
    "long": Workload(("run", "arun"), "agno"),
    "chunk": Workload(("stream", "astream"), "llm"),
    "paced": Workload(("stream", "astream"), "llm"),
    "crowd": Workload(("arun",), "agno"),
    "early": Workload(("run", "arun"), "agno", tries_each=False, share_of_rounds=0.2),
}
ROWS = {
    "start": "Process start to first answer, one tool call (ms CPU)",
    "short": "A step of a 10-step run; 10 tools, 2 KB results (ms CPU)",
    "long": "A step of a 200-step run (ms CPU)",
    "chunk": "A streamed chunk (µs CPU)",
    "paced": "A streamed chunk that comes alone, at 500 a second (µs CPU)",
    "crowd": "200 five-step runs at once (s CPU)",
    "memory": "Peak memory of those runs (MB)",
    "early": "Four calls streamed 300 ms apart, the first taking 1.2 s (s wall)",
    "packages": "Packages installed",
}


def python_of(name):
    return ENVIRONMENTS / name / "bin" / "python"


def install(name):
    """Returns the number of packages."""

    def uv(*arguments):
        return subprocess.check_output(["uv", "--quiet", *arguments], text=True)

    python, requirements = python_of(name), CONTENDERS[name].requirements
    receipt = ENVIRONMENTS / name / "installed.txt"
    if name == "treadle" or not receipt.exists() or receipt.read_text().splitlines() != requirements:
        uv("venv", "--clear", "--python", sys.executable, ENVIRONMENTS / name)
        uv("pip", "install", "--python", python, "--compile-bytecode", *requirements)
        receipt.write_text("\n".join(requirements))
    return len(uv("pip", "freeze", "--python", python).splitlines())


def ways_of(name, workload):
    methods = [method for method in workload.methods if method in CONTENDERS[name].methods]
    return [(name, method) for method in (methods if workload.tries_each else methods[:1])]


def is_close(way, costs):
    """Whether more rounds could make this way its contender's best and, for a peer, the best peer's."""
    own = min(cost for (name, _), cost in costs.items() if name == way[0])
    rivals = [cost for (name, _), cost in costs.items() if name in PEERS and way[0] in PEERS]
    return costs[way] <= CLOSE_METHOD * own and costs[way] <= CLOSE_PEER * min(rivals, default=own)


def compete(names, work, rounds, server):
    """Each contender's median figures, by its cheapest method. One that fails has none."""
    ways = [way for name in names for way in ways_of(name, WORKLOADS[work])]
    samples, failed = defaultdict(list), set()
    for _ in range(rounds):
        for name, method in ways:
            try:
                figures = figures_from(python_of(name), HERE / "contest.py", name, work, method, server)
            except Failed as failure:
                print(f"{name} failed at {work}:\n{failure}", file=sys.stderr)
                failed.add(name)
            else:
                print(f"{work:6} {name:14} {method:8} {figure(figures[work])}", file=sys.stderr)
                samples[name, method].append(figures)
        medians = {
            way: {row: statistics.median(figures[row] for figures in taken) for row in taken[0]}
            for way, taken in samples.items()
            if way[0] not in failed
        }
        costs = {way: figures[work] for way, figures in medians.items()}
        ways = [way for way in costs if is_close(way, costs)]
    return {name: medians[name, method] for name, method in sorted(costs, key=costs.get, reverse=True)}


def comparison(medians):
    """The cells for the best peer, and how many times better Treadle is."""
    ours = medians.get("treadle")
    best = min((name for name in medians if name in PEERS and medians[name]), key=medians.get, default=None)
    return best or "", f"{medians[best] / ours:.2f}x" if best and ours else ""


def report(names, table):
    """A figure is None where the contender failed, and absent where it was not entered."""
    print_header("Work", *names, "Best peer", "Ratio")
    for key, label in ROWS.items():
        if key in table:
            cells = {name: "failed" if value is None else figure(value) for name, value in table[key].items()}
            print_row(label, *(cells.get(name, "") for name in names), *comparison(table[key]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_choices(parser, "--only", CONTENDERS)
    add_choices(parser, "--work", WORKLOADS)
    parser.add_argument("--closest", action="store_true", help="only Treadle and each row's closest peer")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    entered = {
        work: ["treadle", WORKLOADS[work].closest] if options.closest else options.only
        for work in options.work
    }
    names = list(dict.fromkeys(name for each in entered.values() for name in each))
    table = {"packages": {name: install(name) for name in names}}
    with scripted_server() as server:
        for work in options.work:
            table[work] = dict.fromkeys(entered[work])
            rounds = math.ceil(options.rounds * WORKLOADS[work].share_of_rounds)
            for name, figures in compete(entered[work], work, rounds, server).items():
                for row, value in figures.items():
                    table.setdefault(row, {})[name] = value
    report(names, table)
    sys.exit(any(None in row.values() for row in table.values()))


if __name__ == "__main__":
    main()
