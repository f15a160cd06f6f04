"""Tools that fail, and models that get nowhere."""

import sys
from dataclasses import dataclass
from typing import Literal

import pytest
from fakes.provider import Say, use

from treadle import Agent, Retry, Retrying, tool
from treadle.core import notes
from treadle.testing import RAISE_TOOL_ERRORS, ScriptedModel, call


def search_web(query: str) -> str:
    return "The ticker is META."


@tool(recover_with=search_web)
def get_stock(ticker: str) -> float:
    if ticker != "META":
        raise Retry("unknown ticker.")
    return 612.5


def test_an_unknown_tool_and_bad_arguments_are_news_for_the_model(driver, provider):
    provider.script([use("serch", query="x"), use("search_web")], "Sorry.")
    assert driver.run(Agent(provider.model(), tools=[search_web]), "Go.").ok
    unknown, invalid = provider.requests[1].results
    assert "The tools are: search_web" in unknown
    assert "query: Field required" in invalid


def test_a_crash_is_told_without_its_credentials(driver, provider, caplog, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plain-looking-value")

    def order():
        secrets = ["postgres://ada:hunter2@db/x", "https://x/?api_key=abc123&q=1", "Bearer abcdefgh123"]
        raise ConnectionError(" ".join([*secrets, "plain-looking" + "-value"]))

    provider.script(use("order"), "It failed.")
    [failed] = driver.run(Agent(provider.model(), tools=[order]), "Go.").calls
    [told] = provider.requests[1].results
    assert "ConnectionError" in told and "Traceback" not in told
    assert "Traceback" in failed.error and "Traceback" in caplog.text
    for secret in ("hunter2", "abc123", "abcdefgh123", "plain-looking-value"):
        assert secret not in told + failed.error + caplog.text


def test_sys_exit_in_a_tool_is_only_a_failure(driver):
    async def leave():
        sys.exit(2)

    model = ScriptedModel([[call("leave"), call("quit")], "Both failed."])
    result = driver.run(Agent(model, tools=[leave, tool(lambda: sys.exit(1), name="quit")]), "Go.")
    assert ["SystemExit" in c.content for c in result.calls] == [True, True]


def test_tests_can_have_a_crash_raised(driver):
    model = ScriptedModel([call("get_stock", ticker="FB"), call("divide")])
    agent = Agent(model, tools=[get_stock, tool(lambda: 1 / 0, name="divide")], hooks=RAISE_TOOL_ERRORS)
    with pytest.raises(ZeroDivisionError):
        driver.run(agent, "Go.")


def test_recover_with_offers_the_other_tool_and_steers_to_it(driver, provider):
    provider.script(
        use("get_stock", ticker="FB"), use("search_web", query="FB"), use("get_stock", ticker="META"), "612.5"
    )
    result = driver.run(Agent(provider.model(), tools=[get_stock]), "Facebook?")
    assert result.calls[-1].result == 612.5
    assert provider.requests[1].results == [
        'get_stock(ticker="FB") failed: unknown ticker.\n'
        "Use search_web to find the right input, then call get_stock again."
    ]


def test_a_failure_that_is_not_the_inputs_fault_steers_nowhere():
    @tool(recover_with=search_web)
    def quote():
        raise Retry("the service is down.", recover=False)

    [failed] = Agent(ScriptedModel([call("quote"), "It is down."]), tools=[quote]).run("Go.").calls
    assert failed.content == "quote() failed: the service is down."


@pytest.mark.parametrize("last", ["It worked!", use("get_stock", ticker="META")])
def test_three_failed_steps_end_in_an_honest_account(driver, provider, last):
    provider.script(*[use("get_stock", ticker=ticker) for ticker in "ABC"], last)
    chat = Agent(provider.model(), tools=[get_stock]).chat()
    result = driver.run(chat, "Facebook?")
    assert (result.stop_reason, provider.requests[3].may_call) == ("stuck", False)
    assert provider.requests[3].turns[-1].text == notes.STOP_TRYING
    assert all(f'get_stock(ticker="{ticker}") failed: unknown ticker' in result.text for ticker in "ABC")
    assert all(c.result is None for c in result.calls)

    provider.script(use("get_stock", ticker="D"), use("get_stock", ticker="META"), "612.5")
    assert driver.run(chat, "Try META.").ok


def test_a_success_breaks_the_count(driver):
    bad, good = [call("get_stock", ticker=ticker) for ticker in "ABCD"], call("search_web", query="x")
    model = ScriptedModel([bad[0], bad[1], [bad[2], good], bad[3], "No luck."])
    assert driver.run(Agent(model, tools=[get_stock]), "Go.").ok


@pytest.mark.parametrize(("cycle", "requests"), [("a", 4), ("ab", 7)])
def test_circles_get_a_warning_and_then_a_stop(driver, cycle, requests):
    model = ScriptedModel(call("search_web", query=query) for query in cycle * 10)
    result = driver.run(Agent(model, tools=[search_web]), "Go.")
    assert (result.stop_reason, len(model.requests)) == ("stuck", requests)
    assert model.requests[-1].messages[-1].text == notes.CIRCLING


def test_polling_and_rechecking_are_no_circles(driver):
    progress = iter(range(100))
    tools = [tool(lambda: next(progress), name="poll"), search_web]
    model = ScriptedModel([*[call("poll"), call("search_web", query="x")] * 6, "Done."])
    result = driver.run(Agent(model, tools=tools), "Go.")
    assert result.ok
    assert notes.CIRCLING not in str(result.messages)


def test_an_empty_reply_is_no_answer(driver, provider):
    provider.script(Say(""), Say(" \n", thought="Hm."), "Here.")
    *events, result = driver.stream(Agent(provider.model("anthropic")), "Go.")
    assert (result.text, result.usage.output_tokens) == ("Here.", 15)
    assert sum(isinstance(event, Retrying) for event in events) == 2

    provider.default = Say("")
    result = driver.run(Agent(provider.model()), "Go.")
    assert result.stop_reason == "stuck" and "empty" in result.text


def test_a_refusal_is_no_answer_and_can_be_resumed(driver, provider):
    provider.script(Say("The total is", finish="refusal"), "It is 3.")
    chat = Agent(provider.model()).chat()
    result = driver.run(chat, "Go.")
    assert (result.stop_reason, result.ok) == ("refused", False)
    assert driver.resume(chat).text == "It is 3."


@dataclass
class Forecast:
    city: str
    degrees: int


@dataclass
class Tree:
    children: list["Tree"]


@pytest.mark.parametrize(
    ("output", "text", "value"),
    [
        (Forecast, '{"city": "Oslo", "degrees": 3}', Forecast("Oslo", 3)),
        (Forecast, 'Here:\n```json\n{"city": "Oslo", "degrees": 3}\n```', Forecast("Oslo", 3)),
        (list[Forecast], '{"value": [{"city": "Oslo", "degrees": 3}]}', [Forecast("Oslo", 3)]),
        (list[int], "[1, 2]", [1, 2]),
        (Literal["yes", "no"], "yes", "yes"),
        (int | None, '{"value": null}', None),
        (Tree, '{"children": [{"children": []}]}', Tree([Tree([])])),
    ],
)
def test_typed_results(output, text, value):
    model = ScriptedModel([text])
    result = Agent(model, output=output).run("Go.")
    assert result.output == result.chat.last_result.output == value
    assert model.requests[0].output["type"] == "object"


def test_a_mismatch_is_retried_and_then_given_up(driver):
    model = ScriptedModel(['{"city": "Oslo"}', '{"city": "Oslo", "degrees": 3}', *["Cold."] * 4])
    agent = Agent(model, output=Forecast)
    assert driver.run(agent, "Go.").output == Forecast("Oslo", 3)
    assert "degrees: Field required" in model.requests[1].messages[-1].text
    assert driver.run(agent, "Go.").stop_reason == "stuck"


def test_going_in_circles_is_seen_in_results_that_were_cut(driver):
    def dump():
        return "x" * 100_000

    result = driver.run(Agent(ScriptedModel([call("dump")] * 9), tools=[dump]), "Go.")
    assert (result.stop_reason, len(result.calls)) == ("stuck", 4)
