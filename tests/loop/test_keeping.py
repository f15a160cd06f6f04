"""What a person typed, or saw answered, is kept. What they took back stays gone."""

from dataclasses import dataclass

import pytest
from fakes.provider import PROTOCOLS, Say, Status, use
from pydantic import BaseModel, field_validator

from treadle import Agent, ModelError, Passage, Reply, Retry, Text, UsageError, tool
from treadle.core import recovery
from treadle.testing import ScriptedModel, call

START = "1. Eggs. 2. Mi"


def sent(provider):
    return [turn.text for turn in provider.requests[-1].turns]


def texts(chat):
    return [message["content"] for message in chat.messages]


def cut(text):
    return Reply((Passage(text),), finish="length")


@pytest.fixture(params=["cancel", "leave", "timeout", "length", "drop"])
def broken_off(request, driver, provider, tmp_path, monkeypatch):
    """Gives a saved chat, opened afresh, whose answer broke off after `START`."""
    monkeypatch.setattr(recovery, "_FIRST_DELAY", 0.0)
    how = request.param
    stalled = [Say(START, thought="Hmm.", fault="stall", piece=99)]
    provider.script(
        *{"length": [Say(START, finish="length")], "drop": [Say(START, fault="drop")] * 6}.get(how, stalled)
    )
    agent = Agent(provider.model("anthropic"))
    chat = agent.replace(timeout=1 if how == "timeout" else None).chat("a", store=tmp_path / "db")

    def on_event(event):
        if isinstance(event, Text) and how == "cancel":
            chat.cancel()
        elif isinstance(event, Text) and how == "leave":
            raise LookupError

    if how == "leave":
        next(event for event in chat.stream("List.") if isinstance(event, Text))
    elif how == "drop":
        with pytest.raises(ModelError):
            driver.run(chat, "List.")
    else:
        result = driver.stream(chat, "List.", on_event)[-1]
        assert (result.ok, result.partial) == (False, START)
    return agent.chat("a", store=tmp_path / "db")


def test_a_partial_answer_is_seen_by_the_model_later(driver, provider, broken_off):
    assert broken_off.transcript[-1].partial
    provider.script("Shorter.")
    assert driver.run(broken_off, "Make point 2 shorter.").text == "Shorter."
    assert sent(provider) == ["List.", START, "Make point 2 shorter."]


def test_a_partial_answer_is_continued(driver, provider, broken_off):
    provider.script(Say("lk. 3. ", finish="length"), "Tea.")
    assert driver.resume(broken_off).partial == "1. Eggs. 2. Milk. 3. "
    assert sent(provider)[:2] == ["List.", START]
    result = driver.resume(broken_off)
    assert (result.ok, result.partial) == (True, "")
    assert texts(broken_off) == ["List.", result.text] == ["List.", "1. Eggs. 2. Milk. 3. Tea."]


def test_a_model_that_starts_again_is_not_repeated_and_silence_is_no_ending():
    chat = Agent(ScriptedModel([cut(START), START + "lk.", cut(START), "", "Whole."])).chat()
    first = chat.run("List.")
    assert chat.resume().text == "1. Eggs. 2. Milk."
    assert first.messages[-1]["content"] == START
    chat.run("Again.")
    assert chat.resume().text == "Whole."


@dataclass
class Basket:
    items: list[str]


@pytest.mark.parametrize("rest", ['lk"]}', '{"items":["milk"]}'])
def test_a_typed_answer_is_continued_or_begun_again(rest):
    chat = Agent(ScriptedModel([cut('{"items": ["mi'), rest]), output=Basket).chat()
    assert not chat.run("List.").ok
    assert chat.resume().output == chat.last_result.output == Basket(["milk"])


def test_text_that_a_retry_voided_is_not_kept(driver, provider):
    provider.script(Say("Void.", fault="drop"), Status(401))
    chat = Agent(provider.model()).chat()
    with pytest.raises(ModelError):
        driver.run(chat, "Go.")
    assert texts(chat) == ["Go."]


def test_an_output_validator_can_ask_for_another_answer(driver):
    class Price(BaseModel):
        euros: int

        @field_validator("euros")
        @classmethod
        def positive(cls, euros):
            if euros <= 0:
                raise Retry("Nothing is free.")
            return euros

    model = ScriptedModel(['{"euros": 0}', '{"euros": 3}'])
    assert driver.run(Agent(model, output=Price), "How much?").output.euros == 3
    assert "Nothing is free." in model.requests[1].messages[-1].text


def filtering(refusal, *replies):
    """A provider that turns away every request that holds the word "poison"."""
    script = iter(replies)
    return lambda seen: (
        refusal if "poison" in str([(turn.text) for turn in seen.turns] + seen.results) else next(script)
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_rejected_message_is_kept_and_does_not_block_the_next(driver, provider, tmp_path, protocol):
    provider.default = filtering(Status(400, "Content filtered."), "Hello.", "Fine.", "Bye.")
    agent = Agent(provider.model(protocol))
    chat = agent.chat("a", store=tmp_path / "db")
    driver.run(chat, "Hi.")
    with pytest.raises(ModelError):
        driver.run(chat, "poison")
    with pytest.raises(ModelError):  # Resuming sends it again, for when the fault was in the settings.
        driver.resume(chat)
    assert driver.run(agent.chat("a", store=tmp_path / "db"), "Sorry.").text == "Fine."
    chat.rewind()
    assert driver.resume(chat).text == "Bye."
    assert sent(provider) == ["Hi.", "Hello.", "Sorry."]
    assert [texts(chat)[place] for place in chat.left_out] == ["poison"]


def test_a_prompt_that_is_refused_without_a_word_does_not_block_the_next(provider):
    provider.default = filtering(Say("", finish="refusal"), "Fine.")
    chat = Agent(provider.model("gemini")).chat()
    assert chat.run("poison").stop_reason == "refused"
    assert chat.run("Sorry.").text == "Fine."


def test_a_rejected_result_does_not_block_the_next_message(provider):
    provider.default = filtering(Status(400, "Content filtered."), use("fetch"), "Fine.")
    chat = Agent(provider.model(), tools=[tool(lambda: "poison", name="fetch")]).chat()
    with pytest.raises(ModelError):
        chat.run("Fetch it.")
    assert chat.run("Never mind.").text == "Fine."
    assert sent(provider)[0] == "Fetch it." and "poison" in texts(chat)


def test_an_earlier_unanswered_message_goes_only_if_it_must(provider):
    provider.default = lambda seen: Status(400, "Filtered.") if b"Two." in seen.raw else "Fine."
    chat = Agent(provider.script(Status(401)).model()).chat()
    for message in ("One.", "Two."):
        with pytest.raises(ModelError):
            chat.run(message)
    assert chat.run("Three.").ok
    assert "One." in str(sent(provider)) and "Two." not in str(sent(provider))


def test_taking_back_leaves_the_chat_as_it_was(driver, tmp_path):
    model = ScriptedModel(["Hello.", call("pay"), "Fine."])
    agent = Agent(model, tools=[tool(lambda: None, name="pay", approval=True)])
    chat = agent.chat("a", store=tmp_path / "db")
    driver.run(chat, "Hi.")
    assert driver.run(chat, "Oops.").pending
    assert chat.take_back().text == "Oops."

    chat = agent.chat("a", store=tmp_path / "db")
    assert (texts(chat), chat.pending, chat.last_result.text) == (["Hi.", "Hello."], [], "Hello.")
    driver.run(chat, "Instead.")
    assert [message.text for message in model.requests[-1].messages] == ["Hi.", "Hello.", "Instead."]
    assert [chat.take_back().text for _ in range(2)] == ["Instead.", "Hi."]
    with pytest.raises(UsageError, match="no message"):
        chat.take_back()


def test_no_summary_brings_back_what_was_taken_back():
    model = ScriptedModel(iter(lambda: lambda request: str(request.messages)[-1500:], None), window=2000)
    chat = Agent(model).chat()
    for message in ["Hi.", "Hi.", "My diary. " * 50, "Hi.", "Hi.", "Hi."]:
        chat.run(message)
    assert any(type(entry).__name__ == "Summarised" for entry in chat.log)
    for _ in range(4):
        chat.take_back()
    chat.run("Hi.")
    assert "diary" not in str(model.requests[-1].messages)
