import errno
import os
import random
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from treadle import Agent, Call, Retry, ToolStarted, tool, toolbox
from treadle.secrets import MASK
from treadle.testing import ScriptedModel, call
from treadle.toolbox import edit_file, preview, previews, tool_set, write_file

FILE = Path("a.txt")


def previewed(name, /, **arguments):
    return preview(Call("1", name, arguments), getattr(toolbox, name, None))


def test_writing_makes_folders_and_leaves_nothing_else():
    assert write_file("new/deep/a.txt", "é\r\n") == "Wrote new/deep/a.txt."
    assert Path("new/deep/a.txt").read_bytes() == "é\r\n".encode()
    assert os.listdir("new/deep") == ["a.txt"]


def test_a_link_and_the_permissions_survive():
    FILE.write_text("old")
    FILE.chmod(0o750)
    os.symlink(FILE, "link")
    write_file("link", "new")
    assert (FILE.read_text(), FILE.stat().st_mode & 0o777, os.path.islink("link")) == ("new", 0o750, True)


def test_a_full_disk_leaves_the_old_file_whole(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    FILE.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Retry, match="No space left"):
        write_file("a.txt", "new")
    assert (os.listdir(), FILE.read_text()) == (["a.txt"], "old")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (".git/hooks/pre-commit", "version control"),
        ("sub/.GIT/config", "version control"),
        ("hooks/pre-commit", "version control"),
        ("pipe", "not a regular file"),
        (".", "folder"),
        ("new/", "folder"),
        ("locked", "read-only"),
        ("locked/a.txt", "Cannot use"),
    ],
)
def test_what_must_not_be_written(path, message):
    os.makedirs(".git/hooks")
    os.symlink(".git/hooks", "hooks")
    os.mkfifo("pipe")
    Path("locked").touch(0o444)
    with pytest.raises(Retry, match=message):
        write_file(path, "new")
    assert os.listdir(".git/hooks") == []


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [
        ("", "utf-8"),
        ("", "cp1252"),
        *(("\ufeff", f"utf-{n}") for n in ["8", "16-le", "16-be", "32-le", "32-be"]),
    ],
)
def test_an_edit_keeps_every_other_byte(bom, encoding, end):
    def saved(middle):
        return f"{bom}£1 \t\r\nodd\n{middle.replace('|', end)}{end}\r\nlast é".encode(encoding)

    FILE.write_bytes(saved("one|two"))
    edit_file("a.txt", "one\ntwo", "1\n€ \\1\n2", "cp1252" if encoding == "cp1252" else "")
    assert FILE.read_bytes() == saved("1|€ \\1|2")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("bom", "encoding"),
    [("", "utf-8"), ("", "cp1252"), *(("\ufeff", f"utf-{n}") for n in ["8", "16-le", "16-be"])],
)
def test_overwriting_changes_only_the_lines_that_its_diff_shows(bom, encoding, end):
    def saved(middle):
        return f"{bom}£1|odd\r\n{middle}|last é|".replace("|", end).encode(encoding)

    FILE.write_bytes(saved("old"))
    write_file("a.txt", "£1\nodd\nnew\nnewer\nlast é\n")
    assert FILE.read_bytes() == saved("new|newer")


KEYS = "A_API_KEY=made1up2key3\r\nB_TOKEN=other4made5up6\r\ndebug=0\r\n"


def test_writing_a_mask_back_keeps_the_key_that_it_stands_for():
    FILE.write_bytes(KEYS.encode())
    first, second, _ = toolbox.read_file("a.txt").splitlines()
    assert (first, second) == (f"A_API_KEY={MASK}", f"B_TOKEN={MASK}")
    write_file("a.txt", f"{second}\n{first}\ndebug=1\n")
    edit_file("a.txt", f"{first}\ndebug=1", f"debug=2\n{first}")
    assert FILE.read_bytes() == b"B_TOKEN=other4made5up6\r\ndebug=2\r\nA_API_KEY=made1up2key3\r\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda: write_file("a.txt", f"C_API_KEY={MASK}\n"),
        lambda: write_file("copy.txt", f"A_API_KEY={MASK}\n"),
        lambda: edit_file("a.txt", "debug=0", f"debug={MASK}"),
        lambda: edit_file("a.txt", f"KEY={MASK[:5]}", "KEY="),
        lambda: edit_file("a.txt", f"KEY={MASK}", f"KEY={MASK}"),
        lambda: edit_file("a.txt", "A_API_KEY=", "plain "),
        lambda: edit_file("a.txt", "KEY=m", "KEY=x"),
    ],
)
def test_a_change_that_would_spoil_copy_or_reveal_a_key_is_refused(change):
    FILE.write_bytes(KEYS.encode())
    with pytest.raises(Retry):
        change()
    assert (os.listdir(), FILE.read_bytes()) == (["a.txt"], KEYS.encode())


def acl(user):
    """As Linux stores it: the owner and this user may write, and others nothing."""
    rules = [(1, 6, -1), (2, 6, user), (4, 0, -1), (16, 6, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *rule) for rule in rules)


@pytest.mark.parametrize("own", [True, False])
def test_a_file_keeps_its_acl_and_gains_none(own):
    FILE.write_text("old")
    try:
        os.setxattr(".", "system.posix_acl_default", acl(1234))
    except (AttributeError, OSError):
        pytest.skip("There are no ACLs here.")
    kept = {"system.posix_acl_access": acl(4321)} if own else {}
    for name, value in kept.items():
        os.setxattr(FILE, name, value)
    os.utime(FILE, (1, 1))
    edit_file("a.txt", "old", "new")
    assert {name: os.getxattr(FILE, name) for name in os.listxattr(FILE) if "acl" in name} == kept
    assert FILE.stat().st_mtime > 1


def writer(*replies, **options):
    return Agent(ScriptedModel([*replies, "Done."]), tools=[write_file, edit_file], **options)


OVERWRITE = call("write_file", path="a.txt", content="the model's")


@pytest.mark.parametrize("before", ["old", None])
@pytest.mark.parametrize("when", ["before the yes", "after the yes"])
def test_a_file_saved_while_the_question_waits_is_asked_about_again(driver, tmp_path, before, when):
    if before:
        FILE.write_text(before)
    agent = writer(OVERWRITE)
    [waiting] = driver.run(agent.chat("a", store=tmp_path / "db"), "Go.").pending
    steps = [
        lambda: FILE.write_text("by hand"),
        lambda: agent.chat("a", store=tmp_path / "db").approve(waiting),
    ]
    for step in steps if when == "before the yes" else reversed(steps):
        step()
    chat = agent.chat("a", store=tmp_path / "db")
    [again] = driver.resume(chat).pending
    assert (FILE.read_text(), "has changed" in again.warning) == ("by hand", True)
    assert "-by hand" in preview(again, write_file)
    chat.approve(again)
    assert driver.resume(chat).ok and FILE.read_text() == "the model's"


@pytest.mark.parametrize("when", ["during the question", "at the last moment"])
def test_a_file_saved_just_before_the_write_is_kept_and_the_model_is_told(driver, when):
    def approve(_):
        if when == "during the question":
            FILE.write_text("by hand")
        return True

    def on_event(event):
        if isinstance(event, ToolStarted) and when == "at the last moment":
            FILE.write_text("by hand")

    FILE.write_text("old")
    [refused] = driver.stream(writer(OVERWRITE, approve=approve), "Go.", on_event)[-1].calls
    assert (FILE.read_text(), "changed after" in refused.content) == ("by hand", True)


def test_an_earlier_call_of_the_reply_voids_an_approval_of_its_file_only(driver):
    FILE.write_text("old")
    edit = call("edit_file", path="./a.txt", old_text="old", new_text="edited")
    chat = writer([edit, call("write_file", path="b.txt", content="b"), OVERWRITE]).chat()
    for waiting in driver.run(chat, "Go.").pending:
        chat.approve(waiting)
    assert [again.arguments for again in driver.resume(chat).pending] == [OVERWRITE.arguments]
    assert (FILE.read_text(), Path("b.txt").read_text()) == ("edited", "b")


def test_a_link_made_while_the_question_waits_voids_the_approval(driver):
    chat = writer(OVERWRITE).chat()
    chat.approve(driver.run(chat, "Go.").pending[0])
    os.symlink("elsewhere.txt", FILE)
    assert driver.resume(chat).pending and not os.path.exists("elsewhere.txt")


def test_there_is_no_appending_by_a_key_that_is_dropped(driver):
    FILE.write_text("old")
    appending = call("write_file", path="a.txt", content="more", mode="a")
    [refused] = driver.run(writer(appending, approve=True), "Go.").calls
    assert (FILE.read_text(), "'mode'" in refused.content) == ("old", True)


def test_an_edit_never_splits_a_crlf():
    FILE.write_bytes(b"a\r\nb\r\nc")
    edit_file("a.txt", "\nb\n", "\n")
    edit_file("a.txt", "c", "c\nd")
    assert FILE.read_bytes() == b"a\r\nc\r\nd"


def test_an_ascii_file_becomes_utf8():
    FILE.write_text("cafe")
    edit_file("a.txt", "e", "é")
    assert FILE.read_bytes() == "café".encode()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("b", "", "not in a.txt"),
        ("aa", "", "more than once"),
        ("", "x", "empty"),
        ("£", "→", "cannot hold '→'"),
    ],
)
def test_an_edit_that_is_unclear_changes_nothing(old, new, message):
    FILE.write_bytes(b"aaa \xa3")
    with pytest.raises(Retry, match=message):
        edit_file("a.txt", old, new, "cp1252")
    assert FILE.read_bytes() == b"aaa \xa3"


def test_edits_wait_for_approval_and_then_apply_in_order(driver):
    FILE.write_text("one")
    steps = [("one", "one two"), ("two", "two three")]
    edits = [call("edit_file", path="a.txt", old_text=old, new_text=new) for old, new in steps]
    chat = Agent(ScriptedModel([edits, "Done."]), tools=tool_set("files")).chat()
    result = driver.run(chat, "Count.")
    assert (result.stop_reason, FILE.read_text()) == ("approval", "one")
    while chat.pending:
        chat.approve(chat.pending[0])
        result = driver.resume(chat)
    assert (result.ok, FILE.read_text()) == (True, "one two three")


def test_a_preview_is_a_diff_and_changes_nothing():
    FILE.write_text("".join(f"{number}\n" for number in range(1, 21)), encoding="utf-16")
    before = FILE.read_bytes()
    diff = previewed("edit_file", path="a.txt", old_text="10", new_text="ten")
    assert diff == "--- a/a.txt\n+++ b/a.txt\n@@ -7,7 +7,7 @@\n 7\n 8\n 9\n-10\n+ten\n 11\n 12\n 13"
    assert previewed("write_file", path="b", content="hi\n") == "--- /dev/null\n+++ b/b\n@@ -0,0 +1 @@\n+hi"
    assert (os.listdir(), FILE.read_bytes()) == (["a.txt"], before)


def test_a_preview_names_the_file_that_would_really_change():
    FILE.write_text("old")
    os.symlink(FILE, "harmless.md")
    assert previewed("write_file", path="harmless.md", content="new").startswith("--- a/a.txt")


@pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
@pytest.mark.parametrize("seed", range(20))
def test_git_can_apply_a_preview(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(previews, "MAX_COMPARED_LINES", 2 if seed % 2 else 100)
    old = chance.choices(["a\n", "b\n", "@ 1 -2\n"], k=chance.randrange(30))
    new = old.copy()
    at = chance.randint(0, len(old))
    new[at : at + chance.randrange(3)] = ["new\n", *chance.choices(["a\n", "b\n"], k=chance.randrange(3))]
    FILE.write_text("".join(old))
    diff = previewed("write_file", path="a.txt", content="".join(new))
    subprocess.run(["git", "apply", "--unidiff-zero"], input=diff + "\n", text=True, check=True)
    assert FILE.read_text() == "".join(new)


def test_other_previews():
    FILE.write_bytes(b"a\r\n")
    assert "only the last line's end" in previewed("write_file", path="a.txt", content="a")
    assert previewed("write_file", path="a.txt", content="a\nb\n").endswith("\n a\n+b")
    for path in ("a.txt", "new.sh"):
        assert "\n+echo hi\r# ; touch x" in previewed(
            "write_file", path=path, content="echo hi\r# ; touch x\n"
        )
    assert previewed("run_shell", timeout=5, command="ls\nrm a") == "ls\nrm a"
    assert previewed("edit_file", path="missing", old_text="a", new_text="b") is None
    assert previewed("fetch_page", url="https://a.example") is None


def test_only_the_ready_tool_itself_is_previewed():
    call = Call("1", "write_file", {"path": "new.txt", "content": "x"})
    assert preview(call, tool(toolbox.write_file, timeout=5)).endswith("+x")
    for other in (None, tool(lambda path, content: None, name="write_file")):
        assert preview(call, other) is None


@pytest.mark.parametrize(
    ("start", "encoding", "new"),
    [("café\n".encode() + b"\xff\n", "utf-8", "José"), (b"\xc4\xe3\n", "gbk", "再见 5°C")],
)
def test_an_encoding_that_is_only_guessed_must_be_named_to_write_more_than_ascii(start, encoding, new):
    FILE.write_bytes(start + b"name=x")
    for change in (lambda: edit_file("a.txt", "=x", f"={new}"), lambda: write_file("a.txt", new)):
        with pytest.raises(Retry, match="Give the file's encoding="):
            change()
    assert edit_file("a.txt", "=x", "=y") == "Edited a.txt, as Windows-1252."
    assert f"+name={new}" in previewed(
        "edit_file", path="a.txt", old_text="=y", new_text=f"={new}", encoding=encoding
    )
    edit_file("a.txt", "=y", f"={new}", encoding)
    assert FILE.read_bytes() == start + f"name={new}".encode(encoding)


def test_hard_links_change_together_and_the_diff_names_them():
    FILE.write_text("a long old text")
    os.link(FILE, "twin")
    assert "+++ b/twin" in previewed("write_file", path="a.txt", content="new")
    write_file("a.txt", "new")
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"a.txt": "new", "twin": "new"}


def test_a_hard_link_to_a_file_out_of_reach_is_not_written(tmp_path_factory):
    FILE.write_text("old")
    os.link(FILE, tmp_path_factory.mktemp("outside") / "twin")
    with pytest.raises(Retry, match="hard link"):
        write_file("a.txt", "new")
    assert FILE.read_text() == "old"
