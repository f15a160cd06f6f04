import asyncio
import gc
import os
import re
import select
import signal
import subprocess
import sys
import threading

import pytest

from treadle import Agent, OutcomeUnknown, ToolProgress
from treadle.secrets import MASK
from treadle.testing import ScriptedModel, call
from treadle.toolbox import processes, run_shell, tool_set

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


@pytest.mark.parametrize("ending", ["exit 0", "exit 1", "sleep 100"])
def test_of_long_output_the_model_sees_both_ends_and_can_page_through_the_rest(ending):
    whole = "".join(f"{number}\n" for number in range(1, 50_001))
    model = ScriptedModel(
        [
            call("run_shell", command=f"seq 50000; {ending}", timeout=2 if "sleep" in ending else 60),
            lambda request: call("read_result", call_id=chat.transcript[1].calls[0].id, offset=100_000),
            "Done.",
        ]
    )
    chat = Agent(model, tools=[run_shell], approve=True).chat()
    shown, page = (each.content for each in chat.run("Go.").calls)
    assert "1\n2\n3\n" in shown and "49999\n50000" in shown and "read_result" in shown
    assert len(shown) < 20_000
    assert page[:30_000] in whole[99_000:]


def test_past_the_limit_both_ends_are_kept_and_no_half_of_a_secret_is_shown(monkeypatch):
    monkeypatch.setattr(processes, "MOST_BYTES", 100_000)
    key = "sk-" + "Made1Up2" * 5
    first, lost, last = re.split(
        r"\n\[([\d,]+) bytes were not kept.\]\n", run(f"echo a; yes {key} | head -9999; echo z")
    )
    assert first.startswith("a\n") and last.endswith("\nz") and int(lost.replace(",", "")) > 340_000
    assert set((first[2:] + last[:-1]).replace(MASK, "")) == {"\n"}


def test_output_is_streamed_while_the_command_runs_and_never_with_half_a_secret(driver):
    os.mkfifo("go")
    command = "printf 'one\\nkey sk-Made1Up2'; read _ <go; echo Made1Up2Made1Up2; printf end"

    def let_go(event):
        if isinstance(event, ToolProgress) and event.text == "one\n":
            with open("go", "w") as pipe:
                pipe.write("\n")

    events = driver.stream(agent(command, approve=True), "Go.", let_go)
    pieces = [event for event in events if isinstance(event, ToolProgress)]
    assert "".join(piece.text for piece in pieces) == f"one\nkey {MASK}\nend"
    assert {piece.call_id for piece in pieces} == {events[-1].calls[0].id}


def test_a_failing_exit_is_a_failed_call_but_red_tests_are_not_being_stuck(tmp_path):
    replies = [call("run_shell", command=f"echo failure {number}; exit 1") for number in range(5)]
    worker = Agent(ScriptedModel([*replies, "Found it."]), tools=[run_shell], approve=True)
    assert worker.chat("c", store=tmp_path / "db").run("Go.").ok
    reopened = worker.chat("c", store=tmp_path / "db").last_result
    assert [(each.error, each.content) for each in reopened.calls] == [
        ("Exit code 1", f"failure {number}\n[Exit code 1]") for number in range(5)
    ]
    assert not any(getattr(message, "by", "") == "treadle" for message in reopened.chat.transcript)


def test_the_same_failure_over_and_over_is_being_stuck():
    model = ScriptedModel([call("run_shell", command="false") for _ in range(9)])
    assert Agent(model, tools=[run_shell], approve=True).run("Go.").stop_reason == "stuck"


@pytest.mark.parametrize(
    "command",
    [
        "git init -q; git -c user.name=A -c user.email=a@example.com commit --allow-empty",
        "printf 'protocol=https\\nhost=example.invalid\\n' | git -c credential.helper= credential fill",
        "$EDITOR notes",
        "seq 999 | $PAGER >/dev/null; read _ </dev/tty",
    ],
)
def test_nothing_waits_for_an_editor_a_pager_or_a_password(monkeypatch, command):
    for name in ["EDITOR", "VISUAL", "GIT_EDITOR", "PAGER", "GIT_ASKPASS", "SSH_ASKPASS"]:
        monkeypatch.setenv(name, os.path.abspath("hang"))
    with open("hang", "w", opener=lambda name, flags: os.open(name, flags, 0o700)) as file:
        file.write("#!/bin/sh\nsleep 100\n")
    assert run(command, timeout=20).error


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
    assert run(f"exec 3>alive; {STUBBORN} echo done") == f"done\n{processes.LEFT_RUNNING}"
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


def with_job(command, *steps, name=None):
    """A chat that starts a job, and then makes each call of (tool, arguments) on it."""

    def about_it(tool, arguments):
        def reply(request):
            number = re.search(r"Job (\d+)", "".join(str(message) for message in request.messages))[1]
            return call(tool, job=int(number), **arguments)

        return reply

    start = call("run_shell", command=command, background=True)
    replies = [start, *(step if isinstance(step, str) else about_it(*step) for step in steps), "Done."]
    return Agent(ScriptedModel(replies), tools=tool_set("shell"), approve=True).chat(name)


def test_a_job_outlives_its_turn_and_can_be_read_and_stopped(driver, pulse):
    chat = with_job(STUBBORN + "echo ready; wait", "Started.", ("read_job", {}), ("stop_job", {}))
    assert driver.run(chat, "Start it.").ok
    assert pulse.next() == b"up\n"
    read, stopped = driver.run(chat, "Stop it.").calls
    assert re.fullmatch(r"ready\n\[Job \d+ has been running .*offset=6\)\]", read.content)
    assert stopped.content.endswith("was stopped.")
    assert pulse.next() == b""


@pytest.mark.slow
def test_waiting_on_a_job_is_not_being_stuck():
    waits = [("read_job", {"wait": 1, "offset": 4})] * 4
    result = with_job(
        "echo old; sleep 7; echo new; exit 2", *waits, ("read_job", {"wait": 60, "offset": 4})
    ).run("Go")
    assert result.ok and not any(getattr(each, "by", "") == "treadle" for each in result.chat.transcript)
    assert (result.calls[-1].error, result.calls[-1].content) == ("Exit code 2", "new\n[Exit code 2]")


@pytest.mark.parametrize("name", [None, "saved"])
def test_jobs_end_with_their_chat_and_no_other_can_reach_them(pulse, name):
    chat = with_job(STUBBORN + "wait", name=name)
    number = int(re.search(r"Job (\d+)", chat.run("Go.").calls[0].content)[1])
    assert pulse.next() == b"up\n"
    other = Agent(ScriptedModel([call("stop_job", job=number), "No."]), tools=tool_set("shell"))
    assert "There is no job" in other.run("Stop it.").calls[0].error
    if name:
        other.chat(name).close()
    else:
        del chat
        gc.collect()
    assert pulse.next() == b""
