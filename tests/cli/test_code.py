"""--code: a script's calls at the terminal."""

import re
from pathlib import Path

import pytest
from fakes.provider import use

from treadle.cli.allow_rules import Rule

TOOLS = """
from treadle import tool

@tool(approval=True)
def pay(id: int) -> None:
    with open("ledger", "a") as file:
        print(id, file=file)
"""
SCRIPT = use("run_code", code="for n in range(20):\n    pay(int(calculate(f'{n}+1')))")


@pytest.fixture
def options(model, workspace):
    (workspace / "bank.py").write_text(TOOLS)
    return [*model, "--code", "-t", "math,bank.py"]


def paid():
    return [int(line) for line in Path("ledger").read_text().split()]


def test_a_pause_is_approved_from_another_command_and_many_calls_fold(treadle, options, provider):
    provider.script(SCRIPT, "Paid.")
    paused = treadle(*options, "Pay.")
    assert paused.code == 3 and "pay needs approval" in paused.err and "--rest" in paused.err
    done = treadle("-c", "--approve", re.search(r"id: (\S+)\n(?=Paused)", paused.err)[1], "--rest")
    assert (done.code, done.out) == (0, "Paid.\n") and paid() == list(range(1, 21))
    assert done.err.count("● pay(") == 5
    assert "  … 15 more calls to pay\n  … 14 more calls to calculate\n● run_code(" in done.err
    shown = treadle("chats", "show").out
    assert shown.count("● pay(") == 5 and "15 more calls to pay" in shown
    assert treadle("chats", "show", "--full").out.count("● pay(") == 20
    assert "pay(id=20)" in treadle("chats", "export", "--format", "markdown").out


def test_one_key_approves_the_rest_of_a_script_and_no_other(terminal, options, provider):
    provider.script(SCRIPT, use("run_code", code="pay(99)"), "Paid.")
    screen = terminal(*options, "Pay.")
    screen.wait_for("Allow pay?")
    screen.type("r\r")
    screen.wait_for("Allow pay?", 2)
    screen.type("n\r")
    assert screen.finish() == 0 and paid() == list(range(1, 21))
    assert "15 more calls to pay" in screen.text


def test_ctrl_c_stops_a_busy_script_and_leaves_it_open(terminal, treadle, options, provider):
    provider.script(use("run_code", code="pay(1)\nwhile True:\n    pass"), "Stopped it.")
    screen = terminal(*options, "--yes", "Pay.")
    screen.wait_for("● pay(id=1)")
    screen.type("\x03")
    assert screen.finish() == 130
    assert treadle("-c", "Never mind.").code == 0 and paid() == [1]
    assert provider.requests[-1].results[0].endswith("- pay(id=1)")


def test_a_scripts_changes_to_files_show_a_diff_and_can_be_undone(treadle, model, provider):
    Path("a.txt").write_text("old\n")
    provider.script(use("run_code", code="write_file('a.txt', 'new\\n')"), "Written.")
    paused = treadle(*model, "--code", "-t", "files", "Write.")
    assert "-old" in paused.err and "+new" in paused.err
    treadle("-c", "--approve", re.search(r"  id: (\S+)", paused.err)[1])
    assert Path("a.txt").read_text() == "new\n"
    assert treadle("undo").code == 0 and Path("a.txt").read_text() == "old\n"


def test_a_kept_rule_covers_a_scripts_command_with_no_terminal(treadle, model, provider):
    Rule(str(Path.cwd()), ("touch",)).keep()
    provider.script(use("run_code", code="run_shell('touch a')\nrun_shell('mkdir b')"))
    assert treadle(*model, "--code", "-t", "shell", "Go.").code == 3
    assert Path("a").exists() and not Path("b").exists()
