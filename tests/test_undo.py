import os
import random
import re
import shutil
import signal
import stat
import subprocess
import sys
import time
from pathlib import Path

import pytest

from treadle import Agent, ChatBusy, ToolProgress, UsageError, tool, toolbox
from treadle.folders import data_folder
from treadle.snapshots import recorder, scan, versions
from treadle.store import open_store
from treadle.testing import ScriptedModel, call
from treadle.undo import Undo

pytestmark = pytest.mark.skipif(os.name != "posix" or not shutil.which("git"), reason="needs git and a shell")


@pytest.fixture(autouse=True, params=[0, 10**6], ids=["watched", "listed"])
def work(tmp_path, monkeypatch, request):
    monkeypatch.setattr(scan, "WATCHED_FROM", request.param)
    monkeypatch.setattr(recorder, "SLOW_SECONDS", 10**6)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def sh(command):
    subprocess.run(["bash", "-ec", command], check=True, capture_output=True)


def shell(command):
    return call("run_shell", command=command)


def write(path, content):
    return call("write_file", path=path, content=content)


def meanwhile(command, reply):
    """The user runs this while the model is thinking."""
    return lambda request: sh(command) or reply


def opened(*replies, name="c", tools=(), approve=True):
    model = ScriptedModel([*replies, "Done.", "Done."])
    chat = Agent(model, tools=[*toolbox.tool_set("files", "shell"), *tools], approve=approve).chat(name)
    return chat, Undo(chat)


def turn(*replies, **options):
    chat, undo = opened(*replies, **options)
    result = chat.run("Do it")
    assert [each.error for each in result.calls if each.error] == []
    return undo


def tree(top="."):
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            found[str(path)] = (
                mode,
                os.readlink(path) if path.is_symlink() else stat.S_ISREG(mode) and path.read_bytes(),
            )
    return found


def text(path):
    return Path(path).read_text().strip()


def kept():
    """Every byte in the store."""
    command = ["cat-file", "--batch-all-objects", "--batch"]
    gits = data_folder().glob("undo/*/git")
    return b"".join(subprocess.check_output(["git", "--git-dir", git, *command]) for git in gits)


ODD = r"""$'new\nline' $'\xff\xfe' ':(top)*' '-rf' 'é "q" \' .GIT git~1"""
CASES = {
    "plain": ("echo 1 >a; echo 2 >b; echo 3 >c", "echo x >a; rm b; mv c d; mkdir -p e/f g; echo 4 >e/f/new"),
    "binary": (r"printf '\0\1\r\n\377' >a; : >empty", r"printf '\0\2' >a; rm empty"),
    "modes": (
        "echo 1 | tee a b c; chmod 755 a; chmod 600 b; mkdir -m 700 d",
        "chmod -x a; chmod +x c; rm -r b d",
    ),
    "links": (
        "echo 1 >a; ln -s a b; ln -s no c; ln -s .. up",
        "rm b c; echo 2 >b; ln -sfn up a; ln -s b new",
    ),
    "kinds": ("mkdir d e; echo 1 | tee d/x e/x f", "rm -r d e f; echo 2 >d; mkdir f; echo 3 >f/x; ln -s f e"),
    "names": (f'for f in {ODD}; do echo 1 >./"$f"; done', f"rm -- {ODD}"),
    "same size and time": ("echo 1 >a; touch -t 202001010000 a", "echo 2 >a; touch -t 202001010000 a"),
    "hard links": ("echo 1 >a; ln a b", "echo 2 >a"),
    "filters": (
        r"git init -q; git config filter.f.clean 'touch ran; rev'; git config core.autocrlf true;"
        r"echo '* text=auto eol=lf ident filter=f' >.gitattributes; printf '$Id: x $\r\nb\n' >a",
        "echo 2 >a",
    ),
    "nested repository": ("git init -q; git init -q in; echo 1 >in/a", "echo 2 >in/a; echo 3 >in/b"),
    "newly ignored": ("echo 1 >a", "echo a >.gitignore; echo 2 >a"),
}


@pytest.mark.parametrize(("before", "command"), CASES.values(), ids=CASES)
def test_undo_and_redo_are_exact_after_a_restart(before, command):
    sh(before)
    first = tree()
    turn(shell(command))
    second = tree()
    assert first != second
    assert opened()[1].diff()
    assert opened()[1].undo().left == {}
    assert tree() == first
    assert opened()[1].redo().left == {}
    assert tree() == second


@pytest.mark.parametrize("seed", range(6))
def test_any_run_of_commands_is_undone_exactly(seed):
    chance = random.Random(seed)
    forms = [
        "echo $RANDOM >>{}",
        "rm -r {}",
        "mv {} {}",
        "mkdir -p {}",
        "chmod +x {}",
        "cp -r {} {}",
        "ln -s f {}",
    ]
    names = ["a", "b", "a/f", "b/f", "a/c", "b/c", "a/c/f", "b/c/f", "f"]

    def command():
        steps = [chance.choice(forms).format(*chance.sample(names, 2)) for _ in range(2)]
        return shell(f"{'; '.join(steps)}; sleep 0.03")  # Long enough for the stamps to be trusted.

    sh("mkdir -p a/c b/c; for f in a/f b/f a/c/f b/c/f f; do echo $f >$f; done")
    turn(shell("sleep 0.03"))
    first = tree()
    undo = turn(*(command() for _ in range(5)))
    second = tree()
    assert (undo.undo().left, tree()) == ({}, first)
    assert (undo.redo().left, tree()) == ({}, second)


def test_the_users_git_settings_play_no_part(tmp_path, monkeypatch):
    sh("git init -q; echo 1 >a; git add a; echo '*' >../ignore")
    (tmp_path / ".gitconfig").write_text(
        f"[core]\nexcludesFile={tmp_path}/ignore\n[init]\ndefaultObjectFormat=sha256"
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    for name, path in {"DIR": "", "INDEX_FILE": "index", "OBJECT_DIRECTORY": "objects"}.items():
        monkeypatch.setenv(f"GIT_{name}", os.path.abspath(f".git/{path}"))
    first = tree()
    turn(shell("echo 2 >a")).undo()
    assert tree() == first


def test_turns_go_back_one_by_one_and_the_model_is_told(driver):
    chat, undo = opened(write("d/a", "1"), "Ok.", write("d/a", "2"), shell("echo 3 >>d/a"), "Ok.", "Hi.")
    for prompt in ("First", "Second", "Hello"):
        driver.run(chat, prompt)
    assert (chat.log[undo.last.position].typed, undo.last.paths) == ("Second", ["d/a"])
    assert "-1\n\\ No newline at end of file\n+23" in undo.diff()
    assert (undo.undo().message, text("d/a")) == ("Second", "1")
    assert (undo.undo().removed, tree()) == (["d/a"], {})
    with pytest.raises(UsageError, match="nothing to undo"):
        undo.undo()
    undo.redo()
    assert text("d/a") == "1"
    driver.run(chat, "And now?")
    *_, told, _, asked = chat.agent.models[0].requests[-1].messages
    assert (told.by, "Removed: d/a" in told.text, asked.text) == ("treadle", True, "And now?")
    assert chat.inbox == []


def test_what_the_user_changes_during_or_after_the_turn_stays():
    sh("echo 0 | tee after between mine ours gone")
    undo = turn(
        shell("echo 1 | tee after between ours new; rm gone"),
        meanwhile("echo user | tee between mine made", shell("echo 2 >between")),
        meanwhile("echo user >late", "Done."),
    )
    sh("echo user | tee after new gone")
    report = undo.undo()
    assert {name: text(name) for name in os.listdir()} == {"ours": "0"} | dict.fromkeys(
        ["after", "between", "mine", "made", "late", "new", "gone"], "user"
    )
    assert (sorted(report.left), report.doubtful) == (
        ["after", "gone", "made", "mine", "new"],
        ["made", "mine"],
    )
    assert "between two calls: between" in str(report)
    sh("echo user >ours")
    assert undo.redo().left == {"ours": "changed since"}


def test_an_edit_while_approval_is_awaited_is_the_users():
    sh("echo 0 >a")
    turn(shell("echo 1 >>a"), approve=lambda call: sh("echo user >a") or True).undo()
    assert text("a") == "user"


def test_nothing_is_written_through_a_link_that_the_user_put_there():
    sh("mkdir d ../outside; echo 1 >d/a; echo 1 >d/b; echo 2 >../outside/b")
    undo = turn(shell("rm d/a; echo 2 >d/b"))
    sh("rm -r d; ln -s ../outside d")
    outside = tree("../outside")
    assert sorted(undo.undo().left) == ["d/a", "d/b"]
    assert tree("../outside") == outside


def test_what_has_no_copy_is_named_and_never_deleted(monkeypatch):
    monkeypatch.setattr(versions, "MAX_FILE_BYTES", 50)
    sh("printf 'out/\n*.log\n' >.gitignore; mkdir out; echo 1 | tee out/x a.log b.log")
    sh("seq 99 >big; echo hush >.env")
    undo = turn(
        shell("rm .gitignore big; echo 2 >a.log; mv b.log b.txt; mv .env moved"), write("id_rsa", "hush")
    )
    report = undo.undo()
    assert sorted(report.left) == [".env", "a.log", "b.log", "b.txt", "big", "id_rsa", "moved"]
    assert "Not looked into: out/" in str(report)
    assert sorted(os.listdir()) == [".gitignore", "a.log", "b.txt", "id_rsa", "moved", "out"]
    assert text("out/x") == "1"
    assert b"hush" not in kept()
    assert (data_folder() / "undo").stat().st_mode & 0o077 == 0


def test_the_ignore_rules_of_the_project_above_apply_and_new_ones_too(monkeypatch):
    sh("git init -q; echo '*.log' >.gitignore; mkdir in; echo hush >in/a.log; echo 1 >in/b")
    monkeypatch.chdir("in")
    turn(shell("true"))
    assert b"hush" not in kept()
    sh("echo b >.gitignore")
    assert turn(shell("echo 2 >b")).undo().left == {"b": "ignored"}


def test_a_file_tool_is_covered_even_on_an_ignored_file():
    sh("echo notes >.gitignore; echo 1 >notes")
    turn(write("notes", "2")).undo()
    assert text("notes") == "1"


def test_a_folder_called_secrets_is_covered_but_a_key_under_any_name_is_not():
    key = (
        "-----BEGIN PRIVATE KEY-----\n"
        + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n" * 3
        + "-----END PRIVATE KEY-----"
    )
    Path("notes").write_text(key)
    report = turn(write("secrets/load.py", "1"), write(".ssh/config", "2"), shell("rm notes")).undo()
    assert (report.removed, b"MIIE" in kept()) == (["secrets/load.py"], False)
    assert {".ssh/config", "notes"} <= report.left.keys()


def test_the_only_copy_of_a_file_that_was_moved_in_is_not_deleted():
    sh("echo 1 >../thesis; echo 2 >../packed; touch -t 202001010000 ../packed; sleep 0.02")
    if subprocess.check_output(["stat", "-c", "%W", "../thesis"]).strip() == b"0":
        pytest.skip("needs a file system that keeps birth times")
    report = turn(shell("mv ../thesis .; cp -p ../packed .")).undo()
    assert (report.removed, report.doubtful, text("thesis")) == (["packed"], ["thesis"], "1")


def test_a_repository_that_was_deleted_is_named():
    sh("git init -q; git init -q in; echo 1 >in/a")
    report = turn(shell("rm -rf in")).undo()
    assert (report.restored, report.left) == (["in/a"], {"in/.git": "version control"})
    assert "Not looked into: .git/" in str(report)


def test_a_message_sent_to_an_idle_chat_is_a_turn_of_its_own():
    chat, undo = opened(write("a", "1"), "Ok.", write("b", "2"))
    chat.run("First")
    chat.send("Second")
    chat.resume()
    assert undo.undo().removed == ["b"]


def test_the_diff_masks_secrets():
    key = "sk-ant-api03-" + "a1B2c3D4" * 6
    Path("settings.py").write_text(f"KEY = '{key}'\n")
    diff = turn(shell("echo x = 1 >>settings.py")).diff()
    assert "+x = 1" in diff
    assert key not in diff


def test_two_chats_undo_only_their_own_work():
    others = []

    @tool(changes_files=True)
    def slow() -> None:
        sh("echo 1 >first")
        others.extend([turn(write("second", "2"), name="b"), turn(shell("echo 3 >third"), name="c")])
        with pytest.raises(ChatBusy):
            opened(name="a")[1].undo()

    report = turn(call("slow"), name="a", tools=[slow]).undo()
    assert (report.removed, report.doubtful) == (["first"], ["second", "third"])
    assert others[0].undo().removed == ["second"]
    assert others[1].undo().doubtful == ["third"]
    assert others[1].undo(["third"]).removed == ["third"]


def test_after_a_kill_the_commands_work_is_told_from_the_users():
    sh("echo 0 | tee a b; mkdir d; echo 0 >d/gone")
    script = "from test_undo import *; turn(shell('echo 1 >a; rm d/gone; touch ../ready; sleep 60'))"
    environment = os.environ | {"PYTHONPATH": os.path.dirname(__file__)}
    with subprocess.Popen([sys.executable, "-c", script], env=environment) as process:
        while not os.path.exists("../ready"):
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
    while not list(data_folder().glob("undo/*/steps/*.died")):
        time.sleep(0.02)
    time.sleep(0.05)
    sh("echo user >b")
    report = opened()[1].undo()
    assert (report.restored, report.doubtful, text("b")) == (["a", "d/gone"], ["b"], "user")


def test_an_interrupted_call_is_covered():
    @tool(changes_files=True)
    def stopped() -> None:
        sh("echo 1 >a")
        raise KeyboardInterrupt

    chat, undo = opened(call("stopped"), tools=[stopped])
    with pytest.raises(KeyboardInterrupt):
        chat.run("Go")
    sh("echo user >b")
    assert undo.undo().removed == ["a"]


def test_a_command_that_is_cancelled_while_it_writes_is_covered(driver):
    sh("echo 0 >a")
    chat, undo = opened(shell("echo 1 >a; echo ready; while :; do echo 1 >>a; done"))
    driver.stream(chat, "Go", lambda event: isinstance(event, ToolProgress) and chat.cancel())
    assert (undo.undo().left, text("a")) == ({}, "0")


def test_a_background_job_is_covered_while_it_is_waited_for():
    start = call("run_shell", command="sleep 1.5; echo 1 >a", background=True)

    def wait(request):
        return call(
            "read_job", job=int(re.search(r"\d{4}", request.messages[-1].calls[0].content)[0]), wait=30
        )

    assert turn(start, wait).undo(["a"]).removed == ["a"]


@pytest.mark.parametrize("closed", [False, True])
def test_what_a_job_does_after_the_last_call_is_named(closed):
    sh("echo 0 >a; mkfifo ../go ../done")
    job = call("run_shell", command="read _ <../go; echo 1 >a; echo >../done; sleep 60", background=True)
    chat, undo = opened(job, "Started.", write("b", "1"))
    chat.run("Start")
    chat.run("Write")
    sh("echo >../go; cat ../done")
    if closed:
        chat.close()
        sh("echo mine >later")
    assert undo.undo().removed == ["b"]
    report = undo.undo()
    assert (list(report.left), report.doubtful, report.complete, text("a")) == (["a"], ["a"], False, "1")
    assert (undo.undo(["a"]).restored, text("a")) == (["a"], "0")
    assert undo.last is None
    chat.close()


def test_a_job_of_an_earlier_turn_casts_no_doubt_on_a_later_command():
    job = call("run_shell", command="echo 1 >a; sleep 60", background=True)
    chat, undo = opened(job, "Started.", meanwhile("echo 1 >b", shell("echo 2 >a")))
    chat.run("Start")
    chat.run("Change")
    chat.close()
    assert (undo.undo().restored, text("a"), text("b")) == (["a"], "1", "1")


def test_a_fork_undoes_the_turns_that_it_was_made_with_and_no_later_one():
    chat, undo = opened(write("a", "1"), "Done.", write("b", "1"))
    chat.run("First")
    twig = chat.fork("branch").fork("twig")
    chat.run("Second")
    forked = Undo(twig)
    assert twig.log[forked.last.position].typed == "First"
    report = forked.undo()
    assert (report.message, report.removed, forked.last, undo.last.paths) == ("First", ["a"], None, ["b"])


def test_what_may_have_been_saved_during_a_long_command_is_pointed_out(monkeypatch):
    monkeypatch.setattr(recorder, "SLOW_SECONDS", -1)
    undo = turn(shell("echo 1 >a"), write("b", "1"))
    assert undo.undo().remarks == ["Changed while a command ran. If by you, redo brings it back: a"]


def test_a_turn_that_only_fills_caches_is_passed_over():
    turn(write("a", "1"))
    assert turn(shell("mkdir __pycache__ .pytest_cache; echo 1 >__pycache__/a.pyc")).undo().removed == ["a"]


def test_a_named_folder_stands_for_its_files_and_a_file_that_became_one_is_listed():
    sh("mkdir d; echo 0 | tee d/x f other")
    undo = turn(shell("rm f; mkdir f; echo 1 | tee d/x f/y other"))
    assert "?" not in turn(shell("ln -s f link"), name="other").diff()
    report = undo.undo(["d/", "f"])
    assert (report.restored, report.removed, text("other")) == (["d/x", "f"], ["f/y"], "1")


def test_with_no_git_the_call_runs_and_undo_says_why_it_cannot(monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with pytest.warns(UserWarning, match="cannot be undone: git is not installed"):
        undo = turn(write("a", "1"))
    assert "git is not installed" in str(undo.undo())
    assert text("a") == "1"


@pytest.mark.parametrize("why", ["home folder", "more than 1 files"])
def test_a_home_or_a_huge_directory_is_not_copied(monkeypatch, why):
    monkeypatch.setenv("HOME", os.getcwd()) if "home" in why else monkeypatch.setattr(scan, "MAX_FILES", 1)
    sh("echo hush | tee diary letter")
    with pytest.warns(UserWarning, match=why):
        undo = turn(shell("echo 1 >a"), write("b", "2"))
    report = undo.undo()
    assert (report.removed, why in str(report), b"hush" in kept()) == (["b"], True, False)


def test_a_turn_that_only_reads_keeps_nothing():
    undo = turn(call("list_files"))
    assert (undo.last, undo.diff()) == (None, "")
    assert not (data_folder() / "undo").exists()


def test_snapshots_go_with_their_chat():
    sh("echo first >a; echo second >b")
    turn(shell("rm a"), name="one")
    other = turn(shell("rm b"), name="two")
    open_store().delete("one")
    assert b"first" not in kept()
    assert other.undo().restored == ["b"]
    open_store().delete_all("t")
    assert not list(data_folder().glob("undo/*/*"))


def test_old_snapshots_expire():
    sh("echo first >a")
    turn(write("a", "1"), name="old")
    for path in data_folder().glob("undo/**/*"):
        os.utime(path, (time.time() - 15 * 86_400,) * 2)
    new = turn(write("a", "2"), name="new")
    assert (opened(name="old")[1].last, b"first" in kept()) == (None, False)
    assert new.undo().restored == ["a"]


def test_a_lost_copy_costs_no_file():
    sh("echo 1 >a")
    undo = turn(shell("rm a; mkdir a"))
    for file in data_folder().glob("undo/*/git/objects/*/*"):
        file.unlink()
    assert undo.undo().left == {"a": "its copy is lost or damaged"}
    assert os.path.isdir("a")
