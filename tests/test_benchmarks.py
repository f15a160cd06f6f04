"""The benchmarks still run, on tiny sizes. They check their own work; nothing here asserts a time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The benchmarks are written for Linux.")


def run(*arguments):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=BENCHMARKS, capture_output=True, text=True)


def output_of(*arguments):
    done = run(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def server():
    command = [sys.executable, BENCHMARKS / "server.py"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("contender", "work", "method"),
    [
        ("treadle", "start", "run"),
        ("bare", "start", "run"),
        slow("treadle", "short", "arun"),
        slow("treadle", "chunk", "stream"),
        slow("treadle", "crowd", "arun"),
        slow("treadle", "early", "run"),
    ],
)
def test_a_contender_does_the_work(server, contender, work, method):
    assert work in json.loads(output_of("contest.py", contender, work, method, server))


@pytest.mark.parametrize(
    ("answer", "complaint"), [("'Something else.'", "Wrong answer"), ("script.answer", "Wrong calls")]
)
def test_skipped_work_is_noticed(answer, complaint):
    done = run("-c", f"from workload import *; script = Script(steps=2); Tools().check(script, [{answer}])")
    assert complaint in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "rows"),
    [
        (["--work", "tools", "--through", "responses sync,anthropic async,gemini sync,ollama async"], 4),
        (
            [
                "--work",
                "steps,argument,saving,searching,crowd,endurance",
                "--through",
                "chat async,chat sync",
            ],
            10,
        ),
        (["--work", "tools,answer-table,reopening,listing,usage", "--through", "command,terminal"], 5),
    ],
)
def test_scale(options, rows):
    assert len(output_of("scale.py", "--shrink", "100", *options).splitlines()[2:]) == rows


@pytest.mark.slow
def test_batch():
    assert "\n| 20 | 0 |" in output_of("batch.py", "--rows", "20", "--latency", "0")


@pytest.mark.slow
def test_web_chat():
    assert "the page" in output_of("web_chat.py", "--chats", "3", "--tokens", "20", "--long", "100")
