import json
import re

import pytest
from fakes.provider import Status, use

from treadle import Agent, Compacted, ModelError, Tool
from treadle.core import notes
from treadle.testing import ScriptedModel, call

TOO_LONG = Status(400, {"error": {"code": "context_length_exceeded", "message": "Too long."}})


def read(page: int, size: int = 1000) -> str:
    return f"page {page}: ".ljust(size, "x")


def is_summary(request):
    return request.system.startswith(notes.SUMMARISE)


def reader(pages, **arguments):
    left = iter(range(pages))

    def step(request):
        if is_summary(request):
            return "Notes so far."
        page = next(left, None)
        return "Done." if page is None else use("read", page=page, **arguments)

    return step


@pytest.mark.parametrize("protocol", ["chat", "anthropic"])
def test_a_long_run_is_compacted_before_the_window_is_full(driver, provider, protocol):
    provider.default = reader(200)
    agent = Agent(
        provider.model(protocol, window=4000), tools=[read], instructions="Be brief.", max_steps=201
    )
    *events, result = driver.stream(agent, "Read it all.")
    assert (result.text, len(result.calls)) == ("Done.", 200)
    assert max(len(request.raw) for request in provider.requests) / 4 < 4000
    for request in provider.requests:
        if not is_summary(request):
            assert request.system == "Be brief." and request.turns[0].text.startswith("Read it all.")
    assert b"Notes so far." in provider.requests[-1].raw
    assert 10 < sum(isinstance(event, Compacted) for event in events) < 60
    assert sum(message["role"] == "tool" for message in result.messages) == 200


def test_one_step_that_overfills_the_window_is_clipped_and_can_be_paged(provider):
    provider.script([use("read", page=n, size=3000) for n in range(8)], "Done.")
    Agent(provider.model(window=4000), tools=[read]).run("Read it all.")
    last = provider.requests[-1]
    assert len(last.raw) / 4 < 4000 and last.turns[0].text == "Read it all."
    assert all(text.startswith(f"page {n}") and "read_result" in text for n, text in enumerate(last.results))
    assert b'"name":"read_result"' in last.raw


def test_a_failed_summary_leaves_the_history_unchanged(driver, provider):
    step = reader(20)
    provider.default = lambda r: Status(429, headers={"retry-after": "999"}) if is_summary(r) else step(r)
    chat = Agent(provider.model(window=4000), tools=[read]).chat()
    with pytest.raises(ModelError):
        driver.run(chat, "Read it all.")
    assert chat._state.window.messages == list(chat.transcript)
    provider.default = step
    assert len(driver.resume(chat).calls) == 20


def test_a_server_that_says_too_long_gets_less(driver, provider):
    step = reader(12)
    provider.default = lambda request: TOO_LONG if len(request.raw) > 6000 else step(request)
    result = driver.run(Agent(provider.model(), tools=[read]), "Read it all.")
    assert (result.text, len(result.calls)) == ("Done.", 12)


@pytest.mark.parametrize("window", [None, 1000])
def test_a_message_that_cannot_fit_is_a_clear_error_and_poisons_nothing(driver, provider, window):
    provider.default = lambda request: TOO_LONG if len(request.raw) > 6000 else "Hello."
    chat = Agent(provider.model(window=window)).chat()
    with pytest.raises(ModelError, match="too long for"):
        driver.run(chat, "word " * 9000)
    assert driver.run(chat, "Hi.").text == "Hello."


@pytest.mark.parametrize("text", ["0123456789" * 500_000, "日本語🙂" * 20_000], ids=["5 MB", "wide"])
def test_an_oversized_result_is_cut_and_paged_without_loss(text):
    pages = []

    def turn_the_page(request):
        shown, _, note = request.messages[-1].calls[0].content.partition("\n\n[Cut")
        pages.append(shown)
        return (
            call("read_result", **json.loads(re.search("{.*}", note)[0]))
            if note and len(pages) < 4
            else "Done."
        )

    model = ScriptedModel([call("dump"), *[turn_the_page] * 4])
    result = Agent(model, tools=[Tool(lambda: text, name="dump")]).run("Go.")
    assert result.calls[0].result is text
    assert len(pages) == 4 and text.startswith("".join(pages))
    assert all(1000 < len(page.encode()) < 50_000 for page in pages)


def test_with_too_many_tools_a_few_are_offered_and_the_rest_can_be_found(provider):
    def define(name, description):
        parameters = {
            "type": "object",
            "properties": {"id": {"type": "string", "description": "Which one. " * 10}},
        }
        return Tool.from_schema(
            {"name": name, "description": description, "parameters": parameters}, lambda: name
        )

    tools = [define(f"filler_{n}", f"Handles matter number {n}.") for n in range(148)]
    tools += [define("getInvoice", "Look up a bill."), define("refund_order", "Give money back.")]
    provider.script(use("find_tools", query="refunds"), use("refund_order"), "Done.")
    result = Agent(provider.model(window=8000), tools=tools).run("Show my invoices.")
    offered = [
        [entry["function"]["name"] for entry in request.body["tools"]] for request in provider.requests
    ]
    assert offered[0] == ["find_tools", "getInvoice"]
    assert offered[1] == offered[2] == ["find_tools", "getInvoice", "refund_order"]
    assert result.calls[-1].result == "refund_order"
