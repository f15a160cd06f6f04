import asyncio
import threading
from dataclasses import dataclass

import pytest
from fakes.provider import Stall

from treadle import Agent, Context, Hooks, Text, ToolFinished, ToolOutput, UsageError, chain, tool
from treadle.loop import tool_jobs
from treadle.testing import ScriptedModel, call


def boss(*tools, script=None, **options):
    return Agent(ScriptedModel(script or [call("helper", prompt="Do it."), "Done."]), tools=tools, **options)


def helper(script, *tools, **options):
    return Agent(ScriptedModel(script), tools=tools, **options).as_tool("helper", "Helps.")


def test_a_nested_agents_events_usage_files_and_context(driver, tmp_path):
    def chart(user: Context[str]):
        return ToolOutput(user, files=[tmp_path / "chart.png"])

    agent = boss(helper([call("chart"), "Drawn."], chart))
    *events, result = driver.stream(agent, "Go.", context="ada")
    [outer] = result.calls
    assert (outer.result, outer.files) == ("Drawn.", (str(tmp_path / "chart.png"),))
    assert [(e.text, e.parent) for e in events if isinstance(e, Text)] == [
        ("Drawn.", outer.id),
        ("Done.", None),
    ]
    inner = next(e for e in events if isinstance(e, ToolFinished))
    assert (inner.call.result, inner.parent) == ("ada", outer.id) and inner.call.id != outer.id
    assert len(result.usage.parts) == 4


def test_the_parents_budget_stops_the_child(driver):
    counted = []
    child = helper((call("count", n=n) for n in range(99)), tool(lambda n: counted.append(n), name="count"))
    result = driver.run(boss(child, token_budget=150), "Go.")
    assert result.stop_reason == "token_budget"
    assert 0 < len(counted) < 5


def test_a_childs_question_reaches_the_parents_approve(driver):
    asked, delete = [], tool(lambda: "gone", name="delete", approval=True)
    driver.run(boss(helper([call("delete"), "Kept."], delete), approve=lambda c: asked.append(c.name)), "Go.")
    assert asked == ["delete"]


def test_a_pause_two_agents_down_is_resumed_from_the_saved_chat(driver, tmp_path):
    done = []
    log, delete = (
        tool(lambda: done.append("log"), name="log"),
        tool(lambda: done.append("delete"), name="delete"),
    )
    grandchild = helper([[call("log"), call("delete")], "Deleted."], log, tool(delete, approval=True))
    agent = boss(helper([call("helper", prompt="Pass it on."), "It is deleted."], grandchild))
    assert driver.run(agent.chat("x", store=tmp_path / "chats.db"), "Go.").stop_reason == "approval"

    reopened = agent.chat("x", store=tmp_path / "chats.db")
    [pending] = reopened.pending
    reopened.approve(pending)
    result = driver.resume(reopened)
    assert (pending.name, done, result.calls[0].result) == ("delete", ["log", "delete"], "It is deleted.")


@pytest.mark.parametrize(("whose", "reason"), [("child", "done"), ("tool", "done"), ("parent", "timeout")])
def test_a_timeout_stops_only_its_owner(driver, provider, whose, reason):
    provider.default = Stall()
    timeouts = {"child": None, "tool": None, "parent": None} | {whose: 0.2}
    child = Agent(provider.model(), timeout=timeouts["child"]).as_tool("helper", "Helps.")
    result = driver.run(boss(tool(child, timeout=timeouts["tool"]), timeout=timeouts["parent"]), "Go.")
    assert result.stop_reason == reason
    assert result.calls[0].error


@dataclass
class Score:
    points: int


def test_a_chain_feeds_each_output_to_the_next_and_a_pause_repeats_nothing(driver):
    fetched = []

    def fetch(topic: str, pages: int = 1) -> complex:
        """Fetch notes."""
        fetched.append(topic)
        return 1j

    async def describe(number: complex) -> str:
        return f"imaginary {number.imag}"

    judge = ScriptedModel([call("ask"), '{"points": 7}'] * 2)
    ask = tool(lambda: "yes", name="ask", approval=True)
    steps = chain(
        fetch, describe, Agent(judge, tools=[ask], output=Score), lambda score: score.points, name="rate"
    )
    assert list(steps.parameters["properties"]) == ["topic", "pages"]

    chat = boss(steps, script=[call("rate", topic="x"), "Done."]).chat()
    chat.approve(driver.run(chat, "Go.").pending[0])
    assert (driver.resume(chat).calls[0].result, fetched) == (7, ["x"])
    assert judge.requests[0].messages[0].text == "imaginary 1.0"


def test_a_chain_is_callable_and_is_no_way_round_approval():
    def double(n: int) -> int:
        return 2 * n

    assert chain(double, Agent(ScriptedModel(["six"])), str.upper)(3) == "SIX"
    guarded = chain(double, tool(double, approval=lambda n: n > 100))
    assert boss(guarded, script=[call(guarded.name, n=51)]).run("Go.").stop_reason == "approval"


def test_a_failure_in_a_chain_stops_it(driver):
    reached = []
    steps = chain(lambda n: 1 / n, lambda value: reached.append(value), name="steps")
    [failed] = driver.run(boss(steps, script=[call("steps", n=0), "Failed."]), "Go.").calls
    assert "ZeroDivisionError" in failed.content and reached == []


def test_a_read_only_chain_that_timed_out_is_safe_to_repeat(driver):
    async def hang():
        await asyncio.sleep(60)

    slow = tool(chain(tool(hang, read_only=True), name="slow"), timeout=0.05)
    result = driver.run(boss(slow, script=[call("slow"), call("slow"), "No."]), "Go.")
    assert [c.error for c in result.calls] == ["it timed out after 0.05 s."] * 2
    with pytest.raises(UsageError, match="'slow' would lose its timeout"):
        chain(slow, str.upper)


def test_a_chain_starts_no_write_while_its_agents_write_may_be_running(driver, monkeypatch):
    monkeypatch.setattr(tool_jobs, "_STRAGGLER_SECONDS", 0.05)
    release, written = threading.Event(), []
    hang = tool(lambda: release.wait(60), name="hang", timeout=0.05)
    steps = chain(helper([call("hang"), "Hung."], hang), lambda text: written.append(text), name="helper")
    [blocked] = driver.run(boss(steps), "Go.").calls
    release.set()
    assert "may still be running" in blocked.content and written == []


def test_what_a_hook_raises_in_a_nested_agent_reaches_the_caller_who_can_resume(driver):
    requests, paid = [], []

    def limit():
        requests.append(1)
        if len(requests) == 3:
            raise LookupError("Not now.")

    child = helper([call("pay"), "Paid."], tool(lambda: paid.append(1), name="pay"))
    chat = boss(child, hooks=Hooks(on_request=limit)).chat()
    with pytest.raises(LookupError, match="Not now"):
        driver.run(chat, "Go.")
    assert ([c.result for c in driver.resume(chat).calls], paid) == (["Paid."], [1])
