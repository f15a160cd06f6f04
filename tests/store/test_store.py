"""What every store does, on SQLite and on Postgres."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import fields
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from store.postgres_server import server
from store.samples import EVERY_KIND

from treadle import Call, ChatBusy, Passage, Reply, Said, StopReason, StoreError, UsageError
from treadle.core import entries as e
from treadle.store import FORMAT, Disconnected, from_json, open_store, to_json


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    return str(tmp_path / "chats.db") if request.param == "sqlite" else server().new_database()


@pytest.fixture
def store(where):
    opened = open_store(where)
    yield opened
    opened.close()


def save(store, name, *entries):
    for position, entry in enumerate(entries, len(store.read(name))):
        store.append(name, position, entry)


def comes_free(store, name):
    """Postgres takes a moment to see that a client has gone."""
    for _ in range(400):
        with suppress(ChatBusy), store.hold(name):
            return True
        time.sleep(0.05)
    return False


def names(chats):
    return [chat.name for chat in chats]


def test_every_kind_of_entry_comes_back_the_same(store):
    assert {type(entry) for entry in EVERY_KIND} == set(get_args(e.Entry))
    save(store, "a", *EVERY_KIND)
    store.close()
    assert store.read("a") == EVERY_KIND
    assert store.read("a", 14) == EVERY_KIND[14:]
    assert store.read("a")[15].reason is StopReason.DONE
    assert store.read("other") == []


def test_what_a_tool_returned_is_not_saved():
    assert to_json(e.Finished("1", "5", value=object())) == {
        "type": "finished",
        "call_id": "1",
        "content": "5",
    }


def test_no_entry_has_a_field_that_hides_its_type():
    assert all(field.name != "type" for kind in get_args(e.Entry) for field in fields(kind))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.dictionaries(
        st.sampled_from(["type", "native", "a"]),
        st.recursive(
            st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
            lambda inner: st.lists(inner) | st.dictionaries(st.just("type") | st.text(), inner),
            max_leaves=8,
        ),
    )
)
def test_any_arguments_survive(arguments):
    entry = Reply((Call("1", "f", arguments, native=arguments),))
    assert from_json(json.loads(json.dumps(to_json(entry)))) == entry


def test_only_one_writer_gets_each_position(store):
    def attempt(writer):
        try:
            store.append("a", 0, e.Started(str(writer)))
        except ChatBusy:
            return None
        return e.Started(str(writer))

    with ThreadPoolExecutor(8) as pool:
        assert [entry for entry in pool.map(attempt, range(16)) if entry] == store.read("a")


def test_a_hold_keeps_out_other_threads_and_only_from_that_chat(store):
    def attempt(name):
        with store.hold(name):
            return name

    with store.hold("a"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(attempt, "b").result() == "b"
        assert isinstance(pool.submit(attempt, "a").exception(), ChatBusy)
        with pytest.raises(ChatBusy):
            store.delete("a")
    assert attempt("a") == "a"


def test_a_hold_keeps_out_other_processes_until_its_own_is_killed(store, where):
    program = (
        "import sys, treadle.store as s\nwith s.open_store(sys.argv[1]).hold('a'): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", program, where], stdin=-1, stdout=-1) as holder:
        assert holder.stdout.readline()
        with pytest.raises(ChatBusy), store.hold("a"):
            pass
        holder.kill()
        holder.wait()
    assert comes_free(store, "a")


def test_chats_are_listed_by_last_use_with_their_titles(store):
    save(
        store,
        "old",
        e.Began(),
        Said(("A note",), by="treadle"),
        Said(("A file", "  First\nquestion ")),
        Said(("Next",)),
    )
    save(store, "new", Said(("x" * 500,)))
    store.describe("empty", owner="ann")
    assert names(store.chats()) == ["new", "old"]
    save(store, "old", e.Began())
    old, new = store.chats()
    assert (old.title, len(new.title)) == ("First question", 80)
    assert (old.created, old.updated) == (store.records("old")[0][0], store.records("old")[-1][0])
    assert store.chats(limit=1) == [old] == [store.info("old")]
    assert (store.info("empty").owner, store.info("missing")) == ("ann", None)


def test_describing_changes_only_what_is_given(store):
    save(store, "a", e.Began())
    save(store, "b", e.Began())
    store.describe("a", directory="/caf\udce9", settings={"model": "local"})
    store.describe("a", owner="ann")
    assert names(store.chats(directory="/caf\udce9", owner="ann")) == ["a"]
    assert store.chats(owner="") == store.chats(directory="/other") == []
    assert (store.info("a").settings, store.info("b").settings) == ({"model": "local"}, {})


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("ÉCOLE", ["trip"]),
        ("paris école", ["trip"]),
        ("paris sure", []),
        ("TRI", ["trip"]),
        ("100%", ["odds"]),
        ("1_0", []),
        ("\\", ["odds"]),
        ("\0", ["odds"]),
        ("passage", []),
        ("' OR 1=1 --", []),
    ],
)
def test_search_looks_at_what_was_said(store, search, expected):
    save(store, "trip", Said(("Find an école, 100 m away",)), Reply((Passage("In Paris."),)))
    save(store, "odds", Said(("100% sure \0",)))
    assert names(store.chats(search=search)) == expected


def test_what_was_taken_back_is_neither_a_title_nor_found(store):
    save(store, "a", Said(("Oops",)), Reply((Passage("Hm"),)), Said(("Two",)), e.TakenBack())
    assert (names(store.chats(search="oops hm")), store.chats(search="two")) == (["a"], [])
    save(store, "a", e.TakenBack(), Said(("Hello",)))
    assert (store.info("a").title, store.chats(search="hm")) == ("Hello", [])


def test_a_deleted_chat_cannot_grow_a_tail(store):
    save(store, "a", e.Began(), Said(("hi",)))
    save(store, "b", e.Began())
    store.describe("a", owner="ann")
    store.delete("a")
    with pytest.raises(StoreError, match="deleted"):
        store.append("a", 2, e.Began())
    assert (store.read("a"), store.info("a"), names(store.chats())) == ([], None, ["b"])


def test_a_newer_format_is_refused(store):
    store.database.execute("UPDATE treadle_format SET version = ?", [FORMAT + 1])
    store.close()
    with pytest.raises(StoreError, match="newer Treadle"):
        store.append("a", 0, e.Began())


def test_a_damaged_entry_is_an_error(store):
    save(store, "a", e.Began())
    store.database.execute("UPDATE treadle_entries SET entry = ?", ['{"type": "os.system"}'])
    with pytest.raises(StoreError, match="damaged"):
        store.read("a")


@pytest.mark.parametrize("name", ["", "a\0", "\udc80", "x" * 501, 7])
def test_unusable_names_are_refused(tmp_path, name):
    with pytest.raises(UsageError, match="name"):
        open_store(tmp_path / "chats.db").read(name)


@pytest.mark.parametrize("where", ["", ":memory:", "mysql://localhost/chats"])
def test_unusable_places_are_refused(where):
    with pytest.raises(UsageError, match="postgresql://"):
        open_store(where)


def test_a_postgres_password_is_never_shown():
    url = server().url("missing").replace("treadle@", "treadle:hunter2@")
    with pytest.raises(StoreError, match="does not exist") as caught:
        open_store(url).chats()
    assert "hunter2" not in str(caught.value)


def test_what_postgres_has_saved_outlasts_its_crash():
    url = server().new_database()
    store = open_store(f"{url}?options=-csynchronous_commit%3Doff")
    save(store, "a", *[e.Began()] * 5)
    server().crash()
    try:
        with pytest.raises(Disconnected):
            store.read("a")
    finally:
        server().start()
    assert store.read("a") == [e.Began()] * 5


def test_a_lease_also_ends_the_holds_of_a_later_connection():
    url = server().new_database()
    silent, other = open_store(url), open_store(f"{url}?application_name=other")
    silent.database.lease(1)
    silent.close()
    with silent.hold("a"):
        assert comes_free(other, "a")


def test_a_chat_goes_on_after_postgres_hung_up():
    url = server().new_database()
    store = open_store(url)
    with store.hold("a"):
        store.chats()
    with server().psycopg.connect(url) as other:
        other.execute(
            """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )
    with store.hold("a"):
        save(store, "a", e.Began())
    assert store.read("a") == [e.Began()]


@pytest.mark.parametrize("only", [{}, {"owner": "0"}, {"search": "chat1"}])
def test_a_limit_gives_the_start_of_the_whole_list(store, only, monkeypatch):
    monkeypatch.setattr("treadle.store.listing._ALSO_TRIED", 2)
    for turn in range(40):
        save(store, name := f"chat{turn * turn % 23}", Said(("Hello",)))
        store.describe(name, owner=str(turn % 4))
    whole = store.chats(**only)
    for limit in (0, 1, 3, 50):
        assert store.chats(**only, limit=limit) == whole[:limit]
