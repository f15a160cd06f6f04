"""Random replies, faults, cancellations and switches never give a rejected request or a repeated effect."""

import asyncio
import itertools
import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest
from fakes.provider import PROTOCOLS, Drop, FakeProvider, Say, Status, Use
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

from treadle import Agent, ModelError, Result, Text, tool
from treadle.core import recovery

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
# How the consumer breaks off, and at which event.
interruptions = st.none() | st.tuples(st.sampled_from(["cancel", "raise", "leave"]), st.integers(0, 8))


class Conversation(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.provider = FakeProvider(default=Say("Done.", thought="Hmm."))
        self.numbers = itertools.count(1)  # Each call has a number of its own.
        self.runs = Counter()
        self.never = set()  # calls that were cut off, or in a reply that did not come whole
        self.begun = False

    @initialize(protocol=protocols)
    def start(self, protocol):
        def write(n: int):
            self.runs[n] += 1

        def read(n: int):
            return "word " * 300

        def fail(n: int):
            write(n)
            raise RuntimeError

        tools = [write, fail, tool(read, read_only=True), tool(write, name="guarded", approval=True)]
        tools.append(tool(lambda n: PICTURE, name="picture"))
        self.chat = Agent(self.provider.model(protocol), tools=tools, max_steps=4).chat()

    @rule(script=scripts, interruption=interruptions, asynchronous=st.booleans())
    def say(self, script, interruption, asynchronous):
        self.begun = True
        self.consume("Go.", script, interruption, asynchronous)

    @precondition(lambda self: self.begun)
    @rule(script=scripts, interruption=interruptions, asynchronous=st.booleans(), allow=st.booleans())
    def resume(self, script, interruption, asynchronous, allow):
        for call in self.chat.pending:
            self.chat.approve(call) if allow else self.chat.deny(call, "No.")
        self.consume(None, script, interruption, asynchronous)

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

    def teardown(self):
        with self.provider:
            self.provider.steps.clear()
            if self.begun:
                assert self.chat.run("Are you still there?").text == "Done."
                self.the_rules_hold()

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
        self.provider.script(*map(self.numbered, script))
        how, when = interruption or (None, None)
        counter = itertools.count()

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

        with suppress(ModelError, KeyboardInterrupt, asyncio.CancelledError):
            if asynchronous:
                asyncio.run(consume_in_a_task())
            else:
                all(map(goes_on, self.chat.stream(prompt)))


@pytest.mark.parametrize(
    "examples", [25, pytest.param(400, marks=[pytest.mark.slow, pytest.mark.timeout(600)])]
)
def test_no_sequence_of_events_breaks_the_rules(examples, monkeypatch):
    monkeypatch.setattr(recovery, "_FIRST_DELAY", 0.0)
    seeded = settings(
        max_examples=examples,
        stateful_step_count=8,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Conversation, settings=seeded)
