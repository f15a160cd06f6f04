import os
import select
import shutil

import pytest
from fakes.provider import use

from treadle.cli.allow_rules import Rule

needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")


def test_output_shows_as_it_comes_and_a_failing_exit_gets_a_cross(terminal, model, provider):
    os.mkfifo("go")
    provider.script(use("run_shell", command=r"printf 'a\033[2Jb\n'; read _ <go; expr 2 + 2; exit 1"), "Red.")
    screen = terminal(*model, "-t", "shell", "--yes", "Go")
    screen.wait_for(r"│ a\x1b[2Jb")
    with open("go", "w") as pipe:
        pipe.write("\n")
    assert screen.finish() == 0
    assert screen.lines[0].startswith("✗ run_shell") and "  └ Exit code 1: 4" in screen.lines


@pytest.mark.parametrize("leaving", ["/new", "/quit"])
def test_a_job_ends_with_the_chat(terminal, model, provider, leaving):
    os.mkfifo("alive")
    pipe = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    provider.script(use("run_shell", command="exec >alive; echo; sleep 100", background=True), "Started.")
    screen = terminal(*model, "-t", "shell", "--yes", "-i", "Go")
    screen.wait_for("Started.")
    assert select.select([pipe], [], [], 60)[0] and os.read(pipe, 9) == b"\n"
    with pytest.raises(BlockingIOError):
        os.read(pipe, 9)
    screen.say(leaving)
    assert select.select([pipe], [], [], 60)[0] and os.read(pipe, 9) == b""
    os.close(pipe)


@needs_bubblewrap
def test_the_sandbox_asks_only_to_leave_it_whatever_was_allowed_before(terminal, model, provider):
    Rule(os.getcwd(), ("touch",)).keep()
    inside, outside = (use("run_shell", command="touch x ../y", outside_sandbox=out) for out in (False, True))
    provider.script(inside, outside, "Done.")
    screen = terminal(*model, "--sandbox", "--yes", "Go")
    screen.wait_for("[y/n]")
    assert "  │ outside_sandbox: true" in screen.lines
    assert os.path.exists("x") and not os.path.exists("../y")
    screen.type("y\r")
    assert screen.finish() == 0 and os.path.exists("../y")


@needs_bubblewrap
def test_a_chat_stays_in_its_sandbox_and_its_file_of_tools_is_safe(treadle, model, provider, workspace):
    (workspace / "mine.py").write_text(source := "def hello(): ...\n")
    provider.script("Hi.", use("run_shell", command="echo >>mine.py; touch x ../y"), "Done.")
    assert treadle(*model, "--sandbox", "-t", "shell,mine.py", "Hi").code == 0
    assert treadle("-c", "Go").code == 0
    assert os.path.exists("x") and not os.path.exists("../y")
    assert (workspace / "mine.py").read_text() == source


@needs_bubblewrap
def test_a_scripts_commands_are_confined_too_and_a_failing_exit_raises(treadle, model, provider):
    pytest.importorskip("pydantic_monty")
    provider.script(use("run_code", code="run_shell('touch x ../y')\nrun_shell('touch after')"), "Done.")
    code, _, err = treadle(*model, "--sandbox", "--code", "Go")
    assert (code, os.listdir(), os.path.exists("../y")) == (0, ["x"], False)
    assert "Exit code 1" in err
