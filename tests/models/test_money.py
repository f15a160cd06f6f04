"""Every token that a provider reports is on the bill, at the price that applied."""

import json
import sqlite3
import stat
from datetime import UTC, datetime

import genai_prices
import pytest
from fakes.provider import PROTOCOLS, Drop, Raw, Say, Status, use

from treadle import Agent, CustomModel, Model, ModelError, Text, Usage, UsageError
from treadle.store import open_store


def events(*documents):
    return Raw([b"data: %b\n\n" % json.dumps(document).encode() for document in documents])


def gemini(usage, reason="STOP", **more):
    candidate = {"content": {"parts": [{"text": "Hi."}]}, "finishReason": reason, **more}
    return events({"candidates": [candidate], "usageMetadata": usage})


def claude(usage, reason="end_turn"):
    return events({"content": [{"type": "text", "text": "Hi."}], "stop_reason": reason, "usage": usage})


def openai(usage, *items, **more):
    message = {"type": "message", "content": [{"type": "output_text", "text": "Hi."}]}
    response = {"output": [*items, message], "usage": usage, **more}
    return events({"type": "response.completed", "response": response})


COUNTS = {"input_tokens": 1000, "output_tokens": 100}
VOID = {
    "gemini": gemini({"promptTokenCount": 1000, "candidatesTokenCount": 100}, "MALFORMED_FUNCTION_CALL"),
    "anthropic": claude(COUNTS, "schema_enforcement_failed"),
    "responses": openai(COUNTS, status="failed", error={"code": "server_error", "message": "Try again."}),
    "chat": events(
        {"choices": [{"delta": {}, "finish_reason": "malformed_function_call"}]},
        {"choices": [], "usage": {"prompt_tokens": 1000, "completion_tokens": 100}},
    ),
}


@pytest.mark.parametrize("protocol", VOID)
def test_a_void_reply_is_counted_and_saved(provider, driver, tmp_path, protocol):
    provider.script(VOID[protocol], "Done.")
    agent, store = Agent(provider.model(protocol, price=(1000, 2000))), open_store(tmp_path / "chats.db")
    result = driver.run(agent.chat("a", store=store), "Hello")
    assert (result.text, result.usage.input_tokens, result.usage.output_tokens) == ("Done.", 1010, 105)
    assert agent.chat("a", store=store).usage.cost == pytest.approx(1.22)


@pytest.mark.parametrize("budget", [{"cost_budget": 2}, {"token_budget": 2000}])
def test_void_replies_stop_at_the_budget_even_inside_a_nested_agent(provider, budget):
    provider.script(use("helper", prompt="Go")).default = VOID["gemini"]
    model = provider.model("gemini", price=(1000, 2000))
    result = Agent(model, tools=[Agent(model).as_tool("helper", "Helps.")], **budget).run("Hello")
    assert result.stop_reason in budget
    assert len(provider.requests) == 3
    assert result.usage.total_tokens == 15 + 2 * 1100


def test_a_broken_stream_and_the_model_given_up_on_are_counted(provider):
    provider.script(Say("Hel", usage=(700, 9), fault="drop"), Status(401), "Done.")
    result = Agent([provider.model("anthropic"), provider.model("chat")]).run("Hello")
    assert (result.text, result.usage.input_tokens) == ("Done.", 710)


def test_what_was_spent_before_a_failure_or_an_interruption_stays_on_the_chat(provider):
    provider.script(VOID["anthropic"], Status(401), Say("Hello there", usage=(700, 9)))
    chat = Agent(provider.model("anthropic")).chat()
    with pytest.raises(ModelError):
        chat.run("Hello")
    assert chat.usage.total_tokens == 1100
    stream = chat.stream("Again")
    next(event for event in stream if isinstance(event, Text))
    stream.close()
    assert chat.usage.input_tokens == 1700


def test_a_custom_model_that_fails_after_its_counts_is_counted_once():
    attempts = iter([True, False])

    def reply(request):
        yield from (Usage(100, 1), Usage(100, 20), "Hi.")
        if next(attempts):
            raise ModelError("Bad call.", "slip")

    assert Agent(CustomModel("mine", reply)).run("Hello").usage.total_tokens == 240


def test_work_that_a_provider_reports_apart_is_counted(provider):
    summary = {"type": "compaction", "input_tokens": 5000, "output_tokens": 50}
    provider.script(
        claude(COUNTS | {"iterations": [summary, {"type": "message", **COUNTS}]}),
        gemini({"promptTokenCount": 10, "toolUsePromptTokenCount": 900, "thoughtsTokenCount": 7}),
        events(
            {
                "choices": [{"delta": {"content": "Hi."}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 400},
            }
        ),
    )
    protocols = ("anthropic", "gemini", "chat")
    totals = [Agent(provider.model(name)).run("Hello").usage.total_tokens for name in protocols]
    assert totals == [6150, 917, 400]


def listed(model, **tokens):
    return float(genai_prices.calc_price(genai_prices.Usage(**tokens), model).total_price)


def test_each_tier_and_kind_of_use_has_its_own_price(provider):
    def cost(protocol, name, step):
        return Agent(provider.script(step).model(protocol, name)).run("Hello").usage.cost

    usual = listed("gpt-5.6-sol", **COUNTS)
    for tier, times in ("default", 1), ("priority", 2), ("flex", 0.5):
        step = openai(COUNTS, service_tier=tier)
        assert cost("responses", "gpt-5.6-sol", step) == pytest.approx(usual * times)
    search = {"type": "web_search_call", "action": {"type": "search"}}
    assert cost("responses", "gpt-5.6-sol", openai(COUNTS, search, search)) == pytest.approx(usual + 0.02)

    plain, writes = listed("claude-sonnet-5", input_tokens=1000), {"cache_creation_input_tokens": 1000}
    assert cost("anthropic", "claude-sonnet-5", claude(writes)) == pytest.approx(plain * 1.25)
    for_an_hour = writes | {"cache_creation": {"ephemeral_1h_input_tokens": 1000}}
    assert cost("anthropic", "claude-sonnet-5", claude(for_an_hour)) == pytest.approx(plain * 2)
    contradictory = writes | {"cache_creation": {"ephemeral_1h_input_tokens": 9000}}
    assert cost("anthropic", "claude-sonnet-5", claude(contradictory)) == pytest.approx(plain * 1.25)
    in_the_us = claude({"input_tokens": 1000, "inference_geo": "us"})
    assert cost("anthropic", "claude-sonnet-5", in_the_us) == pytest.approx(plain * 1.1)
    fast = claude(COUNTS | {"service_tier": "standard", "speed": "fast"})
    assert cost("anthropic", "claude-opus-5", fast) > listed("claude-opus-5", **COUNTS)

    plain, read = listed("gemini-3.6-flash", input_tokens=1000), {"promptTokenCount": 1000}
    for tier in {"serviceTier": "priority"}, {"trafficType": "ON_DEMAND_PRIORITY"}:
        assert cost("gemini", "gemini-3.6-flash", gemini(read | tier)) == pytest.approx(plain * 1.8)
    sound = read | {"promptTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}]}
    assert cost("gemini", "gemini-2.0-flash", gemini(sound)) > listed("gemini-2.0-flash", input_tokens=1000)


def test_each_model_that_worked_on_a_reply_is_paid_at_its_own_price(provider):
    def spent(*steps):
        provider.script(claude(COUNTS | {"iterations": [step | COUNTS for step in steps]}))
        usage = Agent(provider.model("anthropic", "claude-sonnet-5")).run("Hello").usage
        return usage.total_tokens, pytest.approx(usage.cost)

    both = 2200, listed("claude-sonnet-5", **COUNTS) + listed("claude-opus-5", **COUNTS)
    own = {"type": "message", "model": "claude-sonnet-5"}
    assert spent(own, {"type": "advisor_message", "model": "claude-opus-5"}) == both
    served = {"type": "fallback_message", "model": "claude-opus-5"}
    assert spent(own, served) == both
    assert spent(served | {"type": "message"}, served) == (1100, listed("claude-opus-5", **COUNTS))


@pytest.mark.parametrize("deployment", ["production", "gpt-4o-mini"])
def test_an_azure_deployment_is_priced_as_the_model_that_answered(provider, deployment):
    provider.script(openai(COUNTS, model="gpt-4.1-2025-04-14"))
    model = Model(f"azure:{deployment}", base_url=provider.base_url, api_key="fake-key-0123456789")
    assert Agent(model).run("Hello").usage.cost == pytest.approx(listed("gpt-4.1", **COUNTS))


def test_a_price_of_your_own_can_cover_cache_writes(provider):
    provider.script(claude(COUNTS | {"cache_read_input_tokens": 10, "cache_creation_input_tokens": 1}))
    usage = Agent(provider.model("anthropic", price=(1, 2, 3, 4))).run("Hello").usage
    assert usage.cost == pytest.approx(1234e-6)


def test_a_saved_cost_does_not_follow_the_price_list(provider, tmp_path, monkeypatch):
    agent = Agent(provider.script("Hi.").model("responses", "gpt-5.6-sol"))
    store = open_store(tmp_path / "chats.db")
    cost = agent.chat("a", store=store).run("Hello").usage.cost
    monkeypatch.delattr(genai_prices, "calc_price")
    assert agent.chat("a", store=store).usage.cost == cost > 0


@pytest.mark.parametrize("saved", [True, False])
def test_the_price_list_loads_during_a_request_only_if_the_reply_is_saved(
    provider, tmp_path, monkeypatch, saved
):
    loads = []
    monkeypatch.setattr("treadle.model.load_prices_meanwhile", lambda: loads.append(len(provider.requests)))
    agent = Agent(provider.script("Hi.").model("responses", "gpt-5.6-sol"))
    (agent.chat("a", store=open_store(tmp_path / "chats.db")) if saved else agent).run("Hello")
    assert loads == [0] * saved


def test_a_chat_saved_without_costs_is_priced_as_of_its_saving(provider, tmp_path):
    agent, store = Agent(provider.script("Hi.").model()), open_store(tmp_path / "chats.db")
    agent.chat("a", store=store).run("Hello")
    usage = {"type": "usage", "input_tokens": 100_000, "priced_as": "openai:gpt-5.6-sol"}
    reply = {"type": "reply", "parts": [{"type": "passage", "text": "Hi."}], "usage": usage}
    for month, dollars in (7, 0.5), (9, 0.4):  # It was on offer from August.
        with sqlite3.connect(tmp_path / "chats.db") as database:
            database.execute(
                """UPDATE treadle_entries SET entry = ?, saved = ? WHERE entry LIKE '%"reply"%'""",
                (json.dumps(reply), datetime(2026, month, 15, tzinfo=UTC).timestamp()),
            )
        database.close()
        assert agent.chat("a", store=store).usage.cost == pytest.approx(dollars)


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_wire_log_has_the_exact_traffic_and_no_key(provider, driver, tmp_path, monkeypatch, protocol):
    monkeypatch.setenv("TREADLE_WIRE_LOG", str(path := tmp_path / "wire.jsonl"))
    provider.script(Drop(), Status(429, "Slow down, fake-key-0123456789."), Say("Café", piece=9))
    model = provider.model(protocol, base_url=f"{provider.base_url}?key=abc12", headers={"x-token": "tiny"})
    driver.run(Agent(model, instructions="Be brief."), "Héllo")
    lines = [json.loads(line) for line in path.read_text().splitlines()][-6:]
    requests, responses = lines[::2], lines[1::2]
    assert [line["body"].encode() for line in requests] == [seen.raw for seen in provider.requests]
    assert [line["id"] for line in requests] == [line["id"] for line in responses]
    assert [line.get("status") for line in responses] == [None, 429, 200]
    assert "error" in responses[0] and "Slow down" in responses[1]["body"] and "Caf" in responses[2]["body"]
    assert not any(secret in path.read_text() for secret in ("fake-key", "abc12", "tiny"))
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_the_wire_log_makes_an_old_file_private_or_goes_to_stderr(provider, tmp_path, monkeypatch, capfd):
    (path := tmp_path / "wire.jsonl").touch(0o644)
    for place in str(path), "-":
        monkeypatch.setenv("TREADLE_WIRE_LOG", place)
        Agent(provider.script("Hi.").model()).run("Hello")
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert [json.loads(line)["type"] for line in capfd.readouterr().err.splitlines()] == [
        "request",
        "response",
    ]


def test_a_wire_log_that_cannot_be_written_is_one_sentence(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("TREADLE_WIRE_LOG", str(tmp_path / "missing" / "wire.jsonl"))
    chat = Agent(provider.script("Hi.").model()).chat()
    with pytest.raises(UsageError, match="name another file in TREADLE_WIRE_LOG"):
        chat.run("Hello")
    monkeypatch.delenv("TREADLE_WIRE_LOG")
    assert chat.resume().text == "Hi."
