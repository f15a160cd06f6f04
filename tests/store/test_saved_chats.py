"""Named chats across processes, crashes and versions."""

import contextlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fakes.provider import Stall
from store import format_1
from store.postgres_server import server
from store.samples import EVERY_KIND

from treadle import Agent, ChatBusy, Said, StoreError, tool
from treadle.store import FORMAT, open_store
from treadle.testing import ScriptedModel, call

HERE = Path(__file__).parent


@pytest.fixture(params=["sqlite", "postgres"])
def where(request, tmp_path):
    return str(tmp_path / "chats.db") if request.param == "sqlite" else server().new_database()


def other_process(program, where):
    start = "import sys\nfrom treadle import *\nfrom treadle.testing import *\nwhere = sys.argv[1]\n"
    return subprocess.Popen([sys.executable, "-c", start + program, where], stdin=-1, stdout=-1, text=True)


@pytest.mark.parametrize("kills", [20, pytest.param(200, marks=pytest.mark.slow)])
def test_kills_lose_nothing_finished_and_repeat_no_side_effect(where, tmp_path, kills):
    printed = subprocess.check_output([sys.executable, HERE / "kills.py", where, tmp_path, str(kills)])
    assert int(printed.split()[0]) >= kills


def test_two_processes_take_turns_on_one_chat(where):
    program = """
def reply(request):
    print(flush=True)
    return input()
Agent(ScriptedModel([reply])).chat("shared", store=where).run("One")
"""
    chat = Agent(ScriptedModel(["Four"])).chat("shared", store=where)
    with other_process(program, where) as other:
        other.stdout.readline()
        with pytest.raises(ChatBusy):
            chat.run("Too soon")
        other.communicate("Two\n")
    chat.run("Three")
    assert [message.text for message in chat.transcript] == ["One", "Two", "Three", "Four"]


def test_another_process_can_answer_what_is_pending(where):
    sent = []

    @tool(approval=True)
    def send(to: str) -> str:
        """Send the letter."""
        sent.append(to)
        return "sent"

    model = ScriptedModel([[call("send", to="ann"), call("send", to="bob")], "Done."])
    chat = Agent(model, tools=[send]).chat("letters", store=where)
    assert chat.run("Write to both.").stop_reason == "approval"
    program = """
chat = Agent(ScriptedModel([])).chat("letters", store=where)
first, second = chat.pending
chat.approve(second)
chat.deny(first, "Not Ann.")
"""
    with other_process(program, where) as other:
        assert other.wait() == 0
    result = chat.resume()
    assert (result.text, sent) == ("Done.", ["bob"])
    assert "Not Ann." in result.calls[0].content


class Plain:
    """A store of the user's own, with only the three methods."""

    def __init__(self):
        self.chats = {}

    def read(self, name, start=0):
        return self.chats.get(name, [])[start:]

    def append(self, name, position, entry):
        self.chats.setdefault(name, []).append(entry)

    def hold(self, name):
        return contextlib.nullcontext()


@pytest.mark.parametrize("turns_since", [0, 1, 2])
def test_a_deleted_chat_stays_gone_though_it_was_still_open(where, turns_since):
    for store in (open_store(where), Plain()):
        model = ScriptedModel(["Noted."] * 4)
        stale = Agent(model).chat("a", store=store)
        stale.run("My diary.")
        if isinstance(store, Plain):
            store.chats.clear()
        else:
            store.delete("a")
        for _ in range(turns_since):
            Agent(model).chat("a", store=store).run("New.")
        if not isinstance(store, Plain):
            with pytest.raises(StoreError, match="deleted"):
                stale.run("More.")
        stale.run("More.")
        assert "diary" not in str([model.requests[1:], store.read("a"), stale.messages])


def cancel_from_another_process(where):
    with other_process("Agent(ScriptedModel([])).chat('a', store=where).cancel()", where) as other:
        assert other.wait() == 0


def test_another_process_can_cancel_a_request(driver, provider, where):
    provider.script(lambda _: cancel_from_another_process(where) or Stall(), "Hello.")
    chat = Agent(provider.model(), timeout=60).chat("a", store=where)
    assert driver.run(chat, "Go.").stop_reason == "cancelled"
    cancel_from_another_process(where)  # With no run going, it is for none.
    assert driver.resume(chat).ok


@pytest.mark.parametrize("own_store", [False, True])
def test_no_write_starts_after_a_cancel_from_elsewhere(where, own_store):
    store, paid = Plain() if own_store else where, []

    def wait():
        agent.chat("a", store=store).cancel() if own_store else cancel_from_another_process(where)

    pay = tool(lambda: paid.append(1), name="pay")
    agent = Agent(ScriptedModel([[call("wait"), call("pay")], "Paid."]), tools=[wait, pay])
    assert (agent.chat("a", store=store).run("Go.").stop_reason, paid) == ("cancelled", [])


@pytest.fixture
def released(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return open_store(shutil.copy(HERE / "format-1-runs.db", tmp_path))


def test_every_chat_of_the_first_release_reads_as_it_did_and_is_left_in_its_format(released):
    assert {found.name for found in released.chats()} == format_1.CHATS.keys()
    for found in released.chats():
        seen = json.dumps(format_1.seen(format_1.agent().chat(found.name, store=released)))
        assert json.loads(seen.replace('_unsure"', '"')) == found.settings
    assert released.database.execute("SELECT version FROM treadle_format") == [(1,)]


@pytest.mark.parametrize("name", format_1.CHATS)
def test_every_chat_of_the_first_release_goes_on(released, name):
    paid = []
    chat = format_1.agent(" Done.", inner=["Paid."], paid=paid).chat(name, store=released)
    waiting = chat.pending
    for each in waiting:
        chat.approve(each)
    assert chat.resume().ok
    assert paid == [each.arguments["amount"] for each in waiting if each.name == "pay"]
    assert Path("new.txt").exists() == (name == "new file")
    assert released.database.execute("SELECT version FROM treadle_format") == [(FORMAT,)]


def test_the_first_releases_messages_are_found_without_accents_once_the_store_is_upgraded(released):
    released.database.execute("UPDATE treadle_entries SET words = 'crème' WHERE words IS NOT NULL")
    assert len(released.chats(search="Crème")) == len(format_1.CHATS)
    released.append("new", 0, Said(("Hi",)))
    assert len(released.chats(search="creme")) == len(released.chats(search="Crème")) == len(format_1.CHATS)


def test_a_question_of_the_first_release_does_not_cover_a_file_that_it_cannot_vouch_for(released):
    Path("new.txt").write_text("by hand")
    chat = format_1.agent().chat("new file", store=released)
    chat.approve(chat.pending[0])
    assert chat.resume().pending and Path("new.txt").read_text() == "by hand"


def test_a_file_of_format_1_still_opens_and_goes_on(tmp_path):
    """format-1.db is never made again: a new format gets a file of its own beside it."""
    path = shutil.copy(HERE / "format-1.db", tmp_path)
    store = open_store(path)
    [found] = store.chats(search="LISBON")
    assert found[:4] == ("trip", "Book Lisbon.", "/home/ann", "ann")
    assert store.read("every kind") == EVERY_KIND[:16]

    @tool(approval=True)
    def book(city: str) -> str:
        """Book a trip."""
        return f"Booked {city}."

    chat = Agent(ScriptedModel(["Enjoy."]), tools=[book]).chat("trip", store=path)
    assert chat.transcript[0] == Said(("Book Lisbon.",))
    chat.approve(chat.pending[0])
    result = chat.resume()
    assert (result.text, result.calls[-1].content) == ("Enjoy.", "Booked Lisbon.")


@pytest.mark.parametrize("name", ["paused", "nested"])
def test_a_pause_of_the_first_release_is_listed_and_takes_a_send_an_edit_and_a_fork(released, name):
    assert {found.name for found in released.chats(waiting=True)} == {
        "paused",
        "nested",
        "repeat",
        "new file",
    }
    paid = []
    chat = format_1.agent("Done.", inner=["Paid."], paid=paid).chat(name, store=released)
    chat.send("Any update?")
    first, *others = chat.pending
    chat.approve(first, arguments={"amount": 40}, by="dana")
    for other in others:
        chat.deny(other)
    chat.fork("copy")
    assert (chat.resume().text, paid) == ("Done.", [40])
    assert chat.transcript[-2].text == "Any update?"
    fork = format_1.agent("Copied.", paid=paid).chat("copy", store=released)
    assert (fork.resume().text, fork.transcript[0].text, paid) == ("Copied.", "Go.", [40])
    assert {name, "copy"}.isdisjoint(found.name for found in released.chats(waiting=True))
