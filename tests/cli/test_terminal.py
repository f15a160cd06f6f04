import os
import re
import select
import signal
import threading

import pytest
from fakes.provider import Say, Status, use
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from treadle import Agent
from treadle.cli import editor
from treadle.store import open_store
from treadle.testing import ScriptedModel

CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
QUESTION = "[y/n/a]"


def said(provider):
    return [turn.text for turn in provider.requests[-1].turns if turn.role == "user"]


def test_the_answer_streams_and_leaves_no_spinner_behind(terminal, model, provider):
    gate = threading.Event()
    answer = "# Sum\n\nIt is **5**.\x1b]0;title\x07"
    provider.script(use("calculate", expression="3+2"), Say(answer, piece=1, gate=gate))
    screen = terminal(*model, "Sum?")
    screen.wait_for("It is 5.")
    screen.wait_for("Writing")
    gate.set()
    assert screen.finish() == 0
    assert screen.lines == ['● calculate(expression="3+2")', "  └ 5", "Sum", r"It is 5.\x1b]0;title\x07"]
    assert screen.echoes


def test_a_chat_remembers_and_outlives_ctrl_c_and_errors(terminal, model, provider, workspace):
    (workspace / "notes.txt").write_text("milk")
    provider.script("Hello.", Say("Never end", fault="stall"), Status(400, "Broken."), "Mended.", "Seen.")
    screen = terminal(*model)
    screen.say("")
    screen.say("Hi")
    screen.wait_for("15 tokens")
    screen.say("Go on")
    screen.wait_for("Never end")
    screen.type(CTRL_C)
    screen.wait_for("Stopped.")
    screen.wait_for_prompt()
    screen.type("\x1b[200~two\rlines\x1b[201~\r")
    screen.wait_for("Broken.")
    screen.say("/retry")
    screen.wait_for("Mended.")
    assert said(provider)[0] == "Hi"
    assert said(provider)[-1].endswith("two\nlines")
    screen.wait_for_prompt()
    screen.type("Read @no")
    screen.wait_for("notes.txt")
    screen.type("\t")
    screen.wait_for("> Read @notes.txt")
    screen.type(" now\r")
    screen.wait_for("Seen.")
    assert "milk" in said(provider)[-1]
    screen.wait_for_prompt()
    screen.type(CTRL_D)
    assert screen.finish() == 0


def test_commands(treadle, model, provider):
    provider.default = "Ok."
    lines = b"One\n/model chat:other\n/usr is?\n/new\nThree\n/tools\n/help\n/nope\n"
    code, _, err = treadle(*model, "-i", stdin=lines)
    assert [(seen.body["model"], len(seen.turns)) for seen in provider.requests] == [
        ("fake", 1),
        ("other", 3),
        ("other", 1),
    ]
    assert code == 2
    assert all(words in err for words in ("calculate  ", "/retry  ", "/nope is not a command"))


def test_approval_is_asked_on_the_terminal_though_stdin_and_stdout_are_not(
    terminal, model, provider, workspace
):
    same, other = use("run_shell", command="echo x >> log"), use("run_shell", command="rm log # \x1b[2K")
    provider.script(["First this.", same], same, other, "Done.")
    screen = terminal(*model, "-t", "shell", "Go", before="echo y |", after="> answer")
    screen.type("y\r")  # typed before there was a question
    screen.wait_for(QUESTION)
    assert screen.text.index("First this.") < screen.text.index("│ echo x >> log")
    screen.type("yes but no\r")
    screen.wait_for(QUESTION, 2)
    assert not (workspace / "log").exists()
    screen.type("a\r")
    screen.wait_for(QUESTION, 3)
    assert r"│ rm log # \x1b[2K" in screen.text
    screen.type("n keep it\r")
    assert screen.finish() == 0
    assert (workspace / "log").read_text() == "x\nx\n"
    assert "keep it" in provider.requests[-1].results[-1]
    assert (workspace / "answer").read_text() == "Done.\n"
    assert screen.lines[-1] == "Typed during the run, and not sent: y"


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--timeout", "600"]])
def test_always_ends_with_the_chat_and_ctrl_c_withdraws_the_question(terminal, model, provider, options):
    write = use("write_file", path="a.txt", content="one")
    provider.script(write, "Written.", write, "Fine.")
    screen = terminal(*model, *options, "-t", "files")
    screen.say("Write")
    screen.wait_for(QUESTION)
    screen.type("a\r")
    screen.wait_for("Written.")
    screen.say("/new")
    screen.wait_for("Started a new chat.")
    screen.say("Again")
    screen.wait_for(QUESTION, 2)
    screen.type(CTRL_C)
    screen.wait_for("Stopped.")
    screen.say("Never mind")
    screen.wait_for("Fine.")
    screen.say("exit")
    assert screen.finish() == 0
    assert screen.echoes


@pytest.mark.slow
def test_a_narrow_window_with_no_colour(terminal, model, provider, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    provider.script(Say("- alpha beta gamma delta `epsilon` zeta", delay=0.03))
    screen = terminal(*model, "Go", columns=20)
    assert screen.finish() == 0
    assert screen.lines == ["• alpha beta gamma", "  delta `epsilon`", "  zeta"]
    assert not re.search(rb"\x1b\[[\d;]*m", screen.raw)


@pytest.mark.slow
def test_a_progress_bar_has_its_line_to_itself(terminal, model, provider, workspace):
    (workspace / "fetch.py").write_text(
        "import sys, time\ndef fetch():\n    for percent in (0, 50, 100):\n"
        "        sys.stderr.write(f'\\rFetching {percent}%')\n        time.sleep(0.2)\n"
        "    print(file=sys.stderr)\n"
    )
    provider.script(use("fetch"), Say("Cut o", fault="stall"))
    screen = terminal(*model, "-t", "fetch.py", "Go")
    screen.wait_for("Cut o")
    screen.type(CTRL_C)
    assert screen.finish() == 130
    assert screen.lines[:2] == ["Fetching 100%", "● fetch()"]
    assert screen.lines[3:] == ["Cut o"]


@pytest.mark.slow
def test_a_reopened_chat_recalls_its_end_and_its_history(terminal, model, provider):
    provider.default = "Hello."
    first = terminal(*model)
    first.say("Remember me")
    first.wait_for("Hello.")
    first.wait_for_prompt()
    first.type(CTRL_D)
    first.finish()
    screen = terminal("-c")
    screen.wait_for("> Remember me\nHello.")
    screen.wait_for("15 tokens")
    screen.type(UP)
    screen.wait_for("> Remember me", 2)


def test_line_history_is_what_was_typed_in_the_chats_that_remain(treadle, model, provider):
    provider.default = "Ok."
    treadle(*model, "--chat", "kept", "First", stdin=b"piped")
    treadle("-c", "Second")
    treadle(*model, "--chat", "gone", "My password")
    Agent(ScriptedModel(["Hi."])).chat("visitor", store=open_store()).run("Not typed here")
    treadle("chats", "delete", "gone")
    assert list(editor._SavedMessages().load_history_strings()) == ["Second", "First"]


@pytest.mark.parametrize(
    "typed, completed",
    [("See @my", 'See @"my dir/'), ('See @"my dir/', 'See @"my dir/a.txt"'), ('See @"no', "See @notes.txt")],
)
def test_completion_goes_on_inside_a_folder_with_spaces(workspace, typed, completed):
    (workspace / "my dir").mkdir()
    (workspace / "my dir" / "a.txt").touch()
    (workspace / "notes.txt").touch()
    (found,) = editor._Completer({}).get_completions(Document(typed), CompleteEvent())
    assert typed[: len(typed) + found.start_position] + found.text == completed


def test_the_spinner_gives_way_to_the_next_command_in_a_pipeline(terminal, model, provider):
    provider.script(Say("Hello there.", delay=0.05))
    screen = terminal(*model, "--json", "Hi", before="", after="| cat")
    assert screen.finish() == 0
    assert [line[:9] for line in screen.lines[:4]] == ['{"type": '] * 4


@pytest.fixture
def bank(provider, workspace):
    (workspace / "bank.py").write_text(
        "from treadle import OutcomeUnknown, tool\n@tool(approval=True)\n"
        "def pay(to: str):\n    raise OutcomeUnknown('the line dropped.')\n"
    )
    provider.script(use("pay", to="Al"), use("pay", to="Bo"), use("pay", to="Al"), "Done.")
    return ["-t", "bank.py"]


def test_yes_asks_before_a_repeat_whose_outcome_is_unknown(terminal, model, provider, bank):
    screen = terminal(*model, *bank, "--yes", "Pay")
    screen.wait_for(QUESTION)
    assert len(provider.requests) == 3
    assert "may already have had its effect" in screen.text


def test_with_no_terminal_yes_pauses_at_such_a_repeat(treadle, model, provider, bank):
    for going_on in (["Pay"], ["-c", "--resume"]):
        code, _, err = treadle(*model, *bank, "--yes", *going_on)
        assert (code, len(provider.requests)) == (3, 3)
        assert "may already have had its effect" in err
    assert '✗ pay(to="Al")' in treadle("-c", "--approve", "call_3").err


def test_always_does_not_cover_repeating_a_call_whose_outcome_is_unknown(terminal, model, provider, bank):
    screen = terminal(*model, *bank, "Pay")
    screen.wait_for(QUESTION)
    screen.type("a\r")
    screen.wait_for(QUESTION, 2)
    assert 'pay(to="Bo")' in screen.text
    assert screen.text.count("The same call may already have had its effect.") == 1
    screen.type("n\r")
    screen.finish()
    assert "denied" in provider.requests[-1].results[-1]


def test_what_is_typed_during_a_run_outlasts_a_question_and_does_not_answer_it(
    terminal, model, provider, workspace
):
    gate = threading.Event()
    provider.script(Say("First.", [use("run_shell", command="touch x")], gate=gate), "Two.", "Three.")
    screen = terminal(*model, "-t", "shell")
    screen.say("Go")
    screen.wait_for("First.")
    screen.type("y\rand the café")
    gate.set()
    screen.wait_for(QUESTION)
    screen.type("n\r")
    screen.wait_for("Two.")
    screen.wait_for("> and the café")
    screen.type(" too\r")
    screen.wait_for("Three.")
    assert said(provider) == ["Go", "y", "and the café too"]
    assert not (workspace / "x").exists()


@pytest.mark.parametrize(
    ("number", "moment"),
    [
        (signal.SIGTERM, "Never"),
        (signal.SIGHUP, "Never"),
        (signal.SIGTERM, QUESTION),
        (signal.SIGTERM, "15 tokens"),
    ],
)
def test_a_signal_to_end_leaves_the_terminal_as_it_was(terminal, model, provider, number, moment):
    replies = {"Never": Say("Never end", fault="stall"), QUESTION: use("run_shell", command="true")}
    provider.script(replies.get(moment, "Hello."))
    screen = terminal(*model, "-t", "shell", "--chat", "c")
    screen.say("Go")
    screen.wait_for(moment)
    screen.signal(number)
    assert screen.finish() == -number
    assert screen.modes == screen.modes_at_start
    assert Agent().chat("c").last_result.stop_reason == ("cancelled" if moment in replies else "done")


def test_a_question_shows_the_whole_call(terminal, model, provider):
    provider.script(use("run_shell", command="echo hi\r# ; touch x", timeout=3000))
    screen = terminal(*model, "-t", "shell", "Go")
    screen.wait_for(QUESTION)
    assert screen.lines[:3] == [
        "? run_shell needs approval",
        r"  │ echo hi\r# ; touch x",
        "  │ timeout: 3000",
    ]


def test_a_stopped_answer_is_continued_where_it_broke_off(terminal, model, provider):
    provider.script(Say("It is **very", fault="stall"), " large**.")
    screen = terminal(*model)
    screen.say("Size?")
    screen.wait_for("very")
    screen.type(CTRL_C)
    screen.wait_for("/resume goes on from here.")
    screen.say("/resume")
    screen.wait_for("It is very large.")


def test_a_signal_to_end_takes_the_running_command_with_it(terminal, model, provider, workspace):
    os.mkfifo(workspace / "held")
    provider.script(use("run_shell", command="sleep 200 > held"))
    screen = terminal(*model, "-t", "shell", "--yes", "Go")
    with open(workspace / "held") as held:
        screen.signal(signal.SIGHUP)
        assert screen.finish() == -signal.SIGHUP
        assert select.select([held], [], [], 30)[0]  # Its writer has gone.
