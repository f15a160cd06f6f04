"""Random replies, faults, cancels, kills, switches and edits from outside, against a ledger of real effects.

No request is rejected, no effect repeated unasked, no file overwritten unseen, and nothing typed is lost.
"""

import asyncio
import functools
import itertools
import json
from collections import Counter
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from fakes.provider import PROTOCOLS, Drop, FakeProvider, Say, Status, Use, use
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from models.histories import PICTURE

from treadle import (
    Agent,
    Blocked,
    Hooks,
    ModelError,
    Result,
    Results,
    Retry,
    Said,
    Text,
    chain,
    tool,
    toolbox,
)
from treadle.core import recovery
from treadle.entries import Received
from treadle.store import from_json, to_json
from treadle.testing import ScriptedModel, call

FORMS = {
    "json": lambda n: json.dumps({"n": n}),
    "quoted": lambda n: f"{{'n': {n},}}",
    "twice": lambda n: json.dumps(json.dumps({"n": n})),
    "cut": lambda n: f'{{"n": {n}',
    "empty": lambda n: "",
}
calls = st.tuples(
    st.sampled_from(["write", "write", "read", "guarded", "fail", "picture", "no such tool"]),
    st.sampled_from(["json", "json", *FORMS]),
    st.sampled_from([None, None, "", "same", "odd.id:0"]),
)
replies = st.builds(
    Say,
    text=st.sampled_from(["", " ", "Some text.", "\ud83d", "written call"]),
    calls=st.lists(calls, max_size=3),
    thought=st.sampled_from(["", "Hmm."]),
    finish=st.sampled_from(["stop"] * 6 + ["length", "refusal"]),
    fault=st.sampled_from([None] * 6 + ["drop", "early", "error"]),
    piece=st.just(8),
)
faults = st.sampled_from(
    [
        Drop(),
        Status(429, "Slow down."),
        Status(401, "Bad key."),
        Status(500, "Failed to parse tool call."),
        Status(400, "The prompt is too long."),
    ]
)
protocols = st.sampled_from(["anthropic", *PROTOCOLS])  # Its signatures are the easiest to break.
scripts = st.lists(st.one_of(replies, replies, replies, faults), max_size=4)
# How the run is broken off, and at which event or, for a kill, at which entry.
interruptions = st.none() | st.tuples(
    st.sampled_from(["cancel", "raise", "leave", "kill"]), st.integers(0, 8)
)
NOTES = Path("notes.txt")


class Killed(BaseException):
    pass


class Disk:
    """A store whose process can be killed: from then on, nothing more is saved."""

    def __init__(self):
        self.rows = []
        self.waiting = {}
        self.room = float("inf")

    def read(self, name, start=0):
        return [from_json(json.loads(row)) for row in self.rows[start:]]

    def append(self, name, position, entry):
        self.room += isinstance(entry, Received)  # A kill is aimed past the prompt, which follows this.
        if len(self.rows) >= self.room:
            raise Killed
        assert position == len(self.rows)
        self.rows.append(json.dumps(to_json(entry)))

    def send(self, name, said):
        self.waiting[said.id] = said

    def inbox(self, name):
        return list(self.waiting.values())

    def unsend(self, name, id):
        if len(self.rows) >= self.room:
            raise Killed
        del self.waiting[id]

    def created(self, name):
        return 1 if self.rows else None

    def hold(self, name):
        return nullcontext()


class Conversation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.provider = FakeProvider(default=Say("Done.", thought="Hmm."))
        self.numbers = itertools.count(1)  # Each call has a number of its own.
        self.runs = Counter()
        self.never = set()  # calls that were cut off, or in a reply that did not come whole
        self.disk = Disk()
        self.typed, self.taken_back = [], []

    @property
    def begun(self):
        return bool(self.typed)

    def tools(self):
        def write(n: int):
            self.runs[n] += 1

        def read(n: int):
            return "word " * 300

        def fail(n: int):
            write(n)
            raise RuntimeError

        guarded = tool(write, name="guarded", approval=True)
        return [write, fail, tool(read, read_only=True), guarded, tool(lambda n: PICTURE, name="picture")]

    @initialize(protocol=protocols)
    def start(self, protocol):
        agent = Agent(self.provider.model(protocol), tools=self.tools(), max_steps=4)
        self.chat = agent.chat("saved", store=self.disk)

    @rule(script=scripts, interruption=interruptions, asynchronous=st.booleans())
    def say(self, script, interruption, asynchronous):
        self.send(map(self.numbered, script), interruption, asynchronous)

    @precondition(lambda self: self.begun)
    @rule(script=scripts, interruption=interruptions, asynchronous=st.booleans(), allow=st.booleans())
    def resume(self, script, interruption, asynchronous, allow):
        for waiting in self.chat.pending:
            self.approve(waiting) if allow else self.chat.deny(waiting, "No.")
        self.consume(None, map(self.numbered, script), interruption, asynchronous)

    @precondition(lambda self: self.begun)
    @rule(message_too=st.booleans())
    def go_back(self, message_too):
        if message_too:
            self.taken_back.append(self.typed.pop())
            assert self.chat.take_back().text == self.taken_back[-1]
        else:
            self.chat.rewind()

    @rule(order=st.lists(protocols, min_size=1, max_size=2))
    def switch(self, order):
        self.chat.agent = self.chat.agent.replace(model=[self.provider.model(protocol) for protocol in order])

    @rule()
    def change_instructions(self):
        self.chat.agent = self.chat.agent.replace(instructions=f"Follow rule {next(self.numbers)}.")

    @invariant()
    def the_rules_hold(self):
        assert self.provider.rejected == []
        assert max(self.runs.values(), default=0) <= 1
        assert not self.never & self.runs.keys()
        said = [message for message in self.chat.transcript if isinstance(message, Said)]
        assert [message.text for message in said if message.by == "user" and not message.sent] == self.typed

    def teardown(self):
        with self.provider:
            self.provider.steps.clear()
            if self.disk.rows:
                self.send([], None, asynchronous=False)
                assert self.chat.last_result.text == "Done."
                last = json.dumps(self.provider.requests[-1].body)
                assert not [text for text in self.taken_back if text in last]
                assert self.chat.agent.chat("saved", store=self.disk).messages == self.chat.messages
                self.the_rules_hold()

    def approve(self, waiting):
        self.chat.approve(waiting)

    def send(self, script, interruption, asynchronous):
        self.typed.append(f"Message {next(self.numbers)}.")
        self.consume(self.typed[-1], script, interruption, asynchronous)

    def numbered(self, step):
        if not isinstance(step, Say):
            return step
        uses = []
        for name, form, id in step.calls:
            uses.append(Use(name, FORMS[form](number := next(self.numbers)), id))
            if form == "cut" or step.fault:
                self.never.add(number)
        written = f'<tool_call>{{"name": "write", "arguments": {{"n": {next(self.numbers)}}}}}</tool_call>'
        return replace(step, calls=uses, text=step.text.replace("written call", written))

    def consume(self, prompt, script, interruption, asynchronous):
        self.provider.steps.clear()
        self.provider.script(*script)
        how, when = interruption or (None, None)
        counter = itertools.count()
        if how == "kill":
            self.disk.room = len(self.disk.rows) + 1 + when

        def goes_on(event):
            assert not isinstance(event, Text) or "<tool_call>" not in event.text
            if next(counter) != when or isinstance(event, Result):
                return True
            if how == "cancel":
                self.chat.cancel()
            elif how == "raise" and asynchronous:
                asyncio.current_task().cancel()
            elif how == "raise":
                raise KeyboardInterrupt
            return how != "leave"

        async def consume_in_a_task():
            async for event in self.chat.astream(prompt):
                if not goes_on(event):
                    break

        with suppress(ModelError, KeyboardInterrupt, asyncio.CancelledError, Killed):
            if asynchronous:
                asyncio.run(consume_in_a_task())
            else:
                all(map(goes_on, self.chat.stream(prompt)))
        if how == "kill":
            self.disk.room = float("inf")
            self.chat = self.chat.agent.chat("saved", store=self.disk)


routes = st.sampled_from(["pay", "order", "clerk"])
troubles = st.sampled_from(["no answer", "overdue", "receipt", "question", None])
extras = st.sampled_from([{}, {"timeout": 30}, {"timeout": 99}])
tries = st.tuples(routes, st.sampled_from([int, float, str]), extras, st.booleans())
late_interruptions = st.none() | st.tuples(st.sampled_from(["cancel", "kill"]), st.integers(0, 14))


class Office(Conversation):
    """Adds payments made directly, in a chain or by a nested agent, and a file that a person edits too."""

    def __init__(self):
        super().__init__()
        self.paid, self.allowed = Counter(), Counter()  # by bill: the payments, and the repeats approved
        self.troubles = {}
        self.previewed, self.overwritten = {}, {}  # by a write's content: what the file held
        NOTES.write_text("At first.")

    # Left to `Conversation`, as they would crowd out the rules below.
    switch = change_instructions = None

    def tools(self):
        @tool(timeout=0.05)
        async def pay(bill: float, timeout: int = 30):
            self.paid[bill] += 1
            if self.troubles[bill] == "no answer":
                raise TimeoutError
            await asyncio.sleep(60 if self.troubles[bill] == "overdue" else 0)
            return bill

        def receipt(bill: float):
            if self.troubles[bill] == "receipt":
                raise RuntimeError

        def clerk_replies(request):
            bill, step = float(request.messages[0].text.split()[0]), len(request.messages) // 2
            second = call("sign") if self.troubles[bill] == "question" else call("receipt", bill=bill)
            failed = any(each.error for m in request.messages if isinstance(m, Results) for each in m.calls)
            return "" if failed else [call("pay", bill=bill), second, "Paid."][step]

        @functools.wraps(toolbox.write_file)
        def write_file(path, content):
            self.overwritten[content] = NOTES.read_text()
            return toolbox.write_file(path, content)

        sign = tool(lambda: None, name="sign", approval=True)
        clerk = Agent(ScriptedModel(itertools.repeat(clerk_replies)), tools=[pay, receipt, sign])
        return [
            *super().tools(),
            pay,
            chain(pay, receipt, name="order"),
            clerk.as_tool("clerk", "Pays."),
            write_file,
        ]

    def paying(self, route, bill, extras):
        if route == "clerk":
            return use(route, prompt=f"{bill} is due. Try {next(self.numbers)}.")
        return use(route, bill=bill, **extras)

    def in_doubt(self):
        """The bills that were paid, though the model has not been told so."""
        results = [message for message in self.chat.transcript if isinstance(message, Results)]
        done = [each for message in results for each in message.calls] + self.chat.open_calls
        told = {bill_of(each) for each in done if each.content is not None and each.error is None}
        return sorted(self.paid.keys() - told)

    @rule(route=routes, trouble=troubles, interruption=late_interruptions, back=st.booleans(), again=tries)
    def pay(self, route, trouble, interruption, back, again):
        bill = next(self.numbers)
        self.troubles[bill] = trouble
        self.send([self.paying(route, bill, {})], interruption, asynchronous=bill % 2)
        if back:
            self.go_back(message_too=bill % 2)
        if bill in self.in_doubt():
            self.pay_again(again)

    @precondition(in_doubt)
    @rule(again=tries)
    def pay_again(self, again):
        route, spell, extras, blanket = again
        agent, bill = self.chat.agent, int(self.in_doubt()[-1])
        self.chat.agent = agent.replace(approve=True if blanket else None)
        self.send([self.paying(route, spell(bill), extras)], None, asynchronous=False)
        self.chat.agent = agent

    @rule(count=st.integers(1, 2), edit=st.booleans())
    def overwrite(self, count, edit):
        writes = [
            use("write_file", path=NOTES.name, content=f"Draft {next(self.numbers)}.") for _ in range(count)
        ]
        self.send([writes], None, asynchronous=False)
        for waiting in self.chat.pending:
            self.approve(waiting)
        if edit:
            self.edit_by_hand()

    @rule()
    def edit_by_hand(self):
        NOTES.write_text(f"Edit {next(self.numbers)}.")

    @precondition(lambda self: self.chat.open_calls)
    @rule(interruption=late_interruptions)
    def approve_all(self, interruption):
        self.resume([], interruption, asynchronous=False, allow=True)

    def approve(self, waiting):
        super().approve(waiting)
        if waiting.name == "write_file":
            self.previewed[waiting.arguments["content"]] = NOTES.read_text()
        elif waiting.may_have_run and waiting.name != "clerk":  # A clerk's own payment asks for itself.
            self.allowed[bill_of(waiting)] += 1

    @invariant()
    def the_ledger_holds(self):
        assert all(times <= 1 + self.allowed[bill] for bill, times in self.paid.items())
        assert self.overwritten.items() <= self.previewed.items()


def bill_of(made):
    given = made.arguments.get("bill") or made.arguments.get("prompt", "0").split()[0]
    return float(given)


class Service(Conversation):
    """Adds guardrails, a handoff, messages sent from elsewhere, edited approvals and forks."""

    def __init__(self):
        super().__init__()
        self.sent = []

    switch = change_instructions = go_back = None

    def tools(self):
        colleague = Agent(
            self.provider.model("anthropic"), tools=super().tools(), instructions=lambda: "Help."
        )
        return [*super().tools(), colleague.as_handoff("colleague", "Helps.")]

    @rule()
    def add_guard(self):
        def guard(text):
            if "Forbidden" in text:
                raise Blocked("No.")
            if "Sloppy" in text:
                raise Retry("Be exact.")

        self.chat.agent = self.chat.agent.replace(hooks=Hooks(prompt=guard, answer=guard))

    @precondition(lambda self: self.chat.agent.hooks)
    @rule(sloppy=st.booleans(), interruption=interruptions, asynchronous=st.booleans())
    def answer_badly(self, sloppy, interruption, asynchronous):
        self.send([Say("Sloppy.", thought="Hmm.")] * sloppy + [Say("Forbidden.")], interruption, asynchronous)

    @rule(interruption=late_interruptions, asynchronous=st.booleans())
    def hand_off(self, interruption, asynchronous):
        self.send([[use("colleague"), use("guarded", n=next(self.numbers))]], interruption, asynchronous)

    @precondition(lambda self: self.begun)
    @rule(interruption=late_interruptions)
    def send_from_elsewhere(self, interruption):
        pending = self.chat.pending
        self.sent.append(f"Sent {next(self.numbers)}.")
        self.chat.agent.chat("saved", store=self.disk).send(self.sent[-1])
        self.consume(None, [], interruption, asynchronous=False)
        assert [each for each in pending if each not in self.chat.pending] == []

    @precondition(lambda self: self.chat.pending)
    @rule(interruption=late_interruptions)
    def approve_an_edit(self, interruption):
        waiting = self.chat.pending[0]
        self.never.add(waiting.arguments["n"])
        self.chat.approve(waiting, arguments={"n": next(self.numbers)}, by="reviewer")
        self.consume(None, [], interruption, asynchronous=False)

    @precondition(lambda self: self.begun)
    @rule()
    def fork(self):
        self.provider.steps.clear()
        fork = self.chat.fork()
        assert fork.pending == []
        before = self.runs.copy()
        fork.resume()
        assert self.runs == before

    def send(self, script, interruption, asynchronous):
        # A kill is aimed past the prompt, which comes after what was sent earlier.
        super().send(script, None if self.chat.inbox else interruption, asynchronous)

    @invariant()
    def nothing_sent_is_lost_and_nothing_blocked_is_kept(self):
        said = [message for message in self.chat.transcript if isinstance(message, Said) and message.sent]
        assert [message.text for message in said + self.chat.inbox] == self.sent
        assert "Forbidden" not in "".join(self.disk.rows)
        assert "Sloppy" not in str(self.chat.messages)


@pytest.mark.parametrize("machine", [Conversation, Office, Service])
@pytest.mark.parametrize(
    "examples", [80, pytest.param(1000, marks=[pytest.mark.slow, pytest.mark.timeout(600)])]
)
def test_no_sequence_of_events_breaks_the_rules(machine, examples, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(recovery, "_FIRST_DELAY", 0.0)
    seeded = settings(
        max_examples=examples,
        stateful_step_count=12,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(machine, settings=seeded)
