"""Ctrl-C, cancellation and crashes, at any moment."""

import asyncio
import os
import random
import signal
import sys
import threading

import pytest
from fakes.provider import Say, Stall, use

from treadle import Agent, Results, Text, ToolStarted, UsageError, tool
from treadle.testing import ScriptedModel, call


def quick() -> str:
    return "done"


def when(event, action):
    threading.Thread(target=lambda: event.wait(30) and action(), daemon=True).start()


@pytest.fixture
def press_ctrl_c():
    main, over = threading.main_thread().ident, threading.Event()

    def press():
        signal.pthread_kill(main, signal.SIGINT)
        # Python misses a signal that lands just before a system call, until another ends that call.
        while not over.wait(0.2):
            signal.pthread_kill(main, signal.SIGWINCH)

    before = signal.signal(signal.SIGWINCH, lambda *_: None)
    yield press
    over.set()
    signal.signal(signal.SIGWINCH, before)


@pytest.fixture
def slow():
    began, release = threading.Event(), threading.Event()

    def slow():
        began.set()
        while not release.wait(0.01):
            pass

    slow.began = began
    yield slow
    release.set()


@pytest.mark.parametrize("moment", ["request", "stream", "tool"])
@pytest.mark.parametrize("how", ["ctrl-c", "task", "chat.cancel"])
def test_an_interrupt_keeps_finished_work_and_the_next_turn_works(
    driver, provider, slow, press_ctrl_c, moment, how
):
    if (how, driver.name) == ("task", "sync"):
        pytest.skip("There is no task.")
    step = {"request": Stall(), "stream": Say("Half an", fault="stall"), "tool": [use("slow"), use("quick")]}
    provider.script(use("quick"), step[moment], "Hello.")
    reached = slow.began if moment == "tool" else provider.waiting
    # Under the sync API a tool has the caller's thread, unless it has a timeout.
    chat = Agent(
        provider.model("anthropic"), tools=[quick, tool(slow, timeout=60 if how == "chat.cancel" else None)]
    ).chat()

    async def cancelled():
        task, loop = asyncio.create_task(chat.arun("Go.")), asyncio.get_running_loop()
        when(reached, lambda: loop.call_soon_threadsafe(task.cancel))
        await task

    if how == "chat.cancel":
        when(reached, chat.cancel)
        assert driver.run(chat, "Go.").stop_reason == "cancelled"
    elif how == "task":
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(cancelled())
    else:
        when(reached, press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            driver.run(chat, "Go.")

    assert chat.last_result.stop_reason == "cancelled"
    assert driver.run(chat, "Hi.").text == "Hello."
    results = provider.requests[-1].results
    assert results[0] == "done"
    # Whether any text came before the interrupt is a race. What did is kept, but never as a whole answer.
    halves = [message for message in chat.transcript if "Half" in getattr(message, "text", "")]
    assert all(message.partial for message in halves)
    if moment == "tool":
        assert "outcome is unknown" in results[1] and "not run" in results[2]


def test_a_stream_left_half_read_does_not_block_the_chat(provider):
    provider.script("A long answer.", "Two.", "Another long answer.", "Four.")
    chat = Agent(provider.model()).chat()
    left = chat.stream("One.")
    assert isinstance(next(left), Text)
    assert chat.run("Again.").text == "Two."
    with pytest.raises(UsageError, match="dropped"):
        next(left)

    async def leave_and_go_on():
        async for _ in chat.astream("Three."):
            break
        return await chat.arun("Again.")

    assert asyncio.run(leave_and_go_on()).text == "Four."


def test_leaving_at_tool_started_runs_nothing():
    paid = []
    chat = Agent(
        ScriptedModel([call("pay"), "Paid."]), tools=[tool(lambda: paid.append(1), name="pay")]
    ).chat()
    assert isinstance(next(chat.stream("Pay.")), ToolStarted)
    assert paid == []
    assert chat.resume().ok
    assert paid == [1]


class Payer:
    """Pays each bill until it is told that the bill is paid, as a stubborn model would."""

    def __init__(self):
        self.paid = []
        self.agent = Agent(ScriptedModel(iter(lambda: self.reply, None)), tools=[self.pay])

    def pay(self, bill: int) -> str:
        self.paid.append(bill)
        return f"paid {bill}"

    def reply(self, request):
        told = [c.content for m in request.messages if isinstance(m, Results) for c in m.calls]
        return [call("pay", bill=bill) for bill in (1, 2, 3) if f"paid {bill}" not in told][:2] or "All paid."


def test_every_prefix_of_a_log_resumes_without_repeating_an_effect(driver):
    log = Payer().agent.run("Pay.").chat.log
    reasons = set()
    for cut in range(1, len(log)):
        payer = Payer()
        chat = payer.agent.chat()
        for entry in log[:cut]:
            chat._journal.append(entry)
        already = sum(type(entry).__name__ == "Started" for entry in log[:cut])
        result = driver.resume(chat)
        reasons.add(result.stop_reason)
        assert all(bill > already for bill in payer.paid), cut
        if not result.ok:  # Cut between "started" and "finished": only the user can allow a repeat.
            assert [c.arguments for c in result.pending] == [{"bill": already}]
    assert reasons == {"done", "approval"}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_between_any_two_calls_of_our_own_code():
    ours = os.path.dirname(sys.modules["treadle"].__file__)

    def run_interrupted(chat, at):
        seen = 0

        def trace(frame, event, argument):
            nonlocal seen
            seen += frame.f_code.co_filename.startswith(ours)
            if seen == at:
                raise KeyboardInterrupt

        sys.settrace(trace)
        try:
            chat.run("Pay.")
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        return seen

    Payer().agent.run("Warm up.")
    moments = run_interrupted(Payer().agent.chat(), -1)
    for at in random.Random(1).sample(range(1, moments), 300):
        payer = Payer()
        chat = payer.agent.chat()
        run_interrupted(chat, at)
        result = chat.run("Go on.")
        assert result.stop_reason in ("done", "approval"), at
        assert len(payer.paid) == len(set(payer.paid)), at
        asked = [c["id"] for m in chat.messages for c in m.get("tool_calls", ())]
        assert asked == [m["tool_call_id"] for m in chat.messages if m["role"] == "tool"], at
