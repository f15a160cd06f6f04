"""Search over many files against grep, and `treadle chats` over many chats against few.

python benchmarks/many.py [search] [chats]

Each figure is a median, with the two sides taken in turn and the files in the system's cache.
"""

import contextlib
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import TREADLE, figure, print_header, print_row

from treadle import Agent, toolbox
from treadle.store import open_store
from treadle.testing import ScriptedModel

FILES, CHATS, ROUNDS = 50_000, 100_000, 5
TEXT = "def turn(wheel):\n    return wheel.angle + 1\n" * 100


def clocks():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return time.perf_counter(), sum(usage.ru_utime + usage.ru_stime for usage in usages)


def race(label, ours, theirs, expected):
    times = {ours: [], theirs: []}
    for side in [ours, theirs] * ROUNDS:
        before = clocks()
        assert expected in side()
        times[side].append([1000 * (end - start) for start, end in zip(before, clocks(), strict=True)])
    (wall, cpu), (other_wall, other_cpu) = (
        map(statistics.median, zip(*each, strict=True)) for each in times.values()
    )
    ratios = f"{wall / other_wall:.2f}", f"{cpu / other_cpu:.2f}"
    print_row(label, figure(wall), figure(other_wall), ratios[0], figure(cpu), figure(other_cpu), ratios[1])


def output(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def search():
    for number in range(FILES):
        file = Path(f"package_{number // 100:03}", f"module_{number}.py")
        file.parent.mkdir(exist_ok=True)
        file.write_text(TEXT + "# café\n" * (number % 10 == 0))
    file.write_text("needle = 1\n")
    search_files = next(tool for tool in toolbox.DEFAULT if tool.name == "search_files")
    for place in ("a folder", "a repository"):
        for pattern in ("needle", r"ne+dle = [0-9]"):
            grep = partial(output, "grep", "-rinIE", "--exclude-dir=.git", pattern)
            label = f"`{pattern}` in {place} of {FILES:,} files, against `grep -rinIE`"
            race(label, partial(search_files, pattern), grep, f"{file}:1:")
        output("git", "init")
        output("git", "add", ".")


def chats():
    entries = Agent(ScriptedModel(["Done."])).run("Plan a trip.").chat.log
    for count in (CHATS, 100):
        store = open_store(f"{count}.db")
        for number in range(count):
            store.describe(f"chat-{number}", directory=os.getcwd())
            for position, entry in enumerate(entries):
                store.append(f"chat-{number}", position, entry)
        store.close()
    for options in ([], ["--here"]):
        many, few = (partial(output, *TREADLE, "chats", *options, "--store", f"{n}.db") for n in (CHATS, 100))
        race(
            f"`treadle {' '.join(['chats', *options])}` with {CHATS:,} saved, against 100",
            many,
            few,
            "Plan a trip.",
        )


if __name__ == "__main__":
    print_header("Work", "Wall (ms)", "Against", "Ratio", "CPU (ms)", "Against", "Ratio")
    for work in (search, chats):
        if work.__name__ in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                work()
