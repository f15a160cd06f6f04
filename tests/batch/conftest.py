import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("dbos")


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CLERK", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def results():
    """Reads the whole lines of the results, which may be in the middle of a write."""
    return lambda: [json.loads(line) for line in Path("out.jsonl").read_bytes().split(b"\n")[:-1]]


@pytest.fixture
def treadle():
    """Starts the command with the clerk as its agent."""
    started = []

    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "treadle",
            *arguments,
            "--agent",
            Path(__file__).with_name("clerk.py"),
        ]
        started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()
