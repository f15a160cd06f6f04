import json
import shlex

import pytest
from fakes.provider import Say, Status, use

from treadle import Agent, Blocked, Hooks, Retry
from treadle.cli import editor
from treadle.store import open_store


@pytest.fixture
def paused(treadle, model, provider):
    """A run with no terminal that wants to write a file; gives the two commands that it printed."""
    provider.script(use("write_file", path="a.txt", content="one\u200b\n"), "Done.")
    code, out, err = treadle(*model, "-t", "files", "Write it")
    assert (code, out) == (3, "")
    assert "│ +one\\u200b\n" in err
    commands = [shlex.split(line) for line in err.splitlines()[-2:]]
    return [words[words.index("--chat") :] for words in commands]


def test_the_printed_command_approves_once(treadle, paused, workspace):
    assert not (workspace / "a.txt").exists()
    assert treadle(*paused[0])[:2] == (0, "Done.\n")
    assert (workspace / "a.txt").read_text() == "one\u200b\n"
    assert "is not waiting" in treadle(*paused[0]).err


def test_the_printed_command_denies(treadle, paused, provider, workspace):
    assert treadle(*paused[1], "--reason", "Wrong file.")[:2] == (0, "Done.\n")
    assert "Wrong file." in provider.requests[1].results[0]
    assert not (workspace / "a.txt").exists()


def test_approval_is_refused_in_another_directory(treadle, paused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Go on from that directory" in treadle(*paused[0]).err
    assert not (tmp_path / "a.txt").exists()


def test_yes_approves_but_is_not_remembered(treadle, model, provider, workspace):
    provider.script(use("write_file", path="a", content=""), "Done.", use("write_file", path="b", content=""))
    assert treadle(*model, "-t", "files", "--yes", "One").code == 0
    assert treadle("-c", "Two").code == 3
    assert [path.name for path in workspace.iterdir()] == ["a"]


def test_continue_takes_this_directorys_chat_with_its_settings(
    treadle, model, provider, monkeypatch, tmp_path
):
    provider.default = "Ok."
    treadle(*model, "-s", "Be brief.", "-t", "math", "Here")
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path)
        treadle(*model, "There")
    assert treadle("-c", "More").code == 0
    last = provider.requests[-1]
    assert [turn.text for turn in last.turns] == ["Here", "Ok.", "More"]
    assert (last.system, last.tools) == ("Be brief.", ["calculate"])


def test_a_run_goes_on_after_a_limit(treadle, model, provider):
    provider.script(use("calculate", expression="1+1"), "Two.")
    assert treadle(*model, "--max-steps", "1", "Go").code == 4
    assert treadle("-c", "--resume")[:2] == (0, "Two.\n")


def test_chats_are_listed_searched_shown_exported_and_deleted(treadle, model, provider):
    provider.script(use("calculate", expression="6*7"), "Forty-two.", "Paris.")
    treadle(*model, "--chat", "sums", "Six sevens?")
    treadle(*model, "--chat", "maps", "Capital?", stdin=b"France")

    def names(*args):
        return [json.loads(line)["name"] for line in treadle("chats", *args, "--json").out.splitlines()]

    assert names() == ["maps", "sums"]
    assert treadle("chats").out.splitlines()[0].endswith("  Capital?")
    assert names("search", "forty") == ["sums"]
    shown = treadle("chats", "show", "sums").out
    assert '● calculate(expression="6*7") · 0.' in shown
    assert "Total: 20 tokens in, 10 out" in shown
    exported = json.loads(treadle("chats", "export", "sums").out)
    assert [message["role"] for message in exported] == ["user", "assistant", "tool", "assistant"]
    assert treadle("chats", "export", "-f", "markdown").out.endswith("## Assistant\n\nParis.\n")
    assert all(
        "entry" in json.loads(line) for line in treadle("chats", "export", "-f", "log").out.splitlines()
    )
    assert treadle("chats", "delete", "sums", "typo").code == 2
    assert names() == ["maps", "sums"]
    assert treadle("chats", "delete", "sums").code == 0
    assert names() == ["maps"]


def test_a_run_that_finds_the_chat_busy_changes_nothing(treadle, model, provider, monkeypatch, tmp_path):
    provider.script("Ok.")
    treadle(*model, "--chat", "mine", "Hi")
    before = open_store().info("mine")
    monkeypatch.chdir(tmp_path)
    with open_store().hold("mine"):
        assert treadle("--chat", "mine", "-t", "shell", "Hi").code == 2
    assert open_store().info("mine") == before


def test_show_keeps_a_call_that_was_cut_short_in_its_place(treadle, model, provider, workspace):
    (workspace / "bank.py").write_text("def pay():\n    raise KeyboardInterrupt\n")
    provider.script(use("pay"), "Who knows?", "Still unsure.")
    assert treadle(*model, "-t", "bank.py", "Pay").code == 130
    treadle("-c", "-i", stdin=b"Did it work?\n/retry\n")
    shown = treadle("chats", "show").out
    assert shown.count("pay()") == 1
    assert shown.index("○ pay() has no result: it was started") < shown.index("Did it work?")


def test_a_cut_answer_is_shown_as_partial_and_is_continued(treadle, model, provider):
    provider.script(Say("1. Tea\n2. Cof", finish="length"), "fee")
    code, out, err = treadle(*model, "List")
    assert (code, out, "2. Cof" in err, err.endswith("--resume\n")) == (5, "", True, True)
    for shown in (treadle("chats", "show").out, treadle("chats", "export", "-f", "markdown").out):
        assert shown.index("2. Cof") < shown.index("is partial")
    assert treadle("chats", "export").err == 'The answer "1. Tea 2. Cof" is partial.\n'
    assert treadle("-c", "--resume")[:2] == (0, "1. Tea\n2. Coffee\n")
    assert treadle("chats", "export", "-f", "markdown").out.endswith("1. Tea\n2. Coffee\n")


def test_a_rejected_message_does_not_block_the_next(treadle, model, provider):
    provider.default = lambda seen: Status(400, "Filtered.") if "Rude" in str(seen.body) else "Ok."
    assert treadle(*model, "-i", stdin=b"Hi\nRude\nPolite\n")[:2] == (1, "Ok.\nOk.\n")
    assert "Rude\n\n(The provider rejected this" in treadle("chats", "export", "-f", "markdown").out
    assert "The provider rejected that." in treadle("chats", "show").out


def test_what_is_taken_back_is_not_sent_shown_or_recalled(treadle, model, provider):
    provider.script("One.", use("calculate", expression="6*7"), "Oops answered.", "Three.")
    assert treadle(*model, "-i", stdin=b"First\nOops\n/back\nThird\n").code == 0
    assert [turn.text for turn in provider.requests[-1].turns] == ["First", "One.", "Third"]
    for command in (["show"], ["export"], ["export", "-f", "markdown"]):
        shown = treadle("chats", *command).out
        assert ("Third" in shown, "Oops" in shown, "6*7" in shown) == (True, False, False)
    assert "Total: 40 tokens in" in treadle("chats", "show").out
    assert "(taken back)   Oops answered." in treadle("chats", "show", "--full").out
    assert list(editor._SavedMessages().load_history_strings()) == ["Third", "First"]
    assert "no message to take back" in treadle(*model, "-i", stdin=b"/back\n").err


def test_a_cut_answer_and_a_message_taken_back_are_shown_as_such(treadle, model, provider):
    provider.script(Say("One, tw", finish="length"), "o.", "Sure.")
    assert treadle(*model, "--chat", "a", "Count").out == ""
    assert "is partial" in treadle("chats", "show", "a").out
    assert treadle("--chat", "a", "--resume").out == "One, two.\n"
    treadle("--chat", "a", "Oops")
    Agent(provider.model()).chat("a").take_back()
    assert "was taken back" in treadle("chats", "show", "a").out
    assert "Oops" not in treadle("chats", "export", "a").out + treadle("chats", "show", "a").out


SUPPORT = """
from treadle import Agent, Model, tool

@tool(approval=True)
def refund(amount: int):
    return f"Refunded {{amount}}."

billing = Agent(Model("chat:m", base_url={!r}), tools=[refund]).as_handoff("billing", "Bills.")
"""


def test_a_handoff_a_review_and_a_sent_message_are_shown_alike_everywhere(
    treadle, model, provider, workspace
):
    (workspace / "team.py").write_text(SUPPORT.format(provider.base_url))
    provider.script(use("billing"), use("refund", amount=500), "Done.")
    paused = treadle(*model, "-t", "team.py", "--chat", "a", "Refund me")
    assert paused.code == 3 and "The conversation passed to billing." in paused.err
    chat = Agent().chat("a")
    chat.approve(chat.pending[0], arguments={"amount": 50}, by="dana\x1b")
    chat.send("Any update?")
    resumed = treadle("--chat", "a", "--resume")
    assert resumed.out == "Done.\n" and "> Any update?" in resumed.err
    shown, exported = treadle("chats", "show").out, treadle("chats", "export", "-f", "markdown").out
    for text in (resumed.err, shown, exported):
        assert "refund(amount=50)" in text
        assert r'Edited by dana\x1b, from {"amount": 500}.' in text and r"Approved by dana\x1b." in text
    for text in (shown, exported):
        assert "The conversation passed to billing." in text and text.count("You (mid-run)") == 1


def test_an_answer_that_a_guard_kept_back_is_counted_but_never_shown(treadle, provider):
    def guard(answer):
        raise Retry("Be polite.") if answer == "Rude." else Blocked("Still rude.")

    provider.script("Rude.", "Ruder.")
    Agent(provider.model(), hooks=Hooks(answer=guard)).chat("a").run("Hi")
    shown, exported = (
        treadle("chats", "show", "--full", "a").out,
        treadle("chats", "export", "-f", "markdown", "a").out,
    )
    assert "sent back unseen: Be polite." in shown and "Stopped (blocked): Still rude." in shown
    assert "Total: 20 tokens in" in shown
    assert exported == "## You\n\nHi\n\n(Blocked: Still rude.)\n"
    assert "Rude" not in shown


def test_a_failure_is_shown_by_its_cause(treadle, model, provider):
    provider.script(use("calculate", expression=") failed: "), "No.")
    live = treadle(*model, "Go").err
    cause = Agent().chat(open_store().chats()[0].name).last_result.calls[0].error
    assert f"└ {cause[:20]}" in live and f"└ {cause[:20]}" in treadle("chats", "show").out
