"""Time `treadle "What time is it?"` against the model card's prompt with the same tools and engine.

    python evals/first_answer.py --runs 3

Each run is a new process, after one that is not timed, which fetches the model and saves the tools' prompt.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

QUESTION = "What time is it?"
COMMANDS = {
    "model card": [sys.executable, os.path.abspath(__file__), "--card"],
    "treadle": [sys.executable, "-c", "from treadle.cli import main; main()", "-m", "local", QUESTION],
}


def with_card():
    from bfcl import card_prompt

    from treadle import Agent, toolbox

    tools = [
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in toolbox.DEFAULT
    ]
    chat = Agent(instructions=card_prompt(tools), settings={"temperature": 0}).chat()
    if "get_current_time" not in chat.step(QUESTION).text:
        sys.exit("The model card's prompt did not lead to the call.")
    print(chat.step(f"The tool returned: {toolbox.get_current_time()}").text)


def timed(command):
    with tempfile.TemporaryDirectory() as folder:
        apart = os.environ | {"XDG_DATA_HOME": folder, "XDG_CONFIG_HOME": folder}  # from the user's chats
        start = time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, env=apart, input="", capture_output=True, text=True, check=True
        )
        return time.perf_counter() - start, done.stdout.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--card", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.card:
        return with_card()
    timed(COMMANDS["treadle"])
    runs = [{name: timed(command) for name, command in COMMANDS.items()} for _ in range(options.runs)]
    for name in COMMANDS:
        print(f"{name}: {statistics.median(run[name][0] for run in runs):.1f} s, {runs[-1][name][1]!r}")
    return None


if __name__ == "__main__":
    main()
