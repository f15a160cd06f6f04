"""A script stops anywhere, and goes on by replay."""

import os
import signal

import pytest
from code_mode.shop import Shop, agent_for

from treadle import Agent, ToolFinished, UsageError, entries, tool
from treadle.code import code_mode
from treadle.code.sandbox import Sandbox
from treadle.store import open_store
from treadle.testing import ScriptedModel, call
from treadle.timeline import Timeline

PAY_THREE = "[pay(get_order(n)['id']) for n in (1, 2, 3)]"


@pytest.fixture
def reopen(tmp_path):
    return lambda agent: agent.chat("a", store=tmp_path / "chats.db")


def test_approve_deny_and_edit_from_another_handle(driver, reopen):
    shop = Shop(approval=True)
    script = """done = []
for n in (1, 2, 3):
    try:
        done.append(pay(get_order(n)["id"]))
    except PermissionError as error:
        done.append(str(error)[-8:])
done"""
    agent = agent_for(shop.tools, script)
    result = driver.run(reopen(agent), "Go.")
    for decide in (
        lambda chat, waiting: chat.approve(waiting),
        lambda chat, waiting: chat.deny(waiting, "too much"),
        lambda chat, waiting: chat.approve(waiting, arguments={"id": 30}),
    ):
        [waiting] = result.pending
        assert result.stop_reason == "approval" and reopen(agent).tool_for(waiting).name == "pay"
        assert driver.resume(reopen(agent)).pending == [waiting]
        decide(reopen(agent), waiting)
        result = driver.resume(reopen(agent))
    assert result.ok and shop.paid == [1, 30] and shop.read == [1, 2, 3]
    value, denied, edited = result.calls[0].content.split("\n")
    assert value == '["receipt 1","too much","receipt 30"]'
    assert "pay(id=2): The user denied" in denied and "a reviewer made it pay(id=30)" in edited


def test_a_yes_to_the_rest_covers_one_tool_in_one_script(reopen):
    shop = Shop(approval=True)
    tools = [*shop.tools, tool(shop.pay, name="tip", approval=True)]
    agent = agent_for(tools, f"{PAY_THREE}\ntip(4)\npay(5)", "pay(6)")
    reopen(agent).approve(reopen(agent).run("Go.").pending[0], rest=True, by="dana")
    [tip] = reopen(agent).resume().pending
    assert tip.name == "tip" and shop.paid == [1, 2, 3]
    reopen(agent).approve(tip)
    assert reopen(agent).resume().pending[0].arguments == {"id": 6} and shop.paid == [1, 2, 3, 4, 5]
    decisions = [record.decision for record in Timeline(reopen(agent).log).calls.values() if record.decision]
    assert [(each.by, each.rest) for each in decisions] == [
        *[("dana", True)] * 3,
        ("", False),
        ("dana", True),
    ]


def test_gathered_calls_are_asked_about_together_and_approved_at_once():
    shop = Shop(approval=True)
    chat = agent_for(shop.tools, "import asyncio\nawait asyncio.gather(pay(1), pay(2), pay(3))").chat()
    first, second, third = chat.run("Go.").pending
    chat.deny(second)
    chat.approve(first, rest=True)
    assert not chat.pending
    chat.approve(third, rest=True)
    assert chat.resume().ok and shop.paid == [1, 3]


def test_the_rest_is_only_for_scripts_and_never_covers_a_possible_repeat():
    plain = Agent(ScriptedModel([call("pay", id=1)]), tools=Shop(approval=True).tools).chat()
    with pytest.raises(UsageError, match="only for a call that a script makes"):
        plain.approve(plain.run("Go.").pending[0], rest=True)

    @tool(approval=True)
    def pay(id: int) -> None:
        raise ConnectionError

    chat = agent_for(
        [pay], "for _ in range(2):\n    try:\n        pay(1)\n    except Exception:\n        pass"
    ).chat()
    chat.approve(chat.run("Go.").pending[0], rest=True)
    assert chat.resume().pending[0].may_have_run


def test_the_rest_does_not_cover_a_tool_that_needs_a_person():
    shop = Shop(approval=True)
    chat = agent_for([tool(shop.tools[1], in_person=True)], "pay(1), pay(2)").chat()
    chat.approve(chat.run("Go.").pending[0], rest=True)
    assert chat.resume().pending and shop.paid == [1]


def test_a_nested_agent_pauses_a_script_that_a_nested_agent_runs(reopen):
    shop = Shop(approval=True)
    clerk = Agent(ScriptedModel([call("pay", id=2), "Paid."]), tools=shop.tools).as_tool("clerk", "Pays.")
    writer = agent_for([clerk, *shop.tools], "pay(1), clerk('Pay 2.')").as_tool("writer", "Writes.")
    agent = Agent(ScriptedModel([call("writer", prompt="Go."), "Done."]), tools=[writer])
    result = reopen(agent).run("Go.")
    for _ in range(2):
        assert reopen(agent).tool_for(result.pending[0]).name == "pay"
        reopen(agent).approve(result.pending[0])
        result = reopen(agent).resume()
    assert result.ok and shop.paid == [1, 2]


def test_the_clock_and_the_dice_are_the_same_in_a_replay(reopen):
    shop = Shop(approval=True)
    script = """import random, time
pay(random.randrange(10**9), time.time())
for n in {'b', 'a', 'ccc'}:
    get_order(len(n))
pay(2)"""
    agent = agent_for(shop.tools, script)
    [first] = reopen(agent).run("Go.").pending
    reopen(agent).approve(first)
    reopen(agent).approve(reopen(agent).resume().pending[0])
    assert reopen(agent).resume().calls[0].error is None and shop.paid == [first.arguments["id"], 2]


@pytest.mark.parametrize("change", ["renamed parameter", "tool gone"])
def test_a_replay_that_takes_another_path_stops_and_says_so(reopen, change):
    shop = Shop(approval=True)
    chat = reopen(agent_for(shop.tools, f"pay(9)\n{PAY_THREE}"))
    chat.approve(chat.run("Go.").pending[0])
    chat.approve(chat.resume().pending[0])
    others = [tool(lambda number: None, name="get_order")] if change == "renamed parameter" else []
    content = reopen(agent_for([shop.tools[1], *others])).resume().calls[0].content
    assert "took another path. It had called get_order(id=1)" in content and content.endswith("- pay(id=9)")
    assert shop.paid == [9]


def test_a_new_message_ends_the_script_and_tells_what_it_did():
    shop = Shop(approval=lambda id: id == 3)
    chat = agent_for(shop.tools, PAY_THREE).chat()
    chat.run("Go.")
    assert chat.run("Stop.").ok and not chat.pending and shop.paid == [1, 2]
    assert chat.transcript[2].calls[0].content.endswith("(2):\n- pay(id=1)\n- pay(id=2)")


def test_a_fork_leaves_the_script_with_the_original():
    shop = Shop(approval=lambda id: id == 3)
    chat = agent_for(shop.tools, PAY_THREE).chat()
    chat.run("Go.")
    fork = chat.fork()
    assert not fork.pending and fork.resume().ok and chat.pending and shop.paid == [1, 2]


def test_a_stream_that_is_left_goes_on_later():
    shop = Shop()
    chat = agent_for(shop.tools, PAY_THREE).chat()
    for event in chat.stream("Go."):
        if isinstance(event, ToolFinished) and event.call.name == "pay":
            break
    assert chat.resume().calls[0].error is None and shop.paid == [1, 2, 3]


def test_a_script_outlives_its_own_process(monkeypatch):
    sandboxes, start = [], Sandbox.__init__
    monkeypatch.setattr(
        Sandbox, "__init__", lambda self, *given: sandboxes.append(self) or start(self, *given)
    )

    def approve(call):
        if call.arguments["id"] == 2:
            os.kill(sandboxes[0]._worker, signal.SIGTERM)
        return True

    shop = Shop(approval=True)
    result = agent_for(shop.tools, PAY_THREE, approve=approve).run("Go.")
    assert result.calls[0].error is None and shop.paid == [1, 2, 3] and len(sandboxes) == 2


def test_an_approver_that_raises_leaves_the_script_waiting():
    answers, shop = [True, True, True], Shop(approval=True)
    chat = agent_for(shop.tools, "pay(0)\n" + PAY_THREE, approve=lambda call: answers.pop()).chat()
    with pytest.raises(IndexError):
        chat.run("Go.")
    answers.append(True)
    assert chat.resume().ok and shop.paid == [0, 1, 2, 3]


def test_the_tool_may_have_a_timeout_and_an_approval_of_its_own():
    script = tool(code_mode([]), timeout=0.2, approval=True)
    chat = Agent(ScriptedModel([call("run_code", code="while True: pass"), "Done."]), tools=[script]).chat()
    chat.approve(chat.run("Go.").pending[0])
    assert "timed out after 0.2 s" in chat.resume().calls[0].content


def test_every_prefix_of_the_log_resumes_and_repeats_no_effect(tmp_path):
    script = """for n in (1, 2):
    try:
        pay(get_order(n)['id'])
    except RuntimeError as e:
        assert 'unknown' in str(e)"""
    log = agent_for(Shop(approval=True).tools, script, approve=True).run("Go.").chat.log
    store = open_store(tmp_path / "chats.db")
    cuts = [cut for cut, entry in enumerate(log, 1) if isinstance(entry, entries.Nested)]
    assert len(cuts) > 12
    for cut in cuts:
        for position, entry in enumerate(log[:cut]):
            store.append(str(cut), position, entry)
        begun = [
            record.call.arguments["id"] for record in Timeline(log[:cut]).calls.values() if record.started
        ]
        shop = Shop(approval=True)
        result = agent_for(shop.tools, approve=True).chat(str(cut), store=store).resume()
        assert result.calls[0].error is None and begun + shop.paid == [1, 2]
