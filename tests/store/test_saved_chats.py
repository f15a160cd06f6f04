"""Named chats across processes, crashes and versions."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from store.postgres_server import server
from store.samples import EVERY_KIND

from treadle import Agent, ChatBusy, Said, tool
from treadle.store import open_store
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
