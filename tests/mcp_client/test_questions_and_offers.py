"""Elicitation, resources and prompts, against a server on the official package."""

import subprocess
import sys

import pytest
from mcp_client.servers import OFFICE, free_port, listening, use

from treadle import Agent, Form, UsageError, chain
from treadle.code import code_mode
from treadle.mcp import MCP
from treadle.store import open_store
from treadle.testing import ScriptedModel, call

BOOK = call("book", day="Friday")


@pytest.fixture(scope="module")
def url():
    port = free_port()
    with listening([*OFFICE, str(port)], port) as root:
        yield f"{root}/mcp"


@pytest.fixture(scope="module", params=["new", "old"])
def server(request, url):
    with MCP(url if request.param == "new" else [*OFFICE, "old"], trusted=True) as made:
        yield made


def agent(server, *replies, **options):
    return Agent(ScriptedModel([*replies, "Done."]), tools=[server], **options)


def test_a_question_pauses_the_run_until_it_has_an_answer_that_fits(server, driver):
    chat = agent(server, BOOK, approve=True).chat()
    assert driver.run(chat, "Go.").stop_reason == "approval"
    [waiting] = chat.pending
    assert waiting.form.message == "Which table on Friday?"
    assert waiting.form.schema["required"] == ["guests"]
    for answer in None, {"guests": 9}, {"guests": 2, "place": "roof"}, {"guests": 2, "colour": "red"}, "two":
        with pytest.raises(UsageError, match="answer"):
            chat.approve(waiting, answer=answer)
    assert driver.resume(chat).stop_reason == "approval"
    chat.approve(waiting, answer={"guests": "3"})
    [booked] = driver.resume(chat).calls
    assert (booked.content, booked.arguments, booked.form) == ("Friday: 3 inside", {"day": "Friday"}, None)


def test_the_server_hears_of_a_no(server):
    chat = agent(server, BOOK).chat()
    chat.run("Go.")
    chat.deny(chat.pending[0])
    assert chat.resume().calls[0].content == "decline"


@pytest.mark.parametrize(("yes", "heard"), [(True, "accept"), (False, "decline")])
def test_a_page_to_visit_is_a_question(url, yes, heard):
    pages = []
    with MCP(url, trusted=True) as server:
        result = agent(server, call("pay"), approve=lambda call: pages.append(call.form.url) or yes).run(
            "Go."
        )
    assert (pages, result.calls[0].content) == (["https://example.com/pay"], heard)


def test_a_call_refused_until_a_page_is_visited_is_made_again_after_a_yes(server):
    chat = agent(server, call("enter", door="front"), call("enter", door="back")).chat()
    [waiting] = chat.run("Go.").pending
    assert waiting.form.url == "https://example.com/pay"
    chat.approve(waiting)
    chat.deny(chat.resume().pending[0])
    entered, declined = chat.resume().calls
    assert entered.content == "In at try 2." and "declined" in declined.error


def test_a_server_cannot_ask_for_ever(server):
    asking = agent(server, call("enter", door="side", refusals=999), approve=lambda call: True)
    assert "after 50 questions" in asking.run("Go.").calls[0].error


def test_each_of_a_scripts_calls_gets_its_own_answer(server):
    script = call("run_code", code="[await book(day=day) for day in ['Monday', 'Friday']]")
    chat = agent(code_mode([server]), script).chat()
    result = chat.run("Go.")
    for guests in 2, 5:
        with pytest.raises(UsageError, match="rest="):
            chat.approve(result.pending[0], answer={"guests": guests}, rest=True)
        chat.approve(result.pending[0], answer={"guests": guests})
        result = chat.resume()
    assert "Monday: 2 inside" in result.calls[0].content and "Friday: 5 inside" in result.calls[0].content


def test_an_answer_may_be_typed_loosely_but_must_have_its_format():
    fields = {"day": {"type": "string", "format": "date"}, "n": {"type": "integer"}, "x": {"type": "number"}}
    form = Form("", {"type": "object", "properties": fields})
    assert form.check({"day": "2030-12-31", "n": "07", "x": ".5"}) == {"day": "2030-12-31", "n": 7, "x": 0.5}
    for answer in {"day": "Friday"}, {"n": "1.5"}, {"x": "nan"}:
        with pytest.raises(UsageError, match="does not fit"):
            form.check(answer)


def test_an_unknown_resource_is_one_sentence(server):
    with pytest.raises(UsageError, match=r"Unknown resource: office://none\.$"):
        server.read("office://none")


def test_approve_answers_one_question_after_another_in_a_nested_agent(server, driver):
    answers = {"Which table on Friday?": {"guests": 2}, "Really 2?": {"sure": True}}
    helper = agent(server, call("quote", day="Friday")).as_tool("helper", "Helps.")
    outer = agent(helper, call("helper", prompt="Go."), approve=lambda call: answers.pop(call.form.message))
    assert driver.run(outer, "Go.").ok
    assert not answers


def test_a_write_waits_behind_a_reader_that_has_asked(server):
    written = []

    def write() -> None:
        written.append(1)

    chat = Agent(
        ScriptedModel([[call("quote", day="Friday"), call("write")], "Done."]), tools=[server, write]
    ).chat()
    chat.run("Go.")
    for answer in {"guests": 2}, {"sure": False}:
        assert not written
        chat.approve(chat.pending[0], answer=answer)
        result = chat.resume()
    assert (result.calls[0].content, written) == ("Friday: 20 False", [1])


def test_a_call_that_is_left_at_its_question_is_not_repeated_unasked(server):
    chat = agent(server, BOOK, BOOK).chat()
    chat.run("Go.")
    chat.run("Try again.")
    assert [(waiting.may_have_run, waiting.form) for waiting in chat.pending] == [(True, None)]


def test_in_a_chain_a_question_is_a_plain_failure(server):
    book = next(tool for tool in server.tools() if tool.name == "book")

    def shout(text: str) -> str:
        return text.upper()

    assert "called by itself" in use(chain(book, shout, name="both"), "both", day="Friday").error


def answered_elsewhere(target, tmp_path):
    store = open_store(tmp_path / "chats.db")
    with MCP(target, name="office") as first:
        chat = agent(first, BOOK).chat("a", store=store)
        chat.run("Go.")
        chat.approve(chat.pending[0])
        chat.resume()
    chat = agent(MCP(target, name="office")).chat("a", store=store)
    assert [info.name for info in store.chats(waiting=True)] == ["a"]
    chat.approve(chat.pending[0], answer={"guests": 4})
    return chat, chat.resume()


def test_another_program_can_answer(url, tmp_path):
    assert answered_elsewhere(url, tmp_path)[1].calls[0].content == "Friday: 4 inside"


@pytest.mark.parametrize("age", ["new", "old"])
def test_a_call_that_the_server_has_forgotten_is_made_again_only_with_a_yes(tmp_path, age):
    chat, _ = answered_elsewhere([*OFFICE, age], tmp_path)
    assert "Make it again" in chat.pending[0].form.message
    chat.approve(chat.pending[0])
    assert chat.resume().calls[0].content == "Friday: 4 inside"
    chat.agent.close()


def test_resources_reach_a_program_and_a_model(server):
    assert [each.uri for each in server.resources()] == ["office://menu", "office://rooms/{number}"]
    assert server.read("office://rooms/4") == ["[office://rooms/4]\nRoom 4 is free."]
    assert "What there is to eat" in use(server, "list_resources").content
    assert "Soup" in use(server, "read_resource", uri="office://menu").content
    assert "did not give office://roof" in use(server, "read_resource", uri="office://roof").error


def test_a_model_needs_approval_to_read_from_a_server_that_is_not_trusted(url):
    with MCP(url) as server:
        assert agent(server, call("read_resource", uri="office://menu")).run("Go.").stop_reason == "approval"
    with MCP(url, only=["book"]) as server:
        assert [tool.name for tool in server.tools()] == ["book"]


def test_prompts(server):
    assert server.prompts()[0] == ("invite", "Write an invitation", ("name",), ("tone",))
    assert server.prompt("invite", name="Ana") == ["Invite Ana, in a warm tone."]
    assert server.prompt("lesson")[:4] == ["[user]", "Say hello.", "[assistant]", "Hello."]
    with pytest.raises(UsageError, match=r"takes name=\.\.\. \[tone"):
        server.prompt("invite", who="Ana")
    with pytest.raises(UsageError, match="has: invite, lesson"):
        server.prompt("invit")


def test_the_command_lists_and_prints_them(url):
    def treadle(*words):
        return subprocess.check_output([sys.executable, "-m", "treadle", "mcp", *words], text=True)

    listing = treadle("list", url)
    assert all(text in listing for text in ("book", "office://rooms/{number}", "invite name=... [tone=...]"))
    assert "Room 7 is free." in treadle("read", url, "office://rooms/7")
    assert treadle("prompt", url, "invite", "name=Ana Lee") == "Invite Ana Lee, in a warm tone.\n"
