import json
import os
import re
import sqlite3
import tracemalloc
from contextlib import closing
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle import Agent, Retry, UsageError
from treadle.secrets import MASK
from treadle.testing import ScriptedModel, call
from treadle.toolbox import decode_text, edit_file, list_files, read_file, search_files, write_file

KEY = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64 + "\n-----END PRIVATE KEY-----\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["£48", "Zoë\n“½ price” at 5 €", "<meta charset=latin-1>\n1°"])
def test_files_as_people_save_them(folder, text, encoding, line_end):
    saved = "\ufeff" * (encoding == "utf-16-be") + text.replace("\n", line_end)
    (folder / "a.txt").write_bytes(saved.encode(encoding))
    named = {"cp1252": "Windows-1252"}.get(encoding, encoding[:6].upper())
    note = "" if "utf-8" in encoding else f"\n[Read as {named}. If it looks wrong, give encoding=.]"
    assert read_file("a.txt") == text + note


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_utf8_is_never_taken_for_anything_else(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("data", [b"\x7fELF\x02\x01\0\0\0", b"\x7fELF\2\1\1\0", b"\x81\x8d\x8f"])
def test_binary_data_is_named_as_such(folder, data):
    (folder / "a.bin").write_bytes(data)
    with pytest.raises(Retry, match=r"a\.bin is binary"):
        read_file("a.bin")
    with pytest.raises(UsageError, match="The input is binary"):
        decode_text(data)


def pages(path):
    """Each page's text, got by doing what the page before said."""
    place = {}
    while True:
        page, note = re.fullmatch(r"(?s)(.*?)(?:\n\[(Line[^\n]*)\])?", read_file(path, **place)).groups("")
        yield page if "goes on" in note else page + "\n"
        place = {name: int(number) for name, number in re.findall(r"(start_\w+)=(\d+)", note)}
        if not place:
            return


@pytest.mark.parametrize("seed", range(25))
def test_pages_add_up_to_the_file(folder, seed):
    random = Random(seed)
    lengths = random.choices([0, 1, 40, 16_383, 16_384, 19_999, 20_000, 20_001, 32_768, 70_000], k=6)
    lines = ["".join(random.choices("ab é\f😀", k=length)) for length in lengths] + ["end"]
    (folder / "long.txt").write_bytes(random.choice(["\n", "\r\n", "\r"]).join(lines).encode())
    read = list(pages("long.txt"))
    assert "".join(read) == "\n".join(lines) + "\n"
    assert max(map(len, read)) <= 20_001


def test_a_place_past_the_end_is_an_error(folder):
    (folder / "a.txt").write_text("one\ntwo\nthree")
    assert read_file("a.txt", 2, 2) == "wo\nthree\n[Lines 2-3 of 3.]"
    for place, message in {(4, 1): "ends at line 3", (2, 9): "before column 9", (3, 9): "column 9"}.items():
        with pytest.raises(Retry, match=message):
            read_file("a.txt", *place)


@pytest.mark.parametrize("separator", ["\n", " "])
def test_a_large_file_is_paged_and_searched_in_little_memory(folder, separator):
    with open("big.log", "w") as file:
        for _ in range(70):
            file.write(("x" * 1023 + separator) * 1024)
        file.write("the needle")
    search_files("x", "*.none")  # What is imported on first use does not count.
    tracemalloc.start()
    try:
        found = search_files("needle", "big.log")
        page = read_file("big.log", *((71_681, 1) if separator == "\n" else (1, 70 * 2**20 + 1)))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        os.remove("big.log")
    assert found.startswith("big.log:71681: " if separator == "\n" else "big.log:1: ")
    assert found.endswith("the needle")
    assert page.startswith("the needle\n")
    assert peak < 3 * 2**20


def test_an_encoding_that_is_not_utf8_is_said_and_can_be_named(folder):
    (folder / "a.txt").write_bytes("你好".encode("gbk"))
    assert read_file("a.txt") == "ÄãºÃ\n[Read as Windows-1252. If it looks wrong, give encoding=.]"
    assert "a.txt: Read as Windows-1252" in search_files("你好")
    assert read_file("a.txt", encoding="gbk") == "你好"
    assert search_files("你好", encoding="gbk") == "a.txt:1: 你好"
    assert decode_text("你好".encode("gbk"), encoding="gbk") == "你好"
    with pytest.warns(UnicodeWarning, match="read as Windows-1252"):
        assert decode_text(b"\xa348") == "£48"
    with pytest.raises(UsageError, match="not in utf-8"):
        decode_text(b"\xa348", encoding="utf-8")


@pytest.mark.parametrize("use", [read_file, lambda path, **named: search_files("a", **named)])
@pytest.mark.parametrize("encoding", ["klingon", "zip", "a\0"], ids=ascii)
def test_an_unknown_encoding_is_an_error(folder, use, encoding):
    (folder / "a.txt").write_text("a")
    with pytest.raises(Retry, match="no encoding called"):
        use("a.txt", encoding=encoding)


def test_a_stray_byte_is_never_passed_off_as_text(folder):
    (folder / "a.txt").write_bytes("Zoë ".encode() + b"\xff")
    assert "Read as Windows-1252" in read_file("a.txt")
    assert read_file("a.txt", encoding="utf-8").startswith("Zoë \ufffd\n[Read as UTF-8, with \ufffd for")


@pytest.mark.parametrize("padding", [2**16 - 2, 2**16 - 1, 2**16, 200_000])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_encoding_does_not_depend_on_where_the_first_accent_is(folder, padding, encoding):
    (folder / "a.txt").write_bytes(("\n" * padding + "€5").encode(encoding))
    assert read_file("a.txt", padding + 1).startswith("€5\n")


@pytest.mark.parametrize(
    ("name", "asked"),
    [("Shot 9.41\u202fPM.txt", "Shot 9.41 PM.txt"), ("Cafe\u0301/Bob\u2019s.txt", "café/Bob's.txt")],
    ids=ascii,
)
@pytest.mark.parametrize("use", [read_file, list_files, lambda path: search_files("a", path)])
def test_a_name_that_only_looks_the_same_gets_a_hint(folder, use, name, asked):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("a")
    with pytest.raises(Retry, match="does not exist") as failure:
        use(asked)
    assert json.loads(str(failure.value).partition("similar name: ")[2]) == name


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (b"PK\3\4\x14\0", "a ZIP archive"),
    ],
)
@pytest.mark.parametrize("encoding", ["", "latin-1"])
def test_a_known_format_is_named(folder, data, kind, encoding):
    (folder / "a").write_bytes(data)
    for use in read_file, lambda path, encoding: search_files("obj", path, encoding):
        with pytest.raises(Retry, match=f"a is binary: it is {kind}"):
            use("a", encoding=encoding)
    with pytest.raises(UsageError, match=kind):
        decode_text(data, encoding=encoding)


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
        ("a\0b", "NUL"),
        ("\ud800", "cannot hold"),
        ("x" * 300, "too long"),
    ],
    ids=ascii,
)
def test_what_cannot_be_read_is_explained(folder, path, message):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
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


def asks_first(path, **more):
    agent = Agent(ScriptedModel([call("read_file", path=path, **more), "Done."]), tools=[read_file])
    return agent.run("Read it.").stop_reason == "approval"


SECRETS = [".env", ".ENV", "api/.env.local", "prod.env", ".env~", "id_ed25519", "tls.key", ".ssh/deploy"]
SECRETS += [".aws/config", ".netrc", ".npmrc", "secrets.yaml", "credentials.json", ".git/config"]
SECRETS += ["kaggle.json", "api_key.txt", "openai-key.txt"]
ORDINARY = [".env.example", "id_rsa.pub", "environment.yml", "secrets.py", "keys.md", ".env/lib/a.py"]
ORDINARY += ["monkey.txt", "tokens.json"]


@pytest.mark.parametrize("path", SECRETS + ORDINARY)
def test_secrets_need_approval_and_are_never_searched(folder, path):
    (folder / path).parent.mkdir(parents=True, exist_ok=True)
    (folder / path).write_text("VALUE=hunter2")
    assert asks_first(path) == (path in SECRETS)
    assert ("hunter2" in search_files("VALUE", os.path.dirname(path))) == (path in ORDINARY)


def test_a_link_to_a_secret_is_a_secret(folder):
    (folder / ".env").write_text("VALUE=hunter2")
    os.symlink(".env", "readme.txt")
    assert asks_first("readme.txt")
    assert "hunter2" not in search_files("VALUE")
    with pytest.raises(Retry, match="not searched"):
        search_files("VALUE", "readme.txt")


@pytest.mark.parametrize("data", [KEY.encode(), KEY.encode("utf-16"), ascii({"key": KEY}).encode()])
def test_a_private_key_is_masked_under_any_name(folder, data):
    (folder / "notes.txt").write_bytes(data)
    assert "AAAAA" not in search_files("AAAA") + read_file("notes.txt") + read_file("notes.txt", 1, 20)
    assert MASK in read_file("notes.txt")


def test_an_encoding_cannot_be_used_to_disguise_a_key(folder):
    (folder / "notes.txt").write_text(KEY)
    assert asks_first("notes.txt", encoding="cp037")
    assert not asks_first("notes.txt", encoding="shift_jis")
    with pytest.raises(Retry, match="cannot be told"):
        search_files(".", encoding="utf-16-le")


def test_a_search_does_not_say_whether_a_secret_matched(folder):
    (folder / ".env").write_text("VALUE=hunter2")
    assert search_files("hunter2") == search_files("hunter3").replace("3", "2")


def test_an_open_database_is_left_alone():
    with closing(sqlite3.connect("chats.db")) as database:
        database.executescript("pragma journal_mode=wal; create table a (b)")
        for name in ["chats.db", "chats.db-wal", "chats.db-shm"]:
            with pytest.raises(Retry, match="part of a database"):
                read_file(name)
