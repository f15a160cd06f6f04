import sys
import time
from dataclasses import replace

import pytest

from treadle import Agent, Context, Hooks, Retry, Transcript, UsageError, tool
from treadle.testing import ScriptedModel, call


@pytest.fixture
def done():
    return []


@pytest.fixture
def make(done):
    def log():
        done.append("log")

    def delete(path: str, force: bool = False):
        done.append(path)
        return f"deleted {path}"

    def make(*script, approval=True, **options):
        tools = [log, tool(delete, approval=approval)]
        return Agent(ScriptedModel([*script, "Done."]), tools=tools, **options).chat()

    return make


def test_siblings_run_once_and_in_order(driver, make, done):
    chat = make([call("log"), call("delete", path="a"), call("log")])
    result = driver.run(chat, "Go.")
    assert (result.stop_reason, done, [c.name for c in result.pending]) == ("approval", ["log"], ["delete"])
    assert driver.resume(chat).stop_reason == "approval"
    chat.approve(result.pending[0].id)
    assert driver.resume(chat).ok
    assert done == ["log", "a", "log"]


def test_crossed_answers_reach_their_own_calls(driver, make, done):
    chat = make([call("delete", path="a"), call("delete", path="b")])
    first, second = driver.run(chat, "Go.").pending
    chat.approve(second)
    assert (driver.resume(chat).pending, done) == ([first], [])
    chat.deny(first, "Keep it.")
    with pytest.raises(UsageError, match="No call"):
        chat.approve(first)
    denied, deleted = driver.resume(chat).calls
    assert (done, deleted.result) == (["b"], "deleted b")
    assert "Keep it." in denied.content


def test_a_new_message_denies_what_is_pending(driver, make, done):
    chat = make(call("delete", path="a"))
    driver.run(chat, "Go.")
    assert driver.run(chat, "Never mind.").ok
    assert (done, chat.pending) == ([], [])
    assert "denied" in chat.messages[2]["content"]


@pytest.mark.parametrize(
    ("answer", "runs"), [(True, True), (False, False), (None, False), ("Not now.", False)]
)
def test_the_approve_function(driver, make, done, answer, runs):
    async def approve(asked):
        assert asked.arguments == {"path": "7"}  # As it will run: mended.
        return answer

    [outcome] = driver.run(make(call("delete", path=7), approve=approve), "Go.").calls
    assert (done, outcome.error is None) == (["7"] if runs else [], runs)


def test_time_spent_asking_is_not_the_runs(driver, make):
    chat = make(call("delete", path="a"), approve=lambda _: time.sleep(0.8) or True, timeout=0.7)
    assert driver.run(chat, "Go.").ok


def not_named(path, said: Transcript):
    return path not in said[0].text


@pytest.mark.parametrize(
    "predicate",
    [
        lambda path: path == "b",
        lambda path, force: path == "b" and not force,
        lambda arguments: arguments["path"] == "b",
        lambda **arguments: arguments["path"] == "b",
        lambda path: {"a": False}[path],  # One that breaks asks.
        not_named,
    ],
)
def test_predicates(make, done, predicate):
    result = make([call("delete", path="a"), call("delete", path="b")], approval=predicate).run("Delete a.")
    assert (done, [c.arguments for c in result.pending]) == (["a"], [{"path": "b"}])


def test_what_is_approved_is_what_the_hook_made_and_the_hook_runs_once(driver, make, done):
    def before(asked):
        asked.arguments["path"] = "sandbox/" + asked.arguments["path"]

    chat = make(call("delete", path="a"), hooks=Hooks(before=before))
    [pending] = driver.run(chat, "Go.").pending
    chat.approve(pending)
    driver.resume(chat)
    assert [pending.arguments["path"]] == done == ["sandbox/a"]
    assert chat.transcript[1].calls[0].arguments == {"path": "a"}


def refuse(_):
    raise Retry("Not on Fridays.")


@pytest.mark.parametrize(
    "before",
    [refuse, lambda _: False, lambda _: "No.", lambda _: "", lambda _: 1 / 0, lambda _: {"path": []}],
)
def test_a_hook_blocks_a_call(driver, make, done, before):
    [blocked] = driver.run(
        make(call("delete", path="a"), approval=False, hooks=Hooks(before=before)), "Go."
    ).calls
    assert done == [] and blocked.error


@pytest.mark.parametrize(("after", "told"), [(lambda c: c.result.upper(), "DELETED A"), (refuse, "Fridays")])
def test_a_hook_changes_or_withholds_a_result(driver, make, after, told):
    chat = make(
        call("delete", path="a"), approval=False, hooks=[Hooks(after=lambda _: None), Hooks(after=after)]
    )
    [changed] = driver.run(chat, "Go.").calls
    assert told in changed.content and "deleted a" not in str(chat.messages)


def test_context_is_injected_by_type_and_hidden(driver):
    def orders(user: Context[dict], context: str, **rest):
        return f"{user['id']} {context}"

    model = ScriptedModel(
        [call("orders", context="open", user={"id": "eve"}), "Done.", call("orders", context="x")]
    )
    agent = Agent(model, tools=[orders])
    result = driver.run(agent, "Go.", context={"id": "ada", "password": "hunter2"})
    assert result.calls[0].result == "ada open"
    assert list(model.requests[0].tools[0].parameters["properties"]) == ["context"]
    assert "hunter2" not in repr(result.chat.log)
    with pytest.raises(UsageError, match="context="):
        driver.run(agent, "Go.")


@pytest.mark.parametrize("read_only", [False, True])
def test_a_models_doubt_needs_approval_and_is_saved(driver, tmp_path, done, read_only):
    pay = tool(lambda amount: done.append(amount), name="pay", read_only=read_only)
    doubted = replace(call("pay", amount=5), doubt="Nobody gave the value of amount.")
    agent = Agent(ScriptedModel([doubted, "Done."]), tools=[pay])
    assert driver.run(agent.chat("a", store=tmp_path / "db"), "Pay.").stop_reason == "approval"
    chat = agent.chat("a", store=tmp_path / "db")
    [waiting] = chat.pending
    assert (waiting.warning, waiting.may_have_run, done) == (doubted.doubt, False, [])
    chat.approve(waiting)
    assert driver.resume(chat).ok and done == [5]


@pytest.mark.parametrize(
    "answer", [(False, "Too much."), {"approved": False}, [True], 1, 0, b"yes", object()]
)
def test_an_answer_of_another_type_is_an_error_and_the_call_still_waits(driver, make, done, answer):
    chat = make(call("delete", path="a"), approve=lambda _: answer)
    with pytest.raises(UsageError, match="approve= must return"):
        driver.run(chat, "Go.")
    assert (done, len(chat.pending)) == ([], 1)


@pytest.mark.parametrize("answer", [(False, "No."), 0, ["No."], call("log")])
def test_a_hooks_answer_of_another_type_is_an_error(driver, make, done, answer):
    with pytest.raises(UsageError, match="before hook must return"):
        driver.run(
            make(call("delete", path="a"), approval=False, hooks=Hooks(before=lambda _: answer)), "Go."
        )
    assert done == []


def test_a_yes_to_other_arguments_is_no_yes(driver, make, done):
    chat = make(call("delete", path="a"))
    [waiting] = driver.run(chat, "Go.").pending
    with pytest.raises(UsageError, match="not as it was given"):
        chat.approve(replace(waiting, arguments={"path": "b"}))
    chat.approve(waiting)
    chat.agent = chat.agent.replace(hooks=Hooks(before=lambda _: {"path": "c"}))
    assert ([again.arguments for again in driver.resume(chat).pending], done) == ([{"path": "c"}], [])


def test_any_tool_can_tie_its_approval_to_what_it_acts_on(driver):
    prices, bought = {"tea": 3}, []
    buy = tool(
        lambda item: bought.append(item), name="buy", approval=True, fingerprint=lambda item: prices[item]
    )
    chat = Agent(ScriptedModel([call("buy", item="tea"), "Done."]), tools=[buy]).chat()
    [waiting] = driver.run(chat, "Go.").pending
    chat.approve(waiting)
    prices["tea"] = 300
    [again] = driver.resume(chat).pending
    with pytest.raises(UsageError, match="not as it was given"):
        chat.approve(waiting)
    assert bought == []
    chat.approve(again)
    assert driver.resume(chat).ok and bought == ["tea"]


def test_answering_many_approvals_is_linear_work(make, done):
    def work(count):
        chat = make([call("delete", path=str(number)) for number in range(count)])
        pending, events = chat.run("Go.").pending, []
        sys.setprofile(lambda *_: events.append(None))
        try:
            for waiting in reversed(pending):
                assert chat.tool_for(waiting)
                chat.approve(waiting)
            assert chat.resume().ok
        finally:
            sys.setprofile(None)
        return len(events)

    assert work(400) < 4.5 * work(100)
