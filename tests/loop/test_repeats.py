"""An effect happens once: at any depth, by any route, and however the call is spelled."""

import asyncio
import json
import subprocess
import threading
from decimal import Decimal
from pathlib import Path

import httpx2
import pytest
from fakes.provider import Status, use
from pydantic import BaseModel

from treadle import Agent, Hooks, OutcomeUnknown, Retry, Tool, chain, tool
from treadle.loop import tool_jobs
from treadle.testing import ScriptedModel, call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    def pay(amount: float) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return pay


def trusting(*script, tools, **options):
    """An agent that approves all that can be approved in advance."""
    return Agent(ScriptedModel([*script, "Done."]), tools=tools, **{"approve": True} | options)


def held_back(result):
    return [waiting.name for waiting in result.pending if waiting.may_have_run]


async def hang(text: str):
    await asyncio.sleep(60)


def raising(error):
    def receipt(text: str):
        raise error

    return receipt


@pytest.mark.parametrize(
    "make",
    [
        lambda pay: chain(pay, tool(hang, timeout=0.01)),
        lambda pay: chain(pay, tool(hang, timeout=0.01, read_only=True)),
        lambda pay: tool(chain(pay, hang), timeout=0.5),
        lambda pay: chain(pay, raising(Retry("No paper."))),
        lambda pay: chain(chain(tool(lambda amount: amount, read_only=True), pay), raising(KeyError())),
        lambda pay: chain(pay, Agent(ScriptedModel([""] * 4))),
    ],
)
@pytest.mark.parametrize("again", ["order", "pay"])
def test_what_a_failed_chain_did_is_not_done_again_unasked(driver, pay, paid, make, again):
    tools = [tool(make(pay), name="order"), pay]
    result = driver.run(trusting(call("order", amount=5), call(again, amount=5), tools=tools), "Go.")
    assert (paid, held_back(result)) == ([5], [again])
    assert "Check before you repeat it" in result.calls[0].content


@pytest.mark.parametrize(
    "spellings", [("a.txt", "./b/../a.txt"), ("caf\u00e9", "cafe\u0301"), ("555-12", "555 12")]
)
def test_text_that_is_only_spelled_differently_is_a_repeat(spellings):
    script = [call("receipt", text=text) for text in spellings]
    assert held_back(trusting(*script, tools=[raising(OutcomeUnknown())]).run("Go.")) == ["receipt"]


def test_a_failed_chain_does_not_hold_back_other_work(driver, pay, paid):
    order = chain(pay, raising(Retry()), name="order")
    script = call("order", amount=5), call("order", amount=6), call("pay", amount=7)
    assert driver.run(trusting(*script, tools=[order, pay]), "Go.").ok and paid == [5, 6, 7]


def test_a_chain_whose_first_write_says_that_it_failed_can_be_tried_again(driver, pay):
    order = chain(tool(str.strip, read_only=True), raising(Retry("Declined.")), pay, name="order")
    result = driver.run(trusting(call("order", self="a"), call("order", self="a"), tools=[order]), "Go.")
    assert [failed.error for failed in result.calls] == ["Declined."] * 2


@pytest.mark.parametrize("before", [[], [tool(lambda text: text, name="look", read_only=True)]])
def test_a_chain_is_no_way_to_repeat_a_call(driver, before):
    receipt = raising(TimeoutError())
    tools = [receipt, chain(*before, receipt, str.upper, name="order")]
    result = driver.run(trusting(call("receipt", text="a"), call("order", text="a"), tools=tools), "Go.")
    assert held_back(result) == ["order"]


@pytest.mark.parametrize("ending", ["max_steps", "ModelError", "new message"])
def test_what_an_unfinished_agent_did_is_not_done_again_under_another_prompt(
    driver, provider, pay, paid, ending
):
    stop = {"max_steps": [], "ModelError": [Status(401)], "new message": [use("ask")]}[ending]
    provider.script(use("pay", amount=5), *stop, use("pay", amount=5))
    ask = tool(lambda: None, name="ask", approval=True)
    clerk = Agent(provider.model(), tools=[pay, ask], max_steps=1 + len(stop)).as_tool("clerk", "Pays.")
    boss = Agent(ScriptedModel([call("clerk", prompt="Hand it on."), ""] * 2), tools=[clerk], max_steps=1)
    script = [call("boss", prompt="Pay."), call("boss", prompt="Please pay.")]
    inner = boss.replace(model=ScriptedModel(call("clerk", prompt=f"Try {n}.") for n in range(2)))
    chat = trusting(*script, tools=[inner.as_tool("boss", "Delegates.")], approve=None).chat()
    result = driver.run(chat, "Go.")
    if ending == "new message":
        result = driver.run(chat, "Try again.")
    assert (paid, held_back(result)) == ([5], ["pay"])


def caused_by(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "unknown"),
    [
        (TimeoutError(), True),
        (ConnectionResetError(), True),
        (asyncio.CancelledError(), True),
        (subprocess.TimeoutExpired("pay", 1), True),
        (httpx2.ReadTimeout("Slow."), True),
        (httpx2.RemoteProtocolError("Hung up."), True),
        (caused_by(RuntimeError("The bank's own."), TimeoutError()), True),
        (ExceptionGroup("Two tasks.", [ValueError(), TimeoutError()]), True),
        (EOFError(), True),
        (KeyError("receipt"), True),
        (SystemExit(1), True),
        (caused_by(Retry("Nothing was sent."), TimeoutError()), False),
    ],
)
@pytest.mark.parametrize("read_only", [False, True])
def test_a_write_that_crashes_has_an_unknown_outcome(driver, error, unknown, read_only):
    receipt = tool(raising(error), read_only=read_only)
    result = driver.run(trusting(*[call("receipt", text="a")] * 2, tools=[receipt]), "Go.")
    assert bool(held_back(result)) == (unknown and not read_only)


def test_a_write_whose_result_is_lost_in_a_hook_is_not_done_again(driver, pay, paid):
    hooks = Hooks(after=lambda _: 1 / 0)
    result = driver.run(trusting(*[call("pay", amount=5)] * 2, tools=[pay], hooks=hooks), "Go.")
    assert (paid, held_back(result)) == ([5], ["pay"])


class Payee(BaseModel):
    name: str
    country: str = "PT"


def transfer(amount: float, fee: Decimal, to: Payee, slip: Path, tags: set[str], timeout: int = 30):
    raise OutcomeUnknown("The line dropped.")


FIRST = {"amount": 5, "fee": "0.5", "to": {"name": "Ann"}, "slip": "a.txt", "tags": ["x", "y"]}


@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"amount": 5.0}, True),
        ({"amount": "5"}, True),
        ({"fee": "0.50"}, True),
        ({"fee": 0.5}, True),
        ({"timeout": 30}, True),
        ({"timeout": 300}, True),
        ({"to": {"country": "PT", "name": "ann "}}, True),
        ({"tags": ["y", "x"]}, True),
        ({"amount": 6}, False),
        ({"fee": "0.5000000000000000000000000000000001"}, False),
        ({"to": {"name": "Bob"}}, False),
        ({"tags": ["x"]}, False),
    ],
)
@pytest.mark.parametrize("by_hand", [False, True])
def test_a_repeat_is_known_in_any_spelling_also_after_reopening(tmp_path, change, same, by_hand):
    made = tool(transfer)
    if by_hand:
        made = Tool.from_schema({"name": "transfer", "parameters": made.parameters}, transfer)
    agent = trusting(
        call("functions.transfer", **FIRST), "Lost.", call("transfer", **FIRST | change), tools=[made]
    )
    assert agent.chat("a", store=tmp_path / "db").run("Go.").ok
    agent.chat("a", store=tmp_path / "db").run("Again.")
    assert bool(held_back(agent.chat("a", store=tmp_path / "db").last_result)) == same


def test_a_declared_type_knows_its_own_spellings():
    script = call("transfer", **FIRST), call("transfer", **FIRST | {"slip": "./a.txt"})
    assert held_back(trusting(*script, tools=[transfer]).run("Go.")) == ["transfer"]


def test_a_yes_given_before_the_outcome_was_lost_does_not_cover_the_repeat(driver):
    receipt = tool(raising(TimeoutError()), approval=True)
    chat = trusting([call("receipt", text="a")] * 2, tools=[receipt], approve=None).chat()
    for waiting in driver.run(chat, "Go.").pending:
        chat.approve(waiting)
    assert held_back(driver.resume(chat)) == ["receipt"]


def test_only_a_repeat_that_succeeds_settles_the_doubt(driver):
    outcomes, asked = iter([TimeoutError(), Retry("Busy."), None, None]), []

    def send():
        if error := next(outcomes):
            raise error

    agent = trusting(
        *[call("send")] * 2, [call("send")] * 2, tools=[send], approve=lambda c: not asked.append(c)
    )
    assert driver.run(agent, "Go.").ok
    assert [question.may_have_run for question in asked] == [True, True]


def test_the_writes_of_messages_that_were_taken_back_are_not_done_again_unasked(driver, pay, paid):
    script = call("pay", amount=5), "Paid.", "Welcome.", call("pay", amount=5.0)
    chat = trusting(*script, tools=[pay]).chat()
    driver.run(chat, "Pay.")
    driver.run(chat, "Thanks.")
    chat.take_back()
    chat.take_back()
    assert (held_back(driver.run(chat, "Pay now.")), paid) == (["pay"], [5])


def test_no_write_starts_beside_one_that_an_earlier_handle_gave_up_on(
    driver, monkeypatch, tmp_path, pay, paid
):
    monkeypatch.setattr(tool_jobs, "_STRAGGLER_SECONDS", 0.01)
    release = threading.Event()
    slow = tool(lambda: release.wait(60), name="slow", timeout=0.01)
    agent = trusting(call("slow"), "Lost.", call("pay", amount=5), tools=[slow, pay])
    driver.run(agent.chat("a", store=tmp_path / "db"), "Go.")
    [blocked] = driver.run(agent.chat("a", store=tmp_path / "db"), "Pay.").calls
    release.set()
    assert "may still be running" in blocked.content and paid == []


def test_a_write_inside_a_plain_function_that_then_crashes_is_not_done_again(provider, pay, paid):
    inner = Agent(provider.script(use("pay", amount=5), Status(401)).model(), tools=[pay])
    clerk = tool(lambda task: inner.run(task).text, name="clerk")
    result = trusting(*[call("clerk", task="Pay.")] * 2, tools=[clerk]).run("Go.")
    assert (paid, held_back(result)) == ([5], ["clerk"])


@pytest.mark.parametrize(("error", "held"), [(OutcomeUnknown(), ["receipt"]), (Retry(), [])])
def test_exported_messages_keep_an_unknown_outcome(error, held):
    def agent():
        return trusting(call("receipt", text="a"), tools=[raising(error)])

    messages = json.loads(json.dumps(agent().run("Go.").messages))
    assert held_back(agent().chat(history=agent().chat(history=messages).messages).run("Again.")) == held
