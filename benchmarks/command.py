"""The command's start-up, and the time it takes to render a long answer: python benchmarks/command.py"""

import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

from treadle.cli.markdown import MarkdownStream

CHARACTERS_PER_TOKEN = 4
# name: (how the answer starts, what it then repeats)
ANSWERS = {
    "paragraphs": ("", "Some **bold** words and `code` in a line of text.\n\n"),
    "one paragraph": ("", "and yet **more** words "),
    "one code block": ("```python\n", "def f(x): return x + 1  # one more\n"),
    "one table": ("| a | b |\n|---|---|\n", "| some text | 1,234 |\n"),
}


def cpu_of(*command):
    def once():
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return statistics.median(once() for _ in range(15))


def rendering(start, unit, tokens):
    """CPU seconds for an answer that comes a token at a time, with the screen redrawn every 50."""
    size = tokens * CHARACTERS_PER_TOKEN
    text = (start + unit * (size // len(unit)))[:size]
    stream = MarkdownStream(width=100, colour=True)
    began = time.process_time()
    for token, at in enumerate(range(0, len(text), CHARACTERS_PER_TOKEN)):
        stream.feed(text[at : at + CHARACTERS_PER_TOKEN])
        if token % 50 == 0:
            stream.unsettled()
    stream.finish()
    return time.process_time() - began


if __name__ == "__main__":
    bare = cpu_of(sys.executable, "-c", "")
    with_help = cpu_of(Path(sys.executable).with_name("treadle"), "--help")
    print(f"treadle --help: {(with_help - bare) * 1000:.0f} ms of CPU over a bare interpreter")
    for name, (start, unit) in ANSWERS.items():
        rendering(start, unit, 100)  # Loads the lexer.
        small, large = (rendering(start, unit, tokens) for tokens in (5_000, 50_000))
        print(f"{name}: 5,000 tokens in {small:.2f} s, 50,000 in {large:.2f} s ({large / small:.1f}x)")
