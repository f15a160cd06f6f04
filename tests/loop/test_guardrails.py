import itertools
import json
from dataclasses import dataclass

import pytest

from treadle import Agent, Blocked, Hooks, Partial, Passage, Reply, Retry, Said, Text, UsageError
from treadle.testing import ScriptedModel, call
from treadle.timeline import Timeline


def no_bombs(text):
    if "bomb" in text:
        raise Blocked("Not that.")
    return text.replace("4111", "[card]")


def shown(events):
    return "".join(event.text for event in events if isinstance(event, Text))


def test_a_prompt_is_changed_or_blocked_before_it_is_saved(driver):
    model = ScriptedModel(["Noted."])
    chat = Agent(model, hooks=Hooks(prompt=no_bombs)).chat()
    result = driver.run(chat, "A bomb.")
    assert (result.stop_reason, result.text, model.requests) == ("blocked", "Not that.", [])
    assert driver.run(chat, Said(("Card 4111.", "A file."), typed_at=0)).ok
    assert model.requests[0].messages[0].typed == "Card [card]."
    assert "bomb" not in str(chat.log) and "4111" not in str(chat.log)


def test_a_blocked_answer_is_neither_streamed_nor_saved(driver, provider):
    provider.script("Take a bomb.", "It is 4111.")
    chat = Agent(provider.model("anthropic"), hooks=Hooks(answer=no_bombs)).chat()
    *events, result = driver.stream(chat, "Hi.")
    assert (events, result.stop_reason, result.partial) == ([], "blocked", "")
    assert result.usage.total_tokens and "bomb" not in str(chat.log)
    *events, result = driver.stream(chat)
    assert shown(events) == result.text == chat.messages[-1]["content"] == "It is [card]."


def test_a_cut_answer_cannot_pass_the_guard():
    model = ScriptedModel([Reply((Passage("A bo"),), finish="length")])
    *events, result = Agent(model, hooks=Hooks(answer=no_bombs)).stream("Hi.")
    assert (events, result.stop_reason, result.partial) == ([], "truncated", "")


def cite(text):
    if "[1]" not in text:
        raise Retry("Cite a source.")


def test_retry_goes_to_the_model_alone(driver):
    model = ScriptedModel(["Bare.", "Cited [1]."])
    *events, result = driver.stream(Agent(model, hooks=Hooks(answer=cite)), "Hi.")
    assert shown(events) == "Cited [1]." and "Bare" not in str(result.messages)
    _, first, note = model.requests[1].messages
    assert first.text == "Bare." and "Cite a source." in note.text


def test_retries_end_and_are_counted():
    result = Agent(ScriptedModel(itertools.repeat("Bare.")), hooks=Hooks(answer=cite)).run("Hi.")
    assert (result.stop_reason, len(result.usage.parts)) == ("stuck", 4)
    assert len(Timeline(result.chat.log).usages) == 4


def test_an_answer_hook_sees_only_what_fits_the_type():
    @dataclass
    class Count:
        n: int

    seen = []
    agent = Agent(ScriptedModel(["Three.", '{"n": 3}']), output=Count, hooks=Hooks(answer=seen.append))
    *events, result = agent.stream("Hi.")
    assert (seen, result.output) == (["3"], Count(3))
    assert [event.output for event in events if isinstance(event, Partial)] == [Count(3)]


@pytest.mark.parametrize("kind", ["prompt", "answer"])
def test_false_is_never_taken_for_a_pass(kind):
    with pytest.raises(UsageError, match="raise Blocked"):
        Agent(ScriptedModel(["Hello."]), hooks=Hooks(**{kind: lambda text: False})).run("Hi.")


def test_a_parents_guards_cover_its_nested_agents(driver):
    ran = []

    def wipe():
        ran.append(1)

    inner = Agent(ScriptedModel([call("wipe"), "A bomb."]), tools=[wipe]).as_tool("inner", "Helps.")
    hooks = Hooks(before=lambda made: made.name != "wipe", answer=no_bombs)
    agent = Agent(ScriptedModel([call("inner", prompt="Go."), "Sorry."]), tools=[inner], hooks=hooks)
    *events, result = driver.stream(agent, "Hi.")
    assert (ran, shown(events)) == ([], "Sorry.") and "Not that." in result.calls[0].error


def test_a_summary_can_be_changed(driver):
    model = ScriptedModel(itertools.repeat("Fine."), window=1000)
    chat = Agent(model, hooks=Hooks(compact=lambda summary: "Ticket 7 is open.")).chat()
    for _ in range(6):
        driver.run(chat, "word " * 150)
    assert any("Ticket 7" in message.text for message in model.requests[-1].messages)


@pytest.mark.parametrize("text", ["Card:\n4111", "remboursé", 'a "b" \\ c', "😀"])
def test_an_answer_hook_sees_the_values_that_the_user_gets(text):
    seen, value = [], {text: [text, 7]}
    model = ScriptedModel([json.dumps({"value": [value]})])
    agent = Agent(model, output=list[dict[str, list[str | int]]], hooks=Hooks(answer=seen.append))
    assert (agent.run("Hi.").output, seen) == ([value], [text, text, "7"])


def test_a_typed_answer_is_rewritten_by_value_and_loses_its_unchecked_prose():
    model = ScriptedModel(['A bomb.\n```json\n["\\u0034111", "ok"]\n```', '["\\u0062omb"]'])
    agent = Agent(model, output=list[str], hooks=Hooks(answer=no_bombs))
    *events, result = agent.stream("Hi.")
    assert (shown(events), result.output) == ('["[card]", "ok"]', ["[card]", "ok"])
    assert agent.run("Hi.").stop_reason == "blocked"


def test_text_beside_a_call_does_not_get_round_the_guard(driver):
    def look():
        return "Seen."

    model = ScriptedModel([["A bomb.", call("look")], "Fine."])
    *events, result = driver.stream(Agent(model, tools=[look], hooks=Hooks(answer=no_bombs)), "Hi.")
    assert (shown(events), result.calls[0].result) == ("Fine.", "Seen.")
    assert "bomb" not in str(result.chat.log)


def test_a_blocked_step_is_no_failure_of_the_provider(driver):
    with pytest.raises(Blocked, match="Not that"):
        driver.step(Agent(ScriptedModel(["A bomb."]), hooks=Hooks(answer=no_bombs)).chat(), "Hi.")
