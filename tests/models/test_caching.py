"""What requests share is read from the provider's cache."""

from itertools import product

import pytest
from fakes.caches import Cache
from fakes.provider import Status, use

from treadle import Agent, tool
from treadle.batch import run_batch

VENDORS = {
    "anthropic:claude-sonnet-5": ("claude", False),
    "openrouter:anthropic/claude-sonnet-5": ("claude", False),
    "bedrock:anthropic.claude-sonnet-5": ("claude", False),
    "openai:gpt-5.6-sol": ("breakpoints", True),
    "azure:gpt-6-luna": ("breakpoints", True),
    "openrouter:openai/gpt-5.6-sol": ("breakpoints", False),
    "openai:gpt-5.5": ("automatic", False),
    "google:gemini-3.6-flash": ("automatic", False),
    "deepseek:deepseek-v4-flash": ("automatic", False),
    "mistral:mistral-small-latest": ("automatic", True),
    "xai:grok-4.3": ("automatic", True),
}
RULES = "".join(f"Rule {number}: be kind to every customer.\n" for number in range(300))


def look_up(page: int) -> str:
    return f"Page {page}. " + "Lorem ipsum dolor sit amet. " * 30


def stand_in(provider, name, reply):
    rules, keyed = VENDORS[name]
    provider.default = Cache(rules, reply, keyed)
    return provider.default, provider.model(*name.split(":"))


MARKED = [name for name, (rules, _) in VENDORS.items() if rules != "automatic" and "azure" not in name]


@pytest.mark.parametrize(("name", "calls"), [*product(VENDORS, [1]), *product(MARKED, [12])])
def test_a_run_of_twenty_steps(provider, name, calls):
    def reply(seen):
        done = len(seen.results)
        return [use("look_up", page=done + n) for n in range(calls)] if done < 19 * calls else "Done."

    cache, model = stand_in(provider, name, reply)
    assert Agent(model, instructions=RULES, tools=[look_up]).run("Read it all.").ok
    assert len(cache.requests) == 20
    assert cache.share_read() > 0.95


@pytest.mark.parametrize(
    ("name", "shared"), [*product(VENDORS, ["instructions"]), *product(MARKED, ["tools", "template"])]
)
def test_a_hundred_rows_of_which_many_start_at_once(provider, tmp_path, name, shared):
    cache, model = stand_in(provider, name, lambda seen: "Fine.")
    options = {"instructions": RULES, "tools": [tool(look_up, description=RULES)]}
    agent = Agent(model, **({shared: options[shared]} if shared in options else {}))
    template = (RULES if shared == "template" else "") + "Judge this: {text}"
    rows = [{"text": f"{number} stars"} for number in range(100)]
    assert run_batch(agent, rows, tmp_path / "out.jsonl", template=template, concurrency=32).ok
    assert {seen.turns[0].text for seen in provider.requests} == {template.format(**row) for row in rows}
    assert cache.share_read() > 0.95


def test_every_mark_has_the_lifetime_that_was_asked_for(provider):
    _, model = stand_in(provider, "anthropic:claude-sonnet-5", lambda seen: "Fine.")
    Agent(model, instructions=RULES, settings={"cache_control": {"ttl": "1h"}}).run("Hi")
    Agent(model, instructions=RULES, settings={"cache_control": None}).run("Hi")
    for_an_hour, none = provider.requests
    assert for_an_hour.body["system"][0]["cache_control"] == {"type": "ephemeral", "ttl": "1h"}
    assert b"cache_control" not in none.raw


def test_a_gateway_that_refuses_the_mark_on_the_body_still_caches(provider):
    cache, model = stand_in(provider, "anthropic:claude-sonnet-5", lambda seen: "Fine.")
    refusal = Status(400, "cache_control: Extra inputs are not permitted")
    provider.default = lambda seen: refusal if "cache_control" in seen.body else cache(seen)
    chat = Agent(model).chat()
    assert chat.run(RULES).ok and chat.run("Again").ok
    assert cache.share_read() == 1


@pytest.mark.parametrize("field", ["prompt_cache_breakpoint", "prompt_cache_key"])
def test_a_server_that_refuses_a_cache_field_goes_without(provider, field):
    refusal = Status(400, f"Unknown parameter: '{field}'.")
    provider.default = lambda seen: refusal if field.encode() in seen.raw else "Fine."
    agent = Agent(provider.model("openai", "gpt-5.6-sol"), instructions="Be brief.")
    assert agent.run("Hi").ok and agent.run("Again").ok
    assert [seen.system for seen in provider.requests] == ["Be brief."] * 3
