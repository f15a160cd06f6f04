import io
import os
import subprocess
import sys
import warnings
from typing import NamedTuple

import pytest
from cli.terminal import Terminal

from treadle.cli import main


class Outcome(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def model(provider):
    return ["-m", "chat:fake", "--base-url", provider.base_url]


@pytest.fixture
def treadle(capfd, monkeypatch, tmp_path):
    """Runs the command in this process, with no terminal."""

    def run(*args, stdin=b""):
        (tmp_path / "stdin").write_bytes(stdin)
        with io.TextIOWrapper(open(tmp_path / "stdin", "rb")) as piped, warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            monkeypatch.setattr(sys, "stdin", piped)
            with pytest.raises(SystemExit) as stop:
                main(args)
        return Outcome(stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture
def spawn():
    """Starts the command as a process, with pipes for all three streams unless told otherwise."""
    started = []

    def start(*args, python=(), **streams):
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        started.append(
            subprocess.Popen([sys.executable, *python, "-m", "treadle", *args], text=True, **streams)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def terminal():
    if os.name != "posix":
        pytest.skip("needs a pseudo-terminal")
    opened = []

    def start(*args, **options):
        opened.append(Terminal(args, **options))
        return opened[-1]

    yield start
    for each in opened:
        each.close()
