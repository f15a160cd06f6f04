import os
import re
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle import Agent, Retry, UsageError
from treadle.testing import ScriptedModel, call
from treadle.toolbox import decode_text, edit_file, list_files, read_file, search_files, workspace, write_file

KEY = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64 + "\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["£48", "Zoë\n“½ price” at 5 €", "<meta charset=latin-1>\n1°"])
def test_files_as_people_save_them(folder, text, encoding, line_end):
    saved = "\ufeff" * (encoding == "utf-16-be") + text.replace("\n", line_end)
    (folder / "a.txt").write_bytes(saved.encode(encoding))
    assert read_file("a.txt") == text


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_utf8_is_never_taken_for_anything_else(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("data", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\x7fELF\2\1\1\0", b"\x81\x8d\x8f"])
def test_binary_data_is_named_as_such(folder, data):
    (folder / "a.bin").write_bytes(data)
    with pytest.raises(Retry, match=r"a\.bin is binary"):
        read_file("a.bin")
    with pytest.raises(UsageError, match="The input is binary"):
        decode_text(data)


def test_pages_add_up_to_the_file(folder):
    lines = [f"line {number} \f" + "x" * (30_000 if number == 900 else 40) for number in range(2000)]
    (folder / "long.txt").write_text("\n".join(lines) + "\n")
    read, start = [], [None, "1"]
    while start:
        *page, footer = read_file("long.txt", int(start[1])).split("\n")
        assert len(page) == 1 or len("\n".join(page)) <= 20_000
        read += page
        start = re.search(r"start_line=(\d+)", footer)
    assert read == lines
    with pytest.raises(Retry, match="ends at line 2000"):
        read_file("long.txt", 2001)


def test_an_empty_file_says_so(folder):
    (folder / "a.txt").touch()
    assert read_file("a.txt") == "a.txt is empty."


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("notes.txt", "notes.txt does not exist"),
        (".", "is a folder"),
        ("pipe", "not a regular file"),
        ("loop", "not a regular file"),
        ("huge", "larger than 64 MB"),
        ("a\0b", "NUL"),
        ("\ud800", "cannot hold"),
        ("x" * 300, "too long"),
    ],
    ids=ascii,
)
def test_what_cannot_be_read_is_explained(folder, path, message):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    with open("huge", "wb") as file:
        file.truncate(workspace.MAX_FILE_BYTES + 1)
    with pytest.raises(Retry, match=message):
        read_file(path)


@pytest.mark.parametrize(
    "path",
    ["../project-2/a.txt", "{outside}/a.txt", "link.txt", "door/a.txt", "door/../project-2/a.txt", "~/a.txt"],
)
@pytest.mark.parametrize(
    "use",
    [
        read_file,
        list_files,
        lambda path: search_files("private", path),
        lambda path: write_file(path, "new"),
        lambda path: edit_file(path, "private", "new"),
    ],
)
def test_every_file_tool_stays_in_the_working_directory(folder, monkeypatch, use, path):
    outside = folder.with_name("project-2")
    outside.mkdir()
    monkeypatch.setenv("HOME", str(outside))
    (outside / "a.txt").write_text("private")
    os.symlink(outside / "a.txt", "link.txt")
    os.symlink(outside, "door")
    with pytest.raises(Retry, match="outside the working directory"):
        use(path.format(outside=outside))
    assert (outside / "a.txt").read_text() == "private"


def test_a_link_cannot_hide_behind_a_loop(folder):
    (folder.parent / "a.txt").write_text("private")
    os.symlink("loop", "loop")
    os.symlink("..", "door")
    with pytest.raises(Retry):
        read_file("loop/../door/a.txt")


def test_links_and_absolute_paths_that_stay_inside_work(folder):
    (folder / "a.txt").write_text("hello")
    os.symlink("a.txt", "link.txt")
    assert (
        read_file("link.txt") == read_file(str(folder / "a.txt")) == read_file("../project/a.txt") == "hello"
    )


def asks_first(path):
    result = Agent(ScriptedModel([call("read_file", path=path), "Done."]), tools=[read_file]).run("Read it.")
    return result.stop_reason == "approval"


SECRETS = [".env", ".ENV", "api/.env.local", "prod.env", ".env~", "id_ed25519", "tls.key", ".ssh/deploy"]
SECRETS += [".aws/config", ".netrc", ".npmrc", "secrets.yaml", "credentials.json", ".git/config"]
ORDINARY = [".env.example", "id_rsa.pub", "environment.yml", "secrets.py", "keys.md", ".env/lib/a.py"]


@pytest.mark.parametrize("path", SECRETS + ORDINARY)
def test_secrets_need_approval_and_are_never_searched(folder, path):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_text("VALUE=hunter2")
    assert asks_first(path) == (path in SECRETS)
    assert ("hunter2" in search_files("VALUE", path)) == (path in ORDINARY)


def test_a_link_to_a_secret_is_a_secret(folder):
    (folder / ".env").write_text("VALUE=hunter2")
    os.symlink(".env", "readme.txt")
    assert asks_first("readme.txt")
    assert "hunter2" not in search_files("VALUE") + search_files("VALUE", "readme.txt")


@pytest.mark.parametrize("data", [KEY.encode(), KEY.encode("utf-16"), ascii({"key": KEY}).encode()])
def test_a_private_key_is_a_secret_under_any_name(folder, data):
    (folder / "notes.txt").write_bytes(data)
    assert asks_first("notes.txt")
    assert "AAAAA" not in search_files("AAAA")


def test_a_search_does_not_say_whether_a_secret_matched(folder):
    (folder / ".env").write_text("VALUE=hunter2")
    assert search_files("hunter2") == search_files("hunter3").replace("3", "2")


def test_an_open_database_is_left_alone():
    with closing(sqlite3.connect("chats.db")) as database:
        database.executescript("pragma journal_mode=wal; create table a (b)")
        for name in ["chats.db", "chats.db-wal", "chats.db-shm"]:
            with pytest.raises(Retry, match="part of a database"):
                read_file(name)
