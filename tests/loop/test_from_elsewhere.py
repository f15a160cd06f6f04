"""Sending, reviewing and forking, each through another handle on a saved chat."""

import asyncio
import contextlib

import pytest

from treadle import (
    Agent,
    Blocked,
    ChatBusy,
    Context,
    Hooks,
    Said,
    StoreError,
    Toolset,
    UsageError,
    chain,
    tool,
)
from treadle.entries import Decided, Forked
from treadle.store import open_store
from treadle.testing import ScriptedModel, call
from treadle.timeline import Timeline


class Shop:
    def __init__(self, path):
        self.paid, self.store = [], open_store(path)

    def open(self, *script, nested=False, **options):
        @tool(approval=True)
        def refund(amount: int):
            self.paid.append(amount)

        self.model = ScriptedModel(script)
        self.agent = Agent(self.model, tools=[refund])
        if nested:
            boss = ScriptedModel([call("clerk", prompt="Go."), "Done."])
            self.agent = Agent(boss, tools=[self.agent.as_tool("clerk", "Refunds.")])
        self.agent = self.agent.replace(**options)
        return self.again()

    def again(self, name="a"):
        return self.agent.chat(name, store=self.store)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "db")


def typed(chat):
    return [message.text for message in chat.transcript if isinstance(message, Said)]


@pytest.mark.parametrize("nested", [False, True])
def test_an_approval_survives_a_message_and_can_be_edited(driver, shop, nested):
    chat = shop.open(call("refund", amount=90), "Done.", nested=nested)
    driver.run(chat, "Refund.")
    shop.again().send("Any update?")
    assert driver.resume(chat).stop_reason == "approval"
    assert [info.name for info in shop.store.chats(waiting=True)] == ["a"]
    reviewer = shop.again()
    reviewer.approve(reviewer.pending[0], arguments={"amount": "40"}, by="dana")
    assert shop.store.chats(waiting=True) == []
    result = driver.resume(chat)
    assert (shop.paid, result.text, len(result.calls)) == ([40], "Done.", 1)
    assert (typed(chat), shop.store.inbox("a")) == (["Refund.", "Any update?"], [])
    assert [entry.by for entry in chat.log if isinstance(entry, Decided)] == ["dana"]
    _, reply, results, *_ = shop.model.requests[-1].messages
    assert reply.calls[0].arguments == {"amount": 90} and '"amount": 40' in results.calls[0].content


def test_an_edit_meets_the_schema_and_the_hooks(shop):
    cap = Hooks(before=lambda made: made.arguments["amount"] < 100)
    chat = shop.open(call("refund", amount=90), "Done.", hooks=cap)
    [waiting] = chat.run("Refund.").pending
    with pytest.raises(UsageError, match="do not suit refund"):
        chat.approve(waiting, arguments={"amount": "lots"})
    chat.approve(waiting, arguments={"amount": 900})
    assert "blocked" in chat.resume().calls[0].error and shop.paid == []


def test_an_edit_of_a_chains_step_is_refused_and_not_ignored():
    pay = tool(lambda amount: amount, name="pay", approval=True)
    order = chain(tool(lambda: 9, name="price"), pay, name="order")
    chat = Agent(ScriptedModel([call("order")]), tools=[order]).chat()
    [waiting] = chat.run("Go.").pending
    assert chat.tool_for(waiting) is pay and chat.fork().pending == []
    with pytest.raises(UsageError, match="cannot be edited"):
        chat.approve(waiting, arguments={"amount": 1})


def test_a_denial_records_who(shop):
    chat = shop.open(call("refund", amount=90))
    chat.deny(chat.run("Refund.").pending[0], "Too late.", by="dana")
    assert (shop.again().log[-1].by, shop.again().log[-1].reason) == ("dana", "Too late.")


@pytest.mark.parametrize("saved", [False, True])
def test_a_message_sent_during_the_last_reply_is_answered(driver, shop, saved):
    def reply(request):
        (shop.again() if saved else chat).send("And this.")
        return "One."

    chat = shop.open(reply, "Two.")
    chat = chat if saved else shop.agent.chat()
    assert (driver.run(chat, "Hi.").text, typed(chat)) == ("Two.", ["Hi.", "And this."])


def test_sent_messages_come_once_and_in_order(shop):
    chat = shop.open("Hello.")
    for message in ["One.", Said(("Two.",), id="2"), Said(("Two.",), id="2")]:
        chat.send(message)
    chat.run("Three.")
    chat.send(Said(("Two.",), id="2"))
    assert chat.resume().ok and typed(chat) == ["One.", "Two.", "Three."]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_blocked_message_is_its_senders_news_alone(shop, asynchronous):
    async def guard(text, user: Context[str]):
        return Blocked("No.") if text == "Bad." else f"{user}: {text}"

    def send(text, **options):
        return asyncio.run(chat.asend(text, **options)) if asynchronous else chat.send(text, **options)

    chat = shop.open(call("refund", amount=9), "Done.", hooks=Hooks(prompt=guard))
    [waiting] = chat.run("Refund.", context="ada").pending
    send("Any update?", context="bo")
    with pytest.raises(Blocked, match="No"):
        send("Bad.", context="bo")
    with pytest.raises(UsageError, match="context"):
        send("Who am I?")
    assert [said.text for said in shop.store.inbox("a")] == ["bo: Any update?"]
    chat.approve(waiting)
    assert chat.resume(context="ada").text == "Done."
    assert typed(chat) == ["ada: Refund.", "bo: Any update?"]


def test_a_sent_message_meets_the_hooks_of_the_agent_that_has_the_chat_now(shop):
    billing = Agent(ScriptedModel(["Hello."]), hooks=Hooks(prompt=lambda text: Blocked("No.")))
    early = shop.open(call("billing"), tools=[billing.as_handoff("billing", "Bills.")])
    shop.again().run("Hi.")
    with pytest.raises(Blocked):
        early.send("Bad.")


def test_deleting_a_chat_deletes_what_was_sent(shop):
    chat = shop.open("Hello.")
    chat.run("Hi.")
    chat.send("Private.")
    shop.store.delete("a")
    with pytest.raises(StoreError, match="deleted"):
        chat.send("More.")
    assert shop.again().inbox == []


def test_a_fork_goes_its_own_way(shop):
    chat = shop.open("One.", "Two.")
    chat.run("Hi.")
    shop.store.describe("a", owner="ada")
    chat.fork("b").run("More.")
    assert (typed(shop.again("b")), typed(shop.again()), typed(chat.fork())) == (
        ["Hi.", "More."],
        ["Hi."],
        ["Hi."],
    )
    assert shop.store.info("b").owner == "ada"
    with pytest.raises(UsageError, match="exists already"):
        chat.fork("b")


@pytest.mark.parametrize("nested", [False, True])
def test_a_fork_does_not_share_an_approval(shop, nested):
    chat = shop.open(call("refund", amount=9), "Done.", nested=nested)
    chat.approve(chat.run("Refund.").pending[0])
    fork = chat.fork("b")
    assert chat.resume().ok
    shop.open(call("refund", amount=9), approve=True)
    assert shop.again(fork.name).resume().pending[0].may_have_run and shop.paid == [9]


def test_half_a_fork_does_not_open(shop):
    shop.open()
    shop.store.append("b", 0, Forked("a", 3))
    with pytest.raises(StoreError, match="not whole"):
        shop.again("b")


@pytest.mark.parametrize("overtaken", [False, True])
def test_a_message_sent_as_the_run_lets_go_is_answered_once(driver, shop, monkeypatch, overtaken):
    chat, hold = shop.open("One.", "Two."), shop.store.hold

    @contextlib.contextmanager
    def last_moment(name):
        monkeypatch.setattr(shop.store, "hold", hold)
        with hold(name):
            yield
            shop.again().send("And this.")
            with pytest.raises(ChatBusy):
                shop.again().resume()
        if overtaken:
            shop.again().resume()

    monkeypatch.setattr(shop.store, "hold", last_moment)
    assert driver.run(chat, "Hi.").text == ("One." if overtaken else "Two.")
    assert (typed(shop.again()), shop.store.inbox("a")) == (["Hi.", "And this."], [])


@pytest.mark.parametrize("trace", ["message", "owner"])
def test_a_fork_takes_no_name_that_is_in_use(shop, trace):
    chat = shop.open("Hello.")
    chat.run("Hi.")
    if trace == "message":
        shop.again("b").send("Private.")
    else:
        shop.store.describe("b", owner="bo")
    with pytest.raises(UsageError, match="exists already"):
        chat.fork("b")
    assert shop.store.read("b") == []


class Offered(Toolset):
    name = "offered"

    def __init__(self, tools):
        self.given = list(tools)

    def tools(self):
        return self.given.copy()


def test_a_bad_edit_of_a_toolsets_call_is_asked_about_again(driver, shop):
    chat = shop.open(call("refund", amount=90), "Done.")
    chat.agent = shop.agent = shop.agent.replace(tools=[Offered(shop.agent.tools)])
    chat.approve(driver.run(chat, "Refund.").pending[0], arguments={"amont": 3})
    assert driver.resume(chat).stop_reason == "approval"
    [waiting] = shop.again().pending
    assert waiting.arguments == {"amount": 90} and "amount" in waiting.warning
    record = Timeline(chat.log).calls[waiting.id]
    assert (record.call.arguments, record.remarks) == ({"amount": 90}, [])
    chat.approve(waiting, arguments={"amount": 3})
    assert driver.resume(chat).ok and shop.paid == [3]


def test_a_call_to_a_withdrawn_tool_is_told_what_is_left(shop):
    chat = shop.open(call("refund", amount=90), "Done.")
    offered = Offered(shop.agent.tools)
    chat.agent = shop.agent.replace(tools=[offered])
    chat.approve(chat.run("Refund.").pending[0])
    offered.given.clear()
    assert "The tools are: none." in chat.resume().calls[0].error


def test_a_cancel_from_another_process_reaches_a_prompt_in_its_hook(driver, shop):
    chat = shop.open(
        "One.", hooks=Hooks(prompt=lambda text: shop.store.cancel("a") if text == "Slow." else None)
    )
    assert driver.run(chat, "Slow.").stop_reason == "cancelled"
    assert driver.run(chat, "Hi.").text == "One."
    assert driver.run(chat, "Slow.").stop_reason == "cancelled"
