"""No text kills a chat, and none is left out without a word."""

import pytest
from fakes.provider import Status, use

from treadle import Agent, ModelError, tool


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("treadle.core.recovery._FIRST_DELAY", 0)


def fails(chat, *prompts):
    for prompt in prompts:
        with pytest.raises(ModelError):
            chat.run(prompt)


def sent(provider):
    return " ".join(turn.text for turn in provider.requests[-1].turns).split()


def objecting(provider, status):
    provider.default = lambda seen: Status(status, "No.") if b"BAD" in seen.raw else "ok"
    return Agent(provider.model()).chat()


def test_the_user_is_told_of_a_message_that_is_left_out(provider):
    chat = Agent(provider.script(Status(400, "Unsupported parameter."), "ok").model()).chat()
    fails(chat, "contract")
    with pytest.warns(UserWarning, match="message 1 of this chat"):
        chat.run("again")


@pytest.mark.parametrize("status", [403, 500])
def test_a_message_that_breaks_the_server_does_not_block_the_next(provider, status):
    chat = objecting(provider, status)
    chat.run("hi")
    fails(chat, "BAD")
    with pytest.warns(UserWarning, match="message 3 of"):
        assert chat.run("next").ok
    assert chat.run("last").ok and sent(provider) == ["hi", "ok", "next", "ok", "last"]


def test_a_rejection_after_an_outage_costs_no_other_message(provider):
    chat = objecting(provider.script(Status(503, "Down.", {"retry-after": "999"})), 400)
    fails(chat, "BAD")
    with pytest.warns(UserWarning):
        assert chat.run("next").ok and sent(provider) == ["next"]


@pytest.mark.filterwarnings("ignore:The model could not be given")
def test_the_models_own_reply_can_be_the_cause(provider):
    chat = objecting(provider.script("ok", "BAD"), 400)
    assert chat.run("one").ok and chat.run("two").ok
    fails(chat, "three")
    assert chat.run("four").ok and sent(provider) == ["one", "ok", "four"]


def test_an_outage_leaves_nothing_out(provider):
    chat = objecting(provider, 500)
    chat.run("one")
    provider.default = Status(500, "Down.")
    fails(chat, "two", "three")
    provider.default = "ok"
    assert chat.run("four").ok and sent(provider) == ["one", "ok", "two", "three", "four"]


@pytest.mark.filterwarnings("ignore:The model could not be given")
def test_a_write_whose_result_is_left_out_is_not_repeated_unasked(provider):
    provider.script(use("pay", amount=5), Status(400, "No."), use("pay", amount=5))
    chat = Agent(provider.model(), tools=[tool(lambda amount: "paid", name="pay")]).chat()
    fails(chat, "Pay.")
    assert chat.run("Did you? Do it.").pending[0].may_have_run
