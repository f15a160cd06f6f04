import asyncio
import os
import select
import signal
import subprocess
import sys
import threading

import pytest

from treadle import Agent, OutcomeUnknown
from treadle.testing import ScriptedModel, call
from treadle.toolbox import run_shell

# A grandchild that shrugs off polite signals, and holds a pipe open for as long as it lives.
STUBBORN = "(trap '' TERM INT HUP; exec >alive; echo up; sleep 100) & "


class Pulse:
    def __init__(self):
        os.mkfifo("alive")
        self.pipe = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)

    def next(self):
        """b"up\\n" once the grandchild runs, then b"" once it is dead."""
        assert select.select([self.pipe], [], [], 60)[0], "nothing happened"
        return os.read(self.pipe, 10)


@pytest.fixture
def pulse(folder):
    pulse = Pulse()
    yield pulse
    os.close(pulse.pipe)


def run(command, **options):
    return asyncio.run(run_shell(command, **options))


def agent(command, **options):
    return Agent(ScriptedModel([call("run_shell", command=command), "Done."]), tools=[run_shell], **options)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("echo out; echo err >&2; echo é", "out\nerr\né"),
        ("echo no; exit 3", "no\n[Exit code 3]"),
        ("cat", "[No output]"),
        ("basename $PWD", "project"),
        (
            r"printf 'a\377'",
            "a\ufffd\n[Read as UTF-8, with \ufffd for what is not valid in it. "
            "For another encoding, use iconv.]",
        ),
    ],
)
def test_output(command, expected):
    assert run(command) == expected


def test_long_output_keeps_both_ends():
    whole = "".join(f"{number}\n" for number in range(1, 200_001))
    assert run("seq 200000") == f"{whole[:8000]}\n[{len(whole) - 16000} bytes left out]\n{whole[-8000:-1]}"


def test_a_key_is_passed_on_if_the_user_lists_it_and_is_still_masked(monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "made-up-for-gh")
    monkeypatch.setenv("TREADLE_SHELL_ENV", "NPM_TOKEN,GH_TOKEN")
    assert run("echo ${#GH_TOKEN} $GH_TOKEN") == "14 [secret withheld]"


def test_keys_are_not_inherited(monkeypatch):
    for name in ["OPENAI_API_KEY", "HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "PUSHOVER_USER"]:
        monkeypatch.setenv(name, "hunter2")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "kept")
    assert run("env | grep -e =hunter2 -e =kept") == "TOKENIZERS_PARALLELISM=kept"


def test_nothing_runs_without_approval(driver):
    assert driver.run(agent("touch ran"), "Go.").stop_reason == "approval"
    assert not os.path.exists("ran")
    assert driver.run(agent("touch ran", approve=lambda call: True), "Go.").ok
    assert os.path.exists("ran")


def test_a_timeout_ends_the_whole_group(pulse):
    with pytest.raises(OutcomeUnknown, match=r"stopped after 1 s.*\nso far"):
        run(f"echo so far; exec 3>alive; {STUBBORN} wait", timeout=1)
    while pulse.next():
        pass


def test_what_is_left_in_the_background_is_ended(pulse):
    assert run(f"exec 3>alive; {STUBBORN} echo done") == "done"
    while pulse.next():
        pass


def test_a_cancel_ends_the_whole_group(driver, pulse):
    chat = agent(STUBBORN + "wait", approve=lambda call: True).chat()
    canceller = threading.Thread(target=lambda: pulse.next() and chat.cancel())
    canceller.start()
    assert driver.run(chat, "Go.").stop_reason == "cancelled"
    canceller.join()
    assert pulse.next() == b""


PROGRAM = f"""
import signal, sys
from treadle import Agent, toolbox
from treadle.testing import ScriptedModel, call

signal.signal(signal.SIGINT, signal.default_int_handler)
model = ScriptedModel([call("run_shell", command={STUBBORN + "wait"!r})])
try:
    Agent(model, tools=[toolbox.run_shell], approve=lambda call: True).run("Go.")
except KeyboardInterrupt:
    sys.stdin.read()
"""


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_ctrl_c_or_our_death_ends_the_whole_group(pulse, how):
    with subprocess.Popen([sys.executable, "-c", PROGRAM], stdin=subprocess.PIPE) as program:
        assert pulse.next() == b"up\n"
        program.send_signal(how)
        assert pulse.next() == b""


def test_an_approval_holds_only_in_the_folder_where_it_was_asked(monkeypatch):
    chat = Agent(ScriptedModel([call("run_shell", command="touch ran"), "Done."]), tools=[run_shell]).chat()
    chat.run("Go.")
    os.mkdir("other")
    monkeypatch.chdir("other")
    chat.approve(chat.pending[0])
    assert chat.resume().pending[0].outdated
    assert os.listdir() == []
