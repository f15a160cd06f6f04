"""The plain course of a run, and its limits, over real HTTP."""

import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fakes.provider import Say, Stall, Status, Use, use

from treadle import (
    Agent,
    ChatBusy,
    Instructions,
    ModelError,
    Result,
    Text,
    ToolFinished,
    ToolStarted,
    UsageError,
)
from treadle.testing import ScriptedModel, call


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def counting(request):
    return use("add", a=len(request.turns), b=1)


def test_each_result_is_tied_to_its_call(driver, provider):
    provider.script(["Let me see.", use("add", a=1, b=2), use("add", a=10, b=20)], "3 and 30.")
    *events, result = driver.stream(Agent(provider.model(), tools=[add]), "Sums?")

    assert (result.ok, result.stop_reason, result.text, result.output) == (
        True,
        "done",
        "3 and 30.",
        "3 and 30.",
    )
    assert [(c.arguments, c.result, c.error) for c in result.calls] == [
        ({"a": 1, "b": 2}, 3, None),
        ({"a": 10, "b": 20}, 30, None),
    ]
    sent = provider.requests[1].body["messages"][-2:]
    assert [(m["tool_call_id"], m["content"]) for m in sent] == [(c.id, c.content) for c in result.calls]
    assert "".join(e.text for e in events if isinstance(e, Text)) == "Let me see.3 and 30."
    assert [type(e) for e in events if not isinstance(e, Text)] == [ToolStarted, ToolFinished] * 2
    assert (result.usage.input_tokens, result.usage.output_tokens) == (20, 10)


def test_a_chat_remembers_and_an_agent_does_not(driver, provider):
    provider.script("Hello, Ada.", "Ada.", "I do not know.")
    agent = Agent(provider.model())
    chat = agent.chat()
    first = driver.run(chat, "I am Ada.")
    driver.run(chat, "Who am I?")
    driver.run(agent, "Who am I?")
    assert [len(request.turns) for request in provider.requests] == [1, 3, 1]
    assert len(first.messages) == 2
    assert len(chat.messages) == 4


def test_a_run_keeps_to_one_connection(driver, provider):
    provider.script(counting, counting, counting, "Done.")
    driver.run(Agent(provider.model("anthropic"), tools=[add]), "Count.")
    assert len(provider.connections) == 1


def test_stepping_by_hand_runs_no_tool(driver, provider):
    def never(a: int, b: int):
        raise AssertionError

    provider.script([use("never", a="3", b=2), Use("never", '{"a": 1, "b')], "It is 5.")
    chat = Agent(provider.model(), tools=[never]).chat()
    reply = driver.step(chat, "3 plus 2?")
    assert [c.arguments for c in reply.calls] == [{"a": 3, "b": 2}]  # The cut-off call is not handed over.
    with pytest.raises(UsageError, match=r"chat\.answer"):
        driver.step(chat)
    chat.answer(reply.calls[0], add(**reply.calls[0].arguments))
    with pytest.raises(UsageError, match="No call"):
        chat.answer(reply.calls[0], 6)
    assert driver.step(chat).text == "It is 5."
    assert provider.requests[1].results[0] == "5"


def test_by_hand_with_no_tools_declared_calls_are_handed_over_as_they_are(driver, provider):
    provider.script(use("add", a="3"))
    [wanted] = driver.step(Agent(provider.model()).chat(), "Sum?").calls
    assert (wanted.name, wanted.arguments) == ("add", {"a": "3"})


def test_by_hand_a_partial_reply_is_no_answer(driver, provider):
    provider.script(Say("The total is", finish="length"))
    with pytest.raises(ModelError, match="cut off"):
        driver.step(Agent(provider.model()).chat(), "Sum?")


def test_max_steps_stops_requests_and_resume_renews_it(driver, provider):
    provider.script(*[counting] * 5, "Done.")
    chat = Agent(provider.model(), tools=[add], max_steps=3).chat()
    result = driver.run(chat, "Count.")
    assert (result.stop_reason, result.ok, len(provider.requests), len(result.calls)) == (
        "max_steps",
        False,
        3,
        3,
    )
    assert "3 steps" in result.text
    with pytest.raises(UsageError, match="3 steps"):
        _ = result.output
    assert driver.resume(chat).text == "Done."
    assert driver.resume(chat).text == "Done."  # A finished chat asks nothing more.
    assert len(provider.requests) == 6


def test_there_is_a_default_limit(driver):
    model = ScriptedModel(call("add", a=n, b=1) for n in range(100))
    assert driver.run(Agent(model, tools=[add]), "Count.").stop_reason == "max_steps"
    assert len(model.requests) == 25


@pytest.mark.parametrize("usage", [(40, 10), None])
def test_the_token_budget_holds_with_or_without_reported_usage(driver, provider, usage):
    provider.default = lambda request: Say(calls=[counting(request)], usage=usage)
    result = driver.run(Agent(provider.model(), tools=[add], token_budget=100), "Count.")
    assert result.stop_reason == "token_budget"
    assert 2 <= len(result.calls) == len(provider.requests) <= 4


def test_the_cost_budget(driver, provider):
    provider.default = lambda request: Say(calls=[counting(request)], usage=(100_000, 0))
    result = driver.run(Agent(provider.model("responses", "gpt-4o"), tools=[add], cost_budget=0.4), "Count.")
    assert (result.stop_reason, result.usage.cost) == ("cost_budget", pytest.approx(0.5))


def test_an_unknown_price_is_not_zero(driver, provider):
    provider.script(use("add", a=1, b=2), "3.")
    with pytest.warns(UserWarning, match="cost budget is incomplete"):
        result = driver.run(Agent(provider.model(), tools=[add], cost_budget=1), "Sum?")
    assert result.usage.cost is None


@pytest.mark.parametrize(
    "slow",
    [
        Stall(),
        Say("Half an", fault="stall"),
        Say("x" * 9000, delay=0.02),
        Status(429, headers={"retry-after": "100"}),
    ],
    ids=["silent", "stalled", "trickling", "backing off"],
)
def test_the_timeout_ends_any_wait_and_keeps_the_work(driver, provider, slow):
    chat = Agent(provider.model(), tools=[add], max_steps=1).chat()
    provider.script(use("add", a=1, b=2))
    driver.run(chat, "Sum?")
    provider.default = slow
    chat.agent = chat.agent.replace(timeout=0.1)
    result = driver.resume(chat)
    assert (result.stop_reason, [c.result for c in result.calls]) == ("timeout", [3])
    assert "Half" not in result.text


def test_a_model_error_holds_the_chat(driver, provider):
    provider.script(use("add", a=1, b=2), Status(400, "No."), "3.")
    with pytest.raises(ModelError) as raised:
        driver.run(Agent(provider.model(), tools=[add]), "Sum?")
    result = driver.resume(raised.value.chat)
    assert (result.text, len(result.calls)) == ("3.", 1)


def test_the_sync_api_works_inside_an_event_loop(provider):
    async def double(n: int) -> int:
        await asyncio.sleep(0)
        return 2 * n

    async def notebook():
        return Agent(provider.model(), tools=[add, double]).run("Go.")

    provider.script([use("add", a=1, b=2), use("double", n=3)], "6.")
    assert [c.result for c in asyncio.run(notebook()).calls] == [3, 6]


def test_tools_see_the_callers_context_variables_and_thread(driver):
    user, seen = contextvars.ContextVar("user"), []

    def who():
        seen.append((user.get(), threading.current_thread() is threading.main_thread()))

    user.set("ada")
    driver.run(Agent(ScriptedModel([call("who"), "Done."]), tools=[who]), "Go.")
    assert seen == [("ada", driver.name == "sync" and threading.current_thread() is threading.main_thread())]


def test_one_agent_serves_many_threads_and_tasks(provider):
    provider.default = lambda r: r.results[0] if r.results else use("add", a=int(r.turns[0].text), b=1)
    agent = Agent(provider.model(), tools=[add])

    async def gathered():
        return await asyncio.gather(*(agent.arun(str(n)) for n in range(20)))

    with ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(agent.run, map(str, range(20))))
    for results in (threaded, asyncio.run(gathered())):
        assert [result.text for result in results] == [str(n + 1) for n in range(20)]
    with pytest.raises(AttributeError, match="immutable"):
        agent.instructions = "Be brief."


def test_a_chat_has_one_run_at_a_time(provider):
    gate = threading.Event()
    provider.script(Say("First.", gate=gate))
    chat = Agent(provider.model()).chat()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(chat.run, "One.")
        provider.waiting.wait(30)
        with pytest.raises(ChatBusy):
            chat.run("Two.")
        gate.set()
        assert isinstance(first.result(), Result)
    assert [m["content"] for m in chat.messages] == ["One.", "First."]


def test_rewinding_answers_again_but_repeats_no_effect_unasked(driver):
    model = ScriptedModel([call("add", a=1, b=2), "Three.", call("add", a=1, b=2), "3."])
    chat = Agent(model, tools=[add]).chat()
    driver.run(chat, "Sum?")
    chat.rewind()
    assert driver.resume(chat).stop_reason == "approval"
    assert len(model.requests[2].messages) == 1


def test_history_goes_out_and_comes_back(driver, provider):
    provider.script(use("add", a=1, b=2), "3.", "Yes.")
    agent = Agent(provider.model(), tools=[add], instructions="Be brief.")
    messages = driver.run(agent, "Sum?").messages
    chat = agent.chat(history=messages)
    assert chat.messages == messages
    driver.run(chat, "Sure?")
    assert (provider.requests[-1].system, provider.requests[-1].results) == ("Be brief.", ["3"])


def test_an_untidy_history_is_made_acceptable(provider):
    def calling(*ids):
        calls = [{"id": id, "function": {"name": "add", "arguments": '{"a": 1'}} for id in ids]
        return {"role": "assistant", "content": None, "tool_calls": calls}

    history = [
        {"role": "developer", "content": [{"type": "text", "text": "Be kind."}]},
        calling("a", "a"),
        {"role": "tool", "tool_call_id": "a", "content": "one"},
        calling("a"),
    ]
    provider.script("Hello.")
    Agent(provider.model("anthropic"), instructions="Be brief.").chat(history=history).run("Hi.")
    assert provider.requests[0].system == "Be brief.\n\nBe kind."
    assert provider.requests[0].results[0] == "one"


@pytest.mark.parametrize(
    "message",
    [
        {"content": "x"},
        {"role": "tool", "tool_call_id": "a", "content": "x"},
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "/etc/passwd"}}]},
        "x",
    ],
)
def test_a_faulty_history_names_the_message(message):
    with pytest.raises(UsageError, match=r"history\[0\]"):
        Agent(ScriptedModel([])).chat(history=[message])


def test_instructions_in_sections():
    model = ScriptedModel(["Fine."])
    Agent(model, instructions=Instructions(goal="Price stocks.", warnings=["No advice.", "No guesses."])).run(
        "Hi."
    )
    assert (
        model.requests[0].instructions == "# Goal\nPrice stocks.\n\n# Warnings\n- No advice.\n- No guesses."
    )


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda agent: agent.run(" "), "empty"),
        (lambda agent: agent.run([{"role": "user", "content": "x"}]), "history="),
        (lambda agent: agent.chat().resume(), "Give it a prompt"),
        (lambda agent: agent.chat(store="x.db"), "needs a name"),
        (lambda agent: agent.replace(max_steps=0), "above zero"),
        (lambda agent: agent.replace(approve="yes"), "takes a function"),
        (lambda agent: agent.replace(tools=add), "takes a list"),
        (lambda agent: agent.replace(model=["ollama:a", "ollama:b"], api_key="k"), r"Model\("),
    ],
)
def test_mistakes_name_their_fix(mistake, fix):
    with pytest.raises(UsageError, match=fix):
        mistake(Agent(ScriptedModel([])))
