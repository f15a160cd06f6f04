import os
import random
import subprocess

import pytest
from fakes.provider import use

from treadle.cli.allow_rules import Rule, covers, kept, suggested, words_of

QUESTION = "[y/n/a]"


@pytest.mark.parametrize(
    ("command", "prefix"),
    [
        ("pytest -x tests/a.py -k 'a or b'", "pytest"),
        ("git status --short", "git status"),
        ("npm run test -- -u", "npm run test"),
        ("python3 -m pytest tests/a.py", "python3 -m pytest"),
        ("python script.py 3.5", "python script.py"),
        ("bash -c 'ls'", "bash -c ls"),
        ("CI=1 make -j2", "CI=1 make"),
    ],
)
def test_the_prefix_that_is_offered(command, prefix):
    assert " ".join(suggested(words_of(command))) == prefix


@pytest.mark.parametrize(
    "rest",
    [
        "; x",
        " && x",
        " | x",
        " & x",
        " >x",
        " <x",
        " 2>&1",
        " $(x)",
        " `x`",
        ' "$(x)"',
        " <(x)",
        "\nx",
        "\rx",
        "x",
        "/../x",
    ],
)
def test_a_prefix_covers_one_plain_command_and_no_more(rest):
    assert covers([("pytest",)], words_of("pytest -q 'a b' tests/*.py"))
    assert not covers([("pytest",)], words_of(f"pytest{rest}"))


def test_whatever_is_covered_is_to_bash_that_one_command_with_those_words():
    rng = random.Random(1)
    pieces = [*"ab  ''\"\"\\;&|<>`$(){}#!=\n\t-é", "show "]
    commands = ["show " + "".join(rng.choices(pieces, k=rng.randint(1, 7))) for _ in range(3000)]
    covered = [command for command in commands if covers([("show",)], words_of(command))]
    assert len(covered) > 100
    script = "\n".join(["show() { printf '<%s>' show \"$@\"; echo; }", *covered])
    seen = subprocess.run(["bash", "-c", script], capture_output=True, text=True).stdout.splitlines()
    assert seen == ["".join(f"<{word}>" for word in words_of(command)) for command in covered]


def test_a_prefix_for_the_chat_and_one_for_the_directory(terminal, model, provider):
    commands = ["echo -n 1", "echo -n 2", "echo 3 >x", "touch -c a", "touch b"]
    provider.script(*(use("run_shell", command=command) for command in commands), "Done.")
    screen = terminal(*model, "-t", "shell", "-i", "Go", rows=90)
    screen.wait_for("p allow `echo …` in this chat")
    for times, answer in enumerate(["p", "n", "d rm", "d touch"], 1):
        screen.wait_for(QUESTION, times)
        screen.type(answer + "\r")
    screen.wait_for("Done.")
    assert (screen.text.count("needs approval"), os.listdir()) == (3, ["b"])
    screen.say("/rules")
    screen.wait_for("2. echo … (in this chat)")
    assert kept() == [Rule(os.getcwd(), ("touch",))]
    screen.say("/rules remove 1")
    screen.wait_for("Removed")
    assert kept() == []


def test_kept_rules_hold_with_no_terminal_only_in_their_directory_and_until_removed(treadle, model, provider):
    Rule(os.getcwd(), ("touch",)).keep()
    Rule(os.path.dirname(os.getcwd()), ("mkdir",)).keep()
    provider.script(use("run_shell", command="touch a"), use("run_shell", command="mkdir b"))
    assert treadle(*model, "-t", "shell", "Go").code == 3
    assert (treadle("rules").out, treadle("rules", "--all").out.count("\n")) == ("touch\n", 2)
    assert treadle("rules", "--remove", "mkdir").code == 2
    assert treadle("rules", "--remove", "touch").out == "Removed: touch\n"
    provider.script(use("run_shell", command="touch c"))
    assert (treadle(*model, "-t", "shell", "Go").code, os.listdir()) == (3, ["a"])
