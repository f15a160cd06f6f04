"""The SQLite store as a file on someone's disk."""

import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from treadle import Said, StoreError
from treadle.core.entries import Began, Finished, Nested, Started
from treadle.store import open_store


@pytest.fixture
def path(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store" / "chats.db"


def python(program, *arguments):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stdin=subprocess.PIPE, text=True)


@pytest.mark.parametrize("made_first", [False, True])
def test_only_the_owner_can_read_any_of_its_files(path, made_first):
    if made_first:
        path.touch(0o644)
    store = open_store(path)
    with store.hold("../a"):
        store.append("../a", 0, Began())
        modes = [file.stat().st_mode & 0o777 for file in path.parent.iterdir()]
    assert modes == [0o600] * 4
    store.close()
    assert list(path.parent.iterdir()) == [path]


def someone_elses(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE invoices (total)")


def cut_short(path):
    with closing(open_store(path)) as store:
        store.append("a", 0, Said(("x" * 50_000,)))
    os.truncate(path, 6000)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (someone_elses, "not a Treadle store"),
        (lambda path: path.write_text("x"), "not a Treadle store"),
        (lambda path: path.write_text("Dear diary\n" * 999), "not a Treadle store"),
        (cut_short, "damaged"),
    ],
)
def test_a_file_that_is_not_a_sound_store_is_left_alone(path, make, message):
    make(path)
    before = path.read_bytes(), path.stat().st_mode
    with pytest.raises(StoreError, match=message), open_store(path).hold("a"):
        pass
    assert (path.read_bytes(), path.stat().st_mode) == before
    assert list(path.parent.iterdir()) == [path]


def test_a_folder_in_its_place_is_an_error(path):
    with pytest.raises(StoreError, match=path.parent.name):
        open_store(path.parent).chats()


def test_a_start_waits_for_the_disk_and_other_entries_do_not(path):
    store = open_store(path)
    store.append("a", 0, Began())
    statements = []
    store.database._connection.set_trace_callback(statements.append)
    waited = []
    for position, entry in enumerate([Started("1"), Finished("1", ""), Nested("2", 0, Started("3"))], 1):
        statements.clear()
        store.append("a", position, entry)
        waited.append(statements[0] == "PRAGMA synchronous = FULL")
    assert waited == [True, False, True]


def test_a_full_disk_is_a_clear_error_and_the_chat_goes_on_afterwards(path):
    program = """
import itertools, resource, sys, treadle, treadle.store
store, entry = treadle.store.open_store(sys.argv[1]), treadle.Said(("x" * 9000,))
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, most))
try:
    for position in itertools.count():
        store.append("a", position, entry)
except treadle.StoreError as error:
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    store.append("a", position, entry)
    print(position + 1, error)
"""
    saved, message = python(program, path).communicate()[0].split(" ", 1)
    assert "the disk is full" in message
    assert len(open_store(path).read("a")) == int(saved) > 2


def test_a_deleted_chat_leaves_no_trace(path):
    store = open_store(path)
    store.describe("secret-name", directory="/secret")
    for position in range(300):
        store.append("secret-name", position, Said(("secret " * position * 3,)))
        store.append("kept", position, Said(("public " * position,)))
    store.delete("secret-name")
    with python(
        "import glob, sys; print(*(open(f, 'rb').read().count(b'secret') for f in glob.glob(sys.argv[1])))",
        f"{path}*",
    ) as search:
        assert search.stdout.read().split() == ["0"] * 3
    assert len(store.read("kept")) == 300


def test_nothing_is_saved_to_a_file_that_was_removed(path):
    store = open_store(path)
    store.append("a", 0, Began())
    for file in path.parent.iterdir():
        file.unlink()
    store.append("b", 0, Began())
    store.close()
    assert [chat.name for chat in store.chats()] == ["b"]


def test_processes_can_create_it_at_the_same_moment(path):
    program = """
import sys, treadle, treadle.store, treadle.store.sqlite
print(flush=True), sys.stdin.read()
treadle.store.open_store(sys.argv[1]).append(sys.argv[2], 0, treadle.Said(("hi",)))
"""
    processes = [python(program, path, number) for number in range(6)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    for process in processes:
        with process:
            assert process.wait() == 0
    assert len(open_store(path).chats()) == 6


def test_a_child_forked_by_a_tool_does_not_keep_the_hold(path):
    program = """
import os, sys, treadle.store
with treadle.store.open_store(sys.argv[1]).hold("a"):
    if not os.fork():
        print("forked", flush=True)
    sys.stdin.read()
"""
    with python(program, path) as parent:
        assert parent.stdout.readline()
        parent.kill()
        parent.wait()
        with open_store(path).hold("a"):
            pass


@pytest.mark.parametrize("chats", [200, pytest.param(10_000, marks=pytest.mark.slow)])
def test_open_files_do_not_grow_with_chats(path, chats):
    open_store(path).chats(limit=1)
    before = len(os.listdir("/dev/fd"))
    for number in range(chats):
        with open_store(path).hold(str(number)):
            open_store(path).append(str(number), 0, Said((f"Question {number}.",)))
        if number < 10:
            open_store(path).chats()
    assert len(os.listdir("/dev/fd")) <= before
    assert len(os.listdir(path.parent)) == 3
    assert [chat.name for chat in open_store(path).chats(search="question 199.", limit=1)]


def test_the_default_is_in_the_users_data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    open_store(None).append("a", 0, Began())
    assert (tmp_path / "treadle" / "chats.db").is_file()
    assert (tmp_path / "treadle").stat().st_mode & 0o777 == 0o700


def test_a_write_that_waits_for_another_process_holds_up_no_read(path):
    store, trying = open_store(path), threading.Event()
    store.append("a", 0, Said(("One",)))
    store.database._connection.set_trace_callback(lambda _: trying.set())
    with closing(sqlite3.connect(path)) as other, ThreadPoolExecutor() as pool:
        other.execute("BEGIN IMMEDIATE")
        write = pool.submit(store.append, "a", 1, Said(("Two",)))
        assert trying.wait(20) and len(store.read("a")) == 1 and not write.done()
        other.rollback()
        write.result()
    assert len(store.read("a")) == 2


def test_a_long_search_holds_up_no_write(path, monkeypatch):
    store, searching, free, connect = open_store(path), threading.Event(), threading.Event(), sqlite3.connect

    def slow_like(*_):
        searching.set()
        return free.wait(20)

    def connect_slowly(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.create_function("like", 3, slow_like)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect_slowly)
    store.append("a", 0, Said(("One",)))
    with ThreadPoolExecutor() as pool:
        search = pool.submit(store.chats, search="one")
        assert searching.wait(20)
        store.append("b", 0, Said(("Two",)))
        assert not search.done()
        free.set()
        assert [chat.name for chat in search.result()] == ["a"]


def test_a_file_that_stays_locked_is_an_error(path, monkeypatch):
    monkeypatch.setattr("treadle.store.sqlite.PATIENCE", 0.01)
    store = open_store(path)
    store.append("a", 0, Said(("One",)))
    with closing(sqlite3.connect(path)) as other, pytest.raises(StoreError, match="locked"):
        other.execute("BEGIN IMMEDIATE")
        store.append("a", 1, Said(("Two",)))
