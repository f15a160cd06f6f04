"""What runs is what was approved, also inside a partial or late in a chain."""

from functools import partial
from pathlib import Path

import pytest

from treadle import Agent, UsageError, chain, tool, toolbox
from treadle.review import Question
from treadle.testing import ScriptedModel, call


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def draft(content: str) -> str:
    return content


@pytest.mark.parametrize(
    "save",
    [
        partial(toolbox.write_file, path="r.txt"),
        partial(toolbox.write_file, "r.txt"),
        chain(draft, partial(toolbox.write_file, "r.txt")),
        chain(partial(toolbox.write_file, "r.txt"), str.upper),
        chain(draft, chain(draft, partial(toolbox.write_file, path="r.txt"))),
    ],
)
def test_a_wrapped_write_shows_its_diff_and_asks_again_after_an_edit(driver, save):
    def diff():
        [waiting] = chat.pending
        return Question.about(waiting, chat.tool_for(waiting)).preview.split("\n")[-2:]

    Path("r.txt").write_text("old\n")
    agent = Agent(ScriptedModel([call("save", content="new\n"), "Done."]), tools=[tool(save, name="save")])
    chat = agent.chat("a", store="chats.db")
    driver.run(chat, "Go.")
    assert diff() == ["-old", "+new"]
    Path("r.txt").write_text("by hand\n")
    chat.approve(chat.pending[0])
    chat = agent.chat("a", store="chats.db")
    assert chat.resume().pending[0].outdated and diff() == ["-by hand", "+new"]
    chat.approve(chat.pending[0])
    assert chat.resume().ok and Path("r.txt").read_text() == "new\n"


def shop(price, **options):
    done = []

    def quote(item: str):
        done.append("quoted")
        return price

    pay = tool(lambda amount: done.append(amount), name="pay", approval=lambda amount: amount != 3)
    script = ScriptedModel([call("buy", item="tea"), "Done."])
    return Agent(script, tools=[chain(quote, pay, name="buy")], **options), done


def test_a_step_asks_only_if_its_own_predicate_does():
    agent, done = shop(3)
    assert agent.run("Go.").ok and done == ["quoted", 3]


@pytest.mark.parametrize("answer", [True, False])
def test_a_step_is_asked_about_with_the_arguments_that_it_gets(answer):
    asked = []
    agent, done = shop(30_000, approve=lambda made: asked.append((made.name, made.arguments)) or answer)
    assert agent.run("Go.").ok
    assert (asked, done) == ([("pay", {"amount": 30_000})], ["quoted", *[30_000] * answer])


@pytest.mark.parametrize("reopened", [False, True])
def test_a_step_never_runs_on_a_likeness_of_its_input(reopened):
    agent, done = shop(price := {1, 2})
    chat = agent.chat("a", store="chats.db")
    chat.approve(chat.run("Go.").pending[0])
    result = (agent.chat("a", store="chats.db") if reopened else chat).resume()
    assert done == (["quoted"] if reopened else ["quoted", price])
    assert ("could not be saved" in result.calls[0].content) == reopened


def test_a_fingerprint_that_can_never_be_taken_is_an_error():
    broken = tool(draft, approval=True, fingerprint=lambda content, path: path)
    with pytest.raises(UsageError, match="no argument 'path'"):
        Agent(ScriptedModel([call("draft", content="a")]), tools=[broken]).run("Go.")
