"""Undo, the briefing, steering and the chat's commands, as a person meets them."""

import threading

from fakes.provider import Say, Status, use

from treadle.folders import data_folder

CTRL_C, CTRL_U, CTRL_W, BACKSPACE = "\x03", "\x15", "\x17", "\x7f"


def said(provider):
    return "\n".join(turn.text for turn in provider.requests[-1].turns if turn.role == "user")


def test_diff_undo_and_redo_in_the_chat(terminal, model, provider, workspace):
    (workspace / "a.txt").write_text("old\n")
    (workspace / "AGENTS.md").write_text("Use tabs.")
    provider.script(use("run_shell", command=r"printf 'new\033[2J\n' >a.txt"), "Changed.", "I see.")
    screen = terminal(*model, "-t", "shell", "--yes")
    screen.say("Change it")
    screen.wait_for("Changed.")
    assert "Loaded AGENTS.md" in screen.lines
    screen.say("/diff")
    screen.wait_for("-old\n+new\\x1b[2J")
    screen.say("/undo")
    screen.wait_for('Undoing "Change it"\nRestored: a.txt')
    assert (workspace / "a.txt").read_text() == "old\n"
    screen.say("/redo")
    screen.wait_for("Redoing")
    assert "new" in (workspace / "a.txt").read_text()
    screen.say("Well?")
    screen.wait_for("I see.")
    assert "The user undid" in said(provider)


def test_undo_after_ctrl_c(terminal, model, provider, workspace):
    provider.script(use("run_shell", command="echo 1 >a; echo $((6 * 7))x; while :; do echo 1 >>a; done"))
    screen = terminal(*model, "-t", "shell", "--yes")
    screen.say("Go")
    screen.wait_for("42x")
    screen.type(CTRL_C)
    screen.wait_for("Stopped.")
    screen.say("/undo")
    screen.wait_for("Removed: a")
    assert not (workspace / "a").exists()


def test_treadle_undo(treadle, model, provider, workspace):
    assert treadle("undo").code == 2
    writes = [use("write_file", path=name, content="1\n") for name in "abc"]
    provider.script(writes, "Done.", "Hello.", "Noted.")
    treadle(*model, "-t", "files", "--yes", "--chat", "writer", "Write")
    treadle(*model, "Hi")
    assert "+++ b/a\n" in treadle("undo", "--diff").out
    assert treadle("undo", "c")[:2] == (0, 'Undoing "Write"\nRemoved: c\n')
    (workspace / "b").write_text("mine")
    assert treadle("undo")[:2] == (1, 'Undoing "Write"\nRemoved: a\nLeft alone (changed since): b\n')
    treadle("--chat", "writer", "Next")
    assert "Removed: a" in said(provider)
    assert "Restored: a, c" in treadle("undo", "--redo").out
    treadle("chats", "delete", "writer")
    assert not list(data_folder().glob("undo/*/*"))


def test_an_unsaved_run_leaves_no_snapshot(spawn, model, provider, workspace):
    provider.script(use("write_file", path="a", content="1"), "Done.")
    spawn(*model, "-t", "files", "--yes", "--no-save", "Write").communicate("")
    assert (workspace / "a").exists()
    assert not list(data_folder().glob("undo/*/*"))


def test_piped_text_cannot_undo_or_run_a_command(treadle, model, provider, workspace):
    provider.default = "Ok."
    assert "only with -i" in treadle(*model, stdin=b"/undo\nquit").err
    treadle(*model, "-i", stdin=b"!touch x\n")
    assert (said(provider), (workspace / "x").exists()) == ("!touch x", False)


def test_only_a_chat_with_file_tools_is_briefed(treadle, model, provider, workspace):
    (workspace / "AGENTS.md").write_text("Use tabs.")
    provider.default = "Ok."
    options = [[], ["-t", "math"], ["--no-briefing"]]
    assert ["Loaded" in treadle(*model, *each, "Hi").err for each in options] == [True, False, False]
    assert ["Use tabs." in str(request.body) for request in provider.requests] == [True, False, False]


def test_typing_during_a_run_steers_it(terminal, model, provider):
    gate = threading.Event()
    provider.script(Say("Looking.", [use("calculate", expression="1+1")], gate=gate), "Steered.")
    screen = terminal(*model, "--no-save")
    screen.say("Go")
    screen.wait_for("Looking.")
    screen.type(f"junk{CTRL_U}use wrong{CTRL_W}caféx{BACKSPACE}\x1b[A \x1b[200~one\rtwo\x1b[201~")
    screen.wait_for("> use café one ↵ two")
    screen.type("\r/tools\rhalf")
    screen.wait_for("> half")
    gate.set()
    screen.wait_for("read_file")
    assert said(provider) == "Go\nuse café one\ntwo"
    assert len(provider.requests) == 2
    screen.wait_for("> half")
    screen.type(f"{CTRL_U}quit\r")
    assert screen.finish() == 0
    assert screen.modes == screen.modes_at_start


def test_a_message_sent_to_a_run_that_is_stopped_is_kept(terminal, model, provider):
    provider.script(Say("Never end", fault="stall"), "Both.")
    screen = terminal(*model)
    screen.say("Go")
    screen.wait_for("Never end")
    screen.type("Wait\r")
    screen.wait_for("Sent.")
    screen.type(CTRL_C)
    screen.wait_for("Goes with your next message: Wait")
    screen.say("Now")
    screen.wait_for("Both.")
    assert said(provider).split() == ["Go", "Wait", "Now"]


def test_own_commands_and_editing_the_last_message(terminal, model, provider):
    provider.script("One.", "Two.")
    screen = terminal(*model)
    screen.say("!echo $((6 * 7)); exit 3")
    screen.wait_for("42\nExit code 3")
    screen.say("!echo $((5 * 5)); sleep 600")
    screen.wait_for("25")
    screen.type(CTRL_C)
    screen.wait_for("Stopped.")
    assert not provider.requests
    screen.say("Why nto")
    screen.wait_for("One.")
    screen.say("/edit")
    screen.wait_for("> /edit Why nto")
    screen.type(f"{CTRL_W}not\r")
    screen.wait_for("Two.")
    assert "42\n[Exit code 3]" in said(provider)
    assert said(provider).endswith("Why not")
    assert "nto" not in said(provider)


def test_a_fork_keeps_jobs_and_undo_and_the_model_hears_what_a_lost_turn_left(
    terminal, model, provider, workspace
):
    job = "echo 1 >a; until [ -e ../go ]; do sleep 0.05; done; echo >../alive"
    provider.script(use("run_shell", command=job, background=True), "Started.", "Again.", "Anew.")
    screen = terminal(*model, "-t", "shell", "--yes")
    for line, shown in [
        ("Go", "Started."),
        ("/fork", "in a copy"),
        ("/retry", "Again."),
        ("/edit New", "Anew."),
    ]:
        screen.say(line)
        screen.wait_for(shown)
        assert ("they stay so: a" in said(provider)) == (line in ("/retry", "/edit New"))
    assert "they stay so" not in "".join(screen.lines)
    screen.say("/undo")
    screen.wait_for("Removed: a")
    screen.say("!touch ../go; until [ -e ../alive ]; do sleep 0.05; done; echo $((6 * 7))x")
    screen.wait_for("42x")


def test_compact_and_fork(terminal, treadle, model, provider):
    provider.script("Long ago. " * 20, "Lately.", Status(401, "No key."), "The gist.", "Forked.")
    screen = terminal(*model, "--chat", "trunk")
    for line, shown in [
        ("/compact", "nothing to summarise"),
        ("First", "Long ago."),
        ("Second", "Lately."),
        ("/compact", "401"),
        ("/compact", "Summarised older"),
        ("/fork trunk", "exists already"),
        ("/fork twig", "--chat trunk"),
        ("Third", "Forked."),
    ]:
        screen.say(line)
        screen.wait_for(shown)
    sent = str(provider.requests[-1].body)
    assert ["The gist." in sent, "Lately." in sent, "Long ago" in sent] == [True, True, False]
    assert ["Third" in treadle("chats", "show", name).out for name in ("trunk", "twig")] == [False, True]
