"""Mistakes get a message, and cost nobody else their work."""

import asyncio
import pickle

import pytest
from fakes.provider import PROTOCOLS, Status

from treadle import Agent, ChatBusy, ModelError, UsageError, redact
from treadle.testing import ScriptedModel


def test_another_task_cannot_take_a_chat_from_a_stream_that_is_being_read():
    chat = Agent(ScriptedModel(["One."])).chat()

    async def read():
        async for event in chat.astream("Go."):
            if chat.last_result is None:
                with pytest.raises(ChatBusy):
                    await asyncio.create_task(chat.arun("Me too."))
            last = event
        return last

    assert asyncio.run(read()).text == "One."


def test_another_task_can_use_a_chat_whose_stream_was_left():
    chat = Agent(ScriptedModel(["One.", "Two."])).chat()

    async def leave():
        async for _ in chat.astream("Go."):
            break
        return await asyncio.create_task(chat.arun("Again."))

    assert asyncio.run(leave()).text == "Two."


@pytest.mark.parametrize(
    "given",
    [{"instructions": ["Be brief."]}, {"hooks": print}, {"tools": print}],
)
def test_an_argument_of_the_wrong_kind_is_named(given):
    with pytest.raises(UsageError, match=f"{next(iter(given))}= takes"):
        Agent(ScriptedModel([]), **given)


def test_a_model_error_can_leave_its_process(provider):
    with pytest.raises(ModelError) as caught:
        Agent(provider.script(Status(401, "No.")).model()).run("Go.")
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (str(copied), copied.kind, copied.chat) == (str(caught.value), "setup", None)


def history(arguments, content):
    made = {"id": "1", "function": {"name": "f", "arguments": arguments}}
    return [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": content},
    ]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("arguments", ['{"x": NaN}', {"x": float("inf")}])
def test_imported_arguments_that_are_not_json_do_not_poison_a_chat(provider, protocol, arguments):
    assert Agent(provider.script("Hi.").model(protocol)).chat(history=history(arguments, "3")).run("On.").ok


def test_imported_content_is_not_reduced_to_its_keys():
    with pytest.raises(UsageError, match=r"history\[2\].*json.dumps"):
        Agent(ScriptedModel([])).chat(history=history("{}", {"degrees": 3}))


@pytest.mark.parametrize("label", ["x-api-key: ", "Password: ", "api_key = ", "X-Auth-Token: "])
def test_a_labelled_credential_is_redacted(label):
    assert redact(f"sent {label}hunter22, got 401") == f"sent {label}[redacted], got 401"
    assert redact(f"{label}required") == f"{label}required"
