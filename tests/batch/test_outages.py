"""Postgres goes away at chosen moments. The batch runs in this process, so that the moment is exact."""

import os
import socket
import threading
from collections import Counter

import psycopg
import pytest
from batch.clerk import make_agent, note, noted
from dbos import DBOS
from dbos._sys_db import SystemDatabase
from sqlalchemy.exc import DBAPIError
from store.postgres_server import server

from treadle import StoreError
from treadle.batch import outage, run_batch
from treadle.batch.ledger import Ledger
from treadle.batch.queue import Queue
from treadle.core.entries import Started
from treadle.store import Disconnected, Store

pytestmark = pytest.mark.slow


@pytest.fixture
def url():
    return server().new_database()


@pytest.fixture
def run(url):
    def run(rows, agent=None, **options):
        return run_batch(agent or make_agent(), rows, "out.jsonl", database=url, **options)

    return run


@pytest.fixture
def before_first(monkeypatch):
    """Has `event` happen just before the first call of a function."""
    events = []

    def patch(owner, name, event):
        function = getattr(owner, name)

        def patched(*arguments, **options):
            monkeypatch.setattr(owner, name, function)
            events.remove(event)
            event()
            return function(*arguments, **options)

        events.append(event)
        monkeypatch.setattr(owner, name, patched)

    yield patch
    assert not events


def disconnect():
    raise Disconnected("The server closed the connection.")


@pytest.fixture
def crash():
    """Takes the server away for a second."""
    restart = threading.Timer(1, server().start)

    def crash():
        server().crash()
        restart.start()

    yield crash
    restart.join()


def test_a_row_that_was_claimed_and_not_yet_started_is_run(run, before_first, crash):
    before_first(SystemDatabase, "get_workflow_statuses", crash)
    assert run(["pay 1", "pay 2"]).ok
    assert sorted(noted("effects")) == ["pay 1", "pay 2"]


def test_a_row_that_ended_with_neither_its_result_nor_its_end_saved_gets_its_result(run, before_first, crash):
    before_first(Ledger, "finish", disconnect)
    before_first(SystemDatabase, "update_workflow_outcome", crash)
    assert run(["pay 1"]).ok
    assert (noted("effects"), len(noted("requests"))) == (["pay 1"], 2)


def test_an_interrupted_claim_does_not_keep_a_spent_batch_from_ending(run, before_first, crash):
    before_first(SystemDatabase, "get_workflow_statuses", crash)
    assert run(["say a"] * 3, concurrency=1, total_tokens=10).counts == {"done": 1, "token_budget": 2}


@pytest.mark.parametrize("for_good", [False, True])
def test_a_poller_meets_an_outage_without_a_traceback(run, before_first, monkeypatch, for_good):
    restart = threading.Timer(1, server().start)

    def reset():
        server().crash()
        if not for_good:
            restart.start()
        raise DBAPIError(None, None, psycopg.OperationalError(), connection_invalidated=True)

    ended = []
    monkeypatch.setattr(threading, "excepthook", ended.append)
    before_first(SystemDatabase, "start_queued_workflows", reset)
    if for_good:
        monkeypatch.setattr(outage, "PATIENCE", 0.5)
        with pytest.raises(StoreError, match="Cannot use"):
            run(["say a"])
        restart.start()
    else:
        assert run(["say a"]).ok
    restart.join()
    # Python prints nothing for a thread that exits.
    assert {thread.exc_type for thread in ended} == ({SystemExit} if for_good else set())


def test_what_a_tool_returns_during_an_outage_is_kept(run, results, crash):
    def pay(number: int) -> str:
        """Pay an invoice."""
        note("effects", number)
        crash()
        return "paid"

    assert run(["pay 1"], make_agent().replace(tools=[pay])).ok
    assert (noted("effects"), results()[0]["text"]) == (["1"], "paid")


@pytest.mark.parametrize(("saved_by", "effects"), [("itself", ["pay 1"]), ("another", [])])
def test_a_start_that_was_saved_unawares_lets_only_its_own_worker_run_the_tool(
    run, monkeypatch, saved_by, effects
):
    append = Store.append

    def unanswered(store, name, position, entry, saved):
        if not isinstance(entry, Started):
            return append(store, name, position, entry, saved)
        monkeypatch.setattr(Store, "append", append)
        append(store, name, position, entry, saved if saved_by == "itself" else saved + 0.001)
        return disconnect()

    monkeypatch.setattr(Store, "append", unanswered)
    assert run(["pay 1"]).ok
    assert noted("effects") == effects


def test_an_outage_after_the_last_row_does_not_fail_the_batch(run, before_first):
    before_first(Ledger, "stopped", disconnect)
    assert run(["say a"]).ok


@pytest.mark.filterwarnings("ignore:(?s).*SystemExit:pytest.PytestUnhandledThreadExceptionWarning")
def test_a_server_that_goes_for_good_during_a_recovery_ends_the_batch(run, before_first, monkeypatch):
    monkeypatch.setattr(outage, "PATIENCE", 0.5)
    monkeypatch.setattr(Queue, "taken", lambda queue, run: {1: "a dead worker"})
    before_first(DBOS, "recover_workflows", server().crash)
    try:
        with pytest.raises(StoreError, match="Cannot use"):
            run(["pay 1"], work=False)
    finally:
        server().start()


def test_a_damaged_chat_is_one_bad_row(run, url, results):
    rows = ["refund 1", "refund 2"]
    run(rows)
    with psycopg.connect(url) as connection:
        connection.execute(
            """UPDATE treadle_entries SET entry = '{'
            WHERE chat = (SELECT chat FROM treadle_rows WHERE number = 1)"""
        )
    assert run(rows, approve=[2]).counts == {"error": 1, "done": 1}
    assert "damaged" in results()[0]["error"]


@pytest.mark.parametrize("moment", ["before", "after"])
def test_every_kind_of_statement_may_lose_its_connection(run, results, monkeypatch, moment):
    """Ours and DBOS's, commits too. After one, the server has done the work and the client cannot know."""
    launched, cut, last = threading.Event(), {}, threading.local()

    def cutting(function, describe):
        def patched(self, *arguments, **options):
            connection, kind = describe(self, *arguments)
            mine = object()
            if not launched.is_set() or cut.setdefault(kind, mine) is not mine:
                return function(self, *arguments, **options)
            if moment == "after":
                function(self, *arguments, **options)
            with socket.socket(fileno=os.dup(connection.fileno())) as line:
                line.shutdown(socket.SHUT_RDWR)
            return execute(connection.cursor(), "SELECT 1")

        return patched

    def statement(cursor, sql, *_):
        last.kind = str(sql).partition(" IN (")[0]
        return cursor.connection, last.kind

    def commit(connection):
        return connection, f"COMMIT {getattr(last, 'kind', '')}"

    execute, launch = psycopg.Cursor.execute, DBOS.launch
    monkeypatch.setattr(psycopg.Cursor, "execute", cutting(execute, statement))
    monkeypatch.setattr(psycopg.Connection, "commit", cutting(psycopg.Connection.commit, commit))
    monkeypatch.setattr(DBOS, "launch", lambda: (launch(), launched.set()))
    rows = [f"pay {number}" for number in range(20)]
    assert run(rows, rate=60_000).ok
    assert [(line["prompt"], line["text"]) for line in results()] == [
        (f"pay {number}", f"paid {number}") for number in range(20)
    ]
    assert Counter(noted("effects")) == Counter(rows)
    assert len(cut) > 25
