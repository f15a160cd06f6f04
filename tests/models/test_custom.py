import asyncio

import pytest

from treadle import Agent, CustomModel, ModelError, Reply, Request, Results, Retrying, Text, Usage, UsageError
from treadle.core import recovery
from treadle.testing import call


def add(a: int, b: int) -> int:
    return a + b


def pieces(request):
    assert isinstance(request, Request)
    last = request.messages[-1]
    return ["It is ", last.calls[0].content, "."] if isinstance(last, Results) else [call("add", a=1, b=2)]


async def awaited(request):
    await asyncio.sleep(0)
    return pieces(request)


def streamed(request):
    yield from pieces(request)


async def streamed_async(request):
    for piece in pieces(request):
        await asyncio.sleep(0)
        yield piece


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(recovery, "_FIRST_DELAY", 0.0)


@pytest.mark.parametrize("function", [pieces, awaited, streamed, streamed_async])
def test_a_function_of_any_kind_is_a_model(function, driver):
    *events, result = driver.stream(Agent(CustomModel("mine", function), tools=[add]), "1 + 2?")
    assert [event.text for event in events if isinstance(event, Text)] == ["It is ", "3", "."]
    assert result.text == "It is 3."
    assert len([message for message in result.chat.transcript if isinstance(message, Reply)][-1].parts) == 1


def test_a_stream_that_breaks_is_void_and_tried_again(driver):
    tries = []

    def flaky(request):
        tries.append(request)
        yield "Half"
        if len(tries) == 1:
            raise ConnectionError("lost")
        yield " and half."

    *events, result = driver.stream(Agent(CustomModel("mine", flaky)), "Hello")
    assert [event.reason for event in events if isinstance(event, Retrying)] == [
        "mine failed: ConnectionError: lost"
    ]
    assert result.text == "Half and half."


def test_a_failure_for_good_goes_to_the_next_model_at_once(driver):
    tries = []

    def broke(request):
        tries.append(request)
        raise ModelError("No credit.", "setup")

    assert (
        driver.run(Agent([CustomModel("a", broke), CustomModel("b", lambda _: "Hi.")]), "Hello").text == "Hi."
    )
    assert len(tries) == 1
    with pytest.raises(ModelError, match="No credit"):
        driver.run(Agent(CustomModel("a", broke)), "Hello")


def test_usage_is_the_functions_own_or_an_estimate_of_unknown_cost():
    counted = Agent(CustomModel("mine", lambda _: ["Hi.", Usage(7, 3, billed=0.5)])).run("Hello").usage
    assert (counted.input_tokens, counted.output_tokens, counted.cost) == (7, 3, 0.5)
    estimated = Agent(CustomModel("mine", lambda _: "Hi.")).run("Hello " * 100).usage
    assert estimated.input_tokens > 100
    assert estimated.cost is None


@pytest.mark.parametrize("reply", [None, 5, {"role": "assistant"}, b"Hi", ["Hi", None]])
def test_a_reply_of_the_wrong_type_is_the_callers_mistake(reply):
    with pytest.raises(UsageError, match="made of str, Call and Passage"):
        Agent(CustomModel("mine", lambda _: reply)).run("Hello")
