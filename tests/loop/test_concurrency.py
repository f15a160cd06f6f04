import asyncio
import subprocess
import sys
import threading

import pytest
from fakes.provider import PROTOCOLS, Say, use

from treadle import Agent, tool
from treadle.loop import tool_jobs
from treadle.testing import ScriptedModel, call


def test_read_only_tools_run_side_by_side_and_results_keep_call_order(driver, provider):
    meeting, second_is_done = threading.Barrier(2, timeout=30), threading.Event()

    @tool(read_only=True)
    def look(n: int) -> int:
        meeting.wait()
        second_is_done.set() if n == 2 else second_is_done.wait(30)
        return n

    provider.script([use("look", n=1), use("look", n=2)], "Done.")
    driver.run(Agent(provider.model(), tools=[look]), "Go.")
    assert provider.requests[1].results == ["1", "2"]


def test_writes_run_in_order_and_reads_wait_for_them(driver):
    text = []

    async def write(word: str):
        before = list(text)
        await asyncio.sleep(0.01)
        text[:] = [*before, word]

    read = tool(lambda: " ".join(text), name="read", read_only=True)
    calls = [call("read"), call("write", word="a"), call("write", word="b"), call("read")]
    result = driver.run(Agent(ScriptedModel([calls, "Done."]), tools=[write, read]), "Go.")
    assert [c.result for c in result.calls] == ["", None, None, "a b"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_read_starts_while_the_model_is_streaming(driver, provider, protocol):
    gate, runs = threading.Event(), []

    @tool(read_only=True)
    def look(n: int):
        runs.append(n)
        gate.set()  # The reply cannot end until this has run.

    provider.script(Say(calls=[use("look", n=1)], gate=gate), "Done.")
    assert driver.run(Agent(provider.model(protocol), tools=[look], timeout=20), "Go.").ok
    assert runs == [1]


def test_a_void_reply_voids_its_early_reads_and_runs_no_write(driver, provider):
    looks, writes = iter(["stale", "fresh"]), []
    looked = threading.Event()
    look = tool(lambda: (next(looks), looked.set())[0], name="look", read_only=True)
    calls = [use("look"), use("write")]
    provider.script(Say(calls=calls, gate=looked, fault="drop"), calls, "Done.")
    result = driver.run(
        Agent(provider.model(), tools=[look, tool(lambda: writes.append(1), name="write")]), "Go."
    )
    assert (result.calls[0].result, writes) == ("fresh", [1])


def test_after_a_timeout_no_write_starts_while_that_one_may_be_running(driver, monkeypatch):
    monkeypatch.setattr(tool_jobs, "_STRAGGLER_SECONDS", 0.05)
    release, written = threading.Event(), []
    tools = [
        tool(lambda: release.wait(60), name="hang", timeout=0.05),
        tool(lambda: written.append(1), name="write"),
        tool(lambda: "seen", name="look", read_only=True),
    ]
    script = [[call("hang"), call("write"), call("look")], "Stuck.", call("write"), call("hang")]
    chat = Agent(ScriptedModel(script), tools=tools).chat()
    hung, blocked, looked = driver.run(chat, "Go.").calls
    assert "timed out" in hung.content and "unknown" in hung.content
    assert "may still be running" in blocked.content and written == []
    assert looked.result == "seen"

    monkeypatch.undo()
    release.set()
    result = driver.run(chat, "Again.")
    assert written == [1]
    assert [(c.name, c.may_have_run) for c in result.pending] == [("hang", True)]


def test_a_timeout_cancels_an_async_tool(driver):
    cancelled = threading.Event()

    @tool(timeout=0.05, read_only=True)
    async def hang():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    [hung] = driver.run(Agent(ScriptedModel([call("hang"), "No."]), tools=[hang]), "Go.").calls
    assert "timed out" in hung.error
    assert cancelled.wait(30)


def test_a_hung_tool_does_not_keep_the_process_alive():
    program = """
import asyncio, time
from treadle import Agent
from treadle.testing import ScriptedModel, call
def hang(): time.sleep(600)
agent = Agent(ScriptedModel([call("hang")] * 2), tools=[hang], timeout=0.1)
print(agent.run("Go.").stop_reason, asyncio.run(agent.arun("Go.")).stop_reason)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("timeout timeout\n", "")
