"""What undo adds to a turn, in a tree of 20,000 files: `python benchmarks/undo.py`."""

import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

from treadle import Agent, Call, toolbox
from treadle.testing import ScriptedModel, call
from treadle.undo import Undo

FILES = 20_000
REPEATS = 7
TURNS = {
    "reads a file": [call("read_file", path="0/0/0.py")],
    "writes a file": [call("write_file", path="0/0/0.py", content="RANDOM")],
    "runs a command": [call("run_shell", command="echo RANDOM >>0/0/1.py")],
    "runs five commands": [call("run_shell", command=f"echo RANDOM >>0/0/{n}.py") for n in range(5)],
}


def clock() -> float:
    """With --cpu, the processor time of this process and its children, for a busy machine."""
    return sum(os.times()[:4]) if "--cpu" in sys.argv else time.perf_counter()


def seconds(calls: list[Call], undoable: bool) -> float:
    """Each turn is a new chat, so nothing is remembered but what is on disk."""
    fresh = [
        call(each.name, **{k: v.replace("RANDOM", os.urandom(4).hex()) for k, v in each.arguments.items()})
        for each in calls
    ]
    agent = Agent(ScriptedModel([*fresh, "Done."]), tools=toolbox.tool_set("files", "shell"), approve=True)
    chat = agent.chat(os.urandom(4).hex())
    began = clock()
    undo = Undo(chat) if undoable else None
    chat.run("Go")
    took = clock() - began
    if undo and calls[0].name != "read_file":
        assert undo.last
        assert len(undo.last.paths) == len(calls)
    return took


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        os.environ["XDG_DATA_HOME"] = f"{top}/data"
        for number in range(FILES):
            file = Path(top, "work", str(number // 1000), str(number // 20 % 50), f"{number % 20}.py")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(os.urandom(1000).hex())
        os.chdir(f"{top}/work")
        print(f"The first command in the directory: {seconds(TURNS['runs a command'], True):.1f} s")
        for name, calls in TURNS.items():
            extra = [seconds(calls, True) - seconds(calls, False) for _ in range(REPEATS)]
            print(f"A later turn that {name}: {statistics.median(extra) * 1000:+.0f} ms")


if __name__ == "__main__":
    main()
