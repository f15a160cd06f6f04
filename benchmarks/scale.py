"""Times Treadle at a usual size and at ten times that, through each interface, and prints a table.

python benchmarks/scale.py [--work steps,tools] [--through "chat sync,command"] [--shrink 10]

Growth of about 10x means that the cost follows the work. The command's times include its start-up.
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


CASES = {
    "steps": Case("A run of {:,} steps", 2_000, (*LIBRARY, "command")),
    "tools": Case("{:,} tools, defined and used for 10 steps", 1_000, (*LIBRARY, "command")),
    "argument": Case("An argument of {:,} bytes, 16 at a time", 1_000_000, (*LIBRARY, "command")),
    "answer": Case("A Markdown answer of {:,} tokens", 50_000, INTERFACES),
    "saving": Case("A saved run of {:,} steps", 2_000, ("chat sync", "chat async")),
    "reopening": Case("Reopening a chat of {:,} entries", 10_000, ("chat sync", "command")),
    "listing": Case("Listing {:,} chats", 10_000, ("chat sync", "command")),
    "searching": Case("Searching {:,} files of 4 KB", 20_000, ("chat sync",)),
    "crowd": Case("{:,} five-step runs at once", 2_000, ("chat async",)),
    "endurance": Case("{:,} two-step runs in one process", 10_000, ("chat sync", "chat async")),
}


def measure(name, interface, size, server):
    """The cells of a row."""
    usual, large = (
        figures_from(sys.executable, HERE / "cases.py", name, count, interface, server)
        for count in (max(size // 10, 1), size)
    )
    return (
        *(figure(seconds * 1000) for seconds in (usual["cpu"], large["cpu"])),
        f"{large['cpu'] / usual['cpu']:.1f}x",
        figure(large["wall"] * 1000),
        f"{usual['memory']:.0f}, {large['memory']:.0f}",
        large.get("note", ""),
    )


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
            size = case.large // options.shrink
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
