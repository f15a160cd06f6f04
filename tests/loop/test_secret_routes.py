"""Ways into a request or a store other than a message or a result, and the way back out through a write."""

from dataclasses import replace
from pathlib import Path

import pytest
from fakes.provider import use
from pydantic import BaseModel

from treadle import Agent, Hooks, UsageError, chain, tool, toolbox
from treadle.core.messages import Passage, Reply, Said
from treadle.secrets import MASK
from treadle.store import open_store
from treadle.testing import ScriptedModel, call

KEY = "zq81Lm0PaXv7TtR4uu93kd"


@pytest.fixture(autouse=True)
def known(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    monkeypatch.chdir(tmp_path)


def stored():
    return b"".join(path.read_bytes() for path in Path().glob("chats.db*")).decode("latin-1")


class Login(BaseModel):
    code: str = KEY


def test_a_definition_holds_no_secret_and_the_tool_keeps_its_defaults(provider):
    def look(login: Login, code: str = KEY, password: str = "unknown-to-us-1", order: str = "newest-first"):
        return [login.code, code, password]

    provider.script(use("look", login={}), "Done.")
    result = Agent(provider.model(), tools=[tool(look, description=f"With {KEY}.")]).run("Go.")
    first = provider.requests[0].raw.decode()
    assert KEY not in first and "unknown-to-us" not in first and "newest-first" in first
    assert result.calls[0].result == [KEY, KEY, "unknown-to-us-1"]


def test_a_key_that_was_saved_is_not_sent(provider, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.delenv("SHOP_API_KEY")
        script = ScriptedModel([call("echo", text=KEY), f"It is {KEY}."])
        Agent(script, tools=[tool(lambda text: text, name="echo")]).chat("a", store="chats.db").run(KEY)
    Agent(provider.script("Fine.").model()).chat("a", store="chats.db").run("More.")
    assert provider.requests[0].raw.decode().count(MASK) == 4


def test_nor_is_one_that_an_earlier_version_showed_to_the_model(provider):
    key = "sk-" + "Jw4" * 10
    for position, entry in enumerate([Said((f"Use {key}.",)), Reply((Passage(f"Using {key}."),))]):
        open_store("chats.db").append("a", position, entry)
    Agent(provider.script("Fine.").model()).chat("a", store="chats.db").run("More.")
    assert provider.requests[0].raw.decode().count(MASK) == 2


def test_a_known_key_in_a_reply_is_masked_and_the_models_own_example_is_not():
    example = "postgres://user:password@localhost"
    script = ScriptedModel([call("echo", text=KEY), f"{KEY} {example}"])
    echo = tool(lambda text: text, name="echo", read_only=True)
    assert Agent(script, tools=[echo]).chat("a", store="chats.db").run("Go.").text == f"{MASK} {example}"
    assert KEY not in stored()


@pytest.mark.parametrize("key", [KEY, "sk-" + "Hk7" * 10])
@pytest.mark.parametrize("reopened", [False, True])
def test_a_key_that_a_hook_adds_reaches_only_the_tool(key, reopened):
    given = []
    shop = tool(lambda item, key="": given.append((item, key)), name="shop", approval=True)
    hooks = Hooks(before=lambda made: {"item": made.arguments["item"] + "!", "key": key})
    agent = Agent(ScriptedModel([call("shop", item="tea"), "Done."]), tools=[shop], hooks=hooks)
    chat = agent.chat("a", store="chats.db")
    chat.approve(chat.run("Go.").pending[0])
    assert (agent.chat("a", store="chats.db") if reopened else chat).resume().ok
    assert given == [("tea!", key)] and key not in stored()


@pytest.mark.parametrize("made", [call("save", text=f"SHOP_KEY={MASK}"), call("copy", path="settings")])
def test_no_write_is_given_a_mask(made):
    def save(text: str) -> None:
        Path("settings").write_text(text)

    save(f"SHOP_KEY={KEY}")
    tools = [save, chain(toolbox.read_file, save, name="copy")]
    result = Agent(ScriptedModel([made, "Done."]), tools=tools).run("Go.")
    assert f"{MASK} only stands for a secret" in result.calls[0].content
    assert Path("settings").read_text() == f"SHOP_KEY={KEY}"


def test_a_message_is_not_changed_without_a_word():
    with pytest.warns(UserWarning, match="secret in a message"):
        Agent(ScriptedModel(["Done."])).run(f"Use {KEY}.")


def test_a_hooks_verdict_is_not_taken_for_arguments():
    ran = []

    def run(before):
        refund = tool(lambda **arguments: ran.append(arguments), name="refund")
        Agent(ScriptedModel([call("refund", n=1), "Done."]), tools=[refund], hooks=Hooks(before=before)).run(
            "Go."
        )

    with pytest.raises(UsageError, match="none of the arguments"):
        run(lambda made: {"approved": False})
    run(lambda made: replace(made, arguments={"number": 1}))
    assert ran == [{"number": 1}]
