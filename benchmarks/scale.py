"""Times Treadle at a usual size and at ten times that, through each interface, and prints a table.

python benchmarks/scale.py [--work steps,tools] [--through "chat sync,command"] [--shrink 10]

Growth of about 10x means that the cost follows the work. Runs of many steps grow faster, as each request
holds the whole history: ten times the steps sends 100 times the bytes. The command's times include start-up.
"""

import argparse
import sys
from typing import NamedTuple

from harness import HERE, Failed, add_choices, figure, figures_from, print_header, print_row, scripted_server

PROTOCOLS = ("chat", "responses", "anthropic", "gemini", "ollama")
LIBRARY = tuple(f"{protocol} {driver}" for protocol in PROTOCOLS for driver in ("sync", "async"))
INTERFACES = (*LIBRARY, "command", "terminal")


class Case(NamedTuple):
    label: str
    large: int
    interfaces: tuple[str, ...]
    grows: bool = True


CASES = {
    "steps": Case("A run of {:,} steps", 2_000, (*LIBRARY, "command")),
    "tools": Case("{:,} tools, defined and used for 10 steps", 1_000, (*LIBRARY, "command")),
    "argument": Case(
        "An argument of {:,} bytes, 16 at a time (Gemini and Ollama send it whole)",
        1_000_000,
        (*LIBRARY, "command"),
    ),
    "answer": Case("A Markdown answer of {:,} tokens", 50_000, INTERFACES),
    **{
        f"answer-{shape}": Case(f"One block of {{:,}} tokens: {shape}", 50_000, ("terminal",))
        for shape in ("paragraph", "list", "code", "table")
    },
    "saving": Case("A saved run of {:,} steps", 2_000, ("chat sync", "chat async")),
    "reopening": Case("Reopening a chat of {:,} entries", 10_000, ("chat sync", "command")),
    "listing": Case("Listing {:,} chats", 10_000, ("chat sync", "command")),
    "searching": Case("Searching {:,} files of 4 KB", 20_000, ("chat sync",)),
    "crowd": Case("{:,} five-step runs at once", 2_000, ("chat async",)),
    "endurance": Case("{:,} two-step runs in one process", 10_000, ("chat sync", "chat async")),
    "usage": Case("`treadle --help` over a bare interpreter, median of {}", 15, ("command",), grows=False),
}


def measure(name, interface, size, server):
    """The cells of a row."""

    def at(size):
        return figures_from(sys.executable, HERE / "cases.py", name, size or 1, interface, server)

    full = at(size)
    cpu, wall = figure(full["cpu"] * 1000), figure(full["wall"] * 1000)
    if not CASES[name].grows:
        return "", cpu, "", wall, "", ""
    tenth = at(size // 10)
    growth, memory = f"{full['cpu'] / tenth['cpu']:.1f}x", f"{tenth['memory']:.0f}, {full['memory']:.0f}"
    return figure(tenth["cpu"] * 1000), cpu, growth, wall, memory, full.get("note", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_choices(parser, "--work", CASES)
    add_choices(parser, "--through", INTERFACES)
    parser.add_argument("--shrink", type=int, default=1, help="divide every size by this")
    options = parser.parse_args()
    columns = (
        "CPU at a tenth (ms)",
        "CPU (ms)",
        "Growth",
        "Wall (ms)",
        "Peak MB at a tenth, in full",
        "Left over",
    )
    print_header("Work", "Through", *columns, labels=2)
    failed = False
    with scripted_server() as server:
        for name in options.work:
            case = CASES[name]
            size = max(case.large // options.shrink, 1)
            for interface in (one for one in case.interfaces if one in options.through):
                try:
                    cells = measure(name, interface, size, server)
                except Failed as failure:
                    print(failure, file=sys.stderr)
                    failed, cells = True, ["failed"] * len(columns)
                print_row(case.label.format(size), interface, *cells)
    sys.exit(failed)


if __name__ == "__main__":
    main()
