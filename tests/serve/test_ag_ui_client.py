"""The protocol's own client, which checks each event's shape and order, as a front end."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from fakes.provider import Say, Status, use
from serve.harness import APPROVE, TOKEN

from treadle import Agent

HERE = Path(__file__).parent

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not (shutil.which("node") and (HERE / "node_modules").exists()),
        reason="Run: npm install --no-package-lock --prefix tests/serve",
    ),
]


def results_last(message):
    """The client has results in the order that they came, and the server in the order of their calls."""
    return message.get("toolCallId", "")


def front_end(client, *steps):
    """How each run ended, and the messages that the front end is left with, which must be the server's."""
    arguments = ["node", HERE / "front_end.js", f"{client.base_url}?token={TOKEN}", json.dumps(steps)]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    own, *messages = seen["messages"]
    assert seen["warnings"] == [] and own["id"] == "mine"
    messages = [message for message in messages if message.get("content") != ""]
    saved = client.watch(client.threads()[0])[1]["messages"]
    assert sorted(messages, key=results_last) == sorted(saved, key=results_last)
    return seen["endings"], [(message["role"], message.get("content")) for message in messages]


def test_turns_with_reasoning_and_calls(serve, provider):
    calls = [use("add", a=1, b=2), use("add", a=3, b=4)]
    provider.script(Say("Let me see.", calls, thought="Sums."), "3 and 7.", "You are welcome.")
    endings, messages = front_end(serve(), {"say": "Add"}, {"say": "Thanks"})
    assert endings == ["success", "success"]
    assert sorted(messages[3:5]) == [("tool", "3"), ("tool", "7")]
    assert [content for _, content in messages[:3] + messages[5:]] == [
        *("Add", "Sums.", "Let me see."),
        *("3 and 7.", "Thanks", "You are welcome."),
    ]


def test_a_server_that_does_not_stream(serve, provider):
    provider.script(Say("Let me see.", [use("add", a=1, b=2)], plain=True), Say("It is 3.", plain=True))
    _, messages = front_end(serve(), {"say": "Add"})
    assert [content for _, content in messages] == ["Add", "Let me see.", "3", "It is 3."]


def test_void_text_is_taken_back(serve, provider):
    provider.script(Say("It is fo", thought="Hm.", fault="drop"), "It is three.")
    assert front_end(serve(), {"say": "1 + 2?"}) == (
        ["success"],
        [("user", "1 + 2?"), ("assistant", "It is three.")],
    )


def test_an_answer_of_the_wrong_type_is_taken_back(serve, provider):
    provider.script("Three, I think.", '{"n": 3}')
    _, messages = front_end(serve(output=dict[str, int], tools=[]), {"say": "1 + 2?"})
    assert len(messages) == 2 and "Three" not in str(messages)


def test_an_error_ends_the_run_and_running_again_goes_on(serve, provider):
    provider.script(Say("Hel", fault="drop"), Status(401, "Bad key."), "Hello.")
    assert front_end(serve(), {"say": "Hi"}, {}) == (
        ["error", "success"],
        [("user", "Hi"), ("assistant", "Hello.")],
    )


def test_approvals_are_interrupts(serve, provider, paid):
    provider.script([use("pay", amount=5), use("add", a=1, b=1)], use("pay", amount=7), "Paid one.")
    endings, messages = front_end(serve(), {"say": "Pay"}, {"payload": APPROVE}, {"payload": False})
    assert endings == ["interrupt", "interrupt", "success"] and paid == [5]
    assert messages[2:4] == [("tool", "Paid 5."), ("tool", "2")] and messages[-1] == (
        "assistant",
        "Paid one.",
    )


def test_a_nested_agents_calls_and_approvals_come_through(serve, provider, tools, paid):
    clerk = Agent(provider.model(), tools=tools).as_tool("clerk", "Pays bills.")
    provider.script(use("clerk", prompt="Pay 5"), use("pay", amount=5), "The clerk paid.", "Done.")
    endings, messages = front_end(serve(tools=[clerk]), {"say": "Pay"}, {"payload": APPROVE})
    assert endings == ["interrupt", "success"] and paid == [5]
    assert {("tool", "Paid 5."), ("tool", "The clerk paid.")} < set(messages)


def test_running_again_after_hanging_up_repeats_nothing(serve, provider):
    provider.script(Say("A long answer, said once.", delay=0.05))
    endings, messages = front_end(serve(), {"say": "Hi", "hangUp": True}, {})
    assert endings[-1] == "success" and messages == [
        ("user", "Hi"),
        ("assistant", "A long answer, said once."),
    ]
    assert len(provider.requests) == 1
