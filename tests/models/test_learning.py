"""What a model learns about its server: by asking, from refusals, and from token counts."""

import json
import warnings

import pytest
from fakes import wire
from fakes.provider import PROTOCOLS, Raw, Say, Status, use
from models.histories import PICTURE
from pydantic import BaseModel

from treadle import Agent, Compacted, Model, ModelError

SHOW = {"capabilities": ["completion", "tools"], "model_info": {"llama.context_length": 8192}}
PROPS = {"default_generation_settings": {"n_ctx": 2048}, "chat_template": "{{ tools }}"}


def add(a: int, b: int) -> int:
    return a + b


def images(seen):
    return sum(turn.images for turn in seen.turns)


@pytest.mark.parametrize(
    ("show", "options", "window"),
    [
        (SHOW, {}, 8192),
        (SHOW | {"model_info": {"qwen.context_length": 262_144}}, {}, 32_768),
        (SHOW | {"parameters": 'stop "x"\nnum_ctx     6000'}, {}, 6000),
        (SHOW, {"window": 5000}, 5000),
        (SHOW, {"settings": {"options": {"num_ctx": 7000}}}, 7000),
        (None, {}, 32_768),
        ({"model_info": [1], "capabilities": 5}, {}, 32_768),
    ],
)
def test_ollama_is_told_its_window_and_not_to_truncate(provider, driver, show, options, window):
    provider.script("Hi.").pages["/api/show"] = show
    model = provider.model("ollama", **options)
    driver.run(Agent(model, tools=[add]), "Hi")
    (seen,) = provider.requests
    assert (seen.body["options"]["num_ctx"], model.window) == (window, window)
    assert (seen.body["truncate"], seen.body["shift"], seen.tools) == (False, False, ["add"])


def test_llama_server_gives_its_window_and_keeps_its_native_calls(provider, driver):
    provider.script("Hi.").pages["/props"] = PROPS
    model = provider.model("llamacpp", window=9000)
    driver.run(Agent(model, tools=[add]), "Hi")
    assert (model.window, model.prompted, provider.requests[0].tools) == (2048, False, ["add"])


def test_the_list_of_models_is_beside_the_chat_path(provider):
    provider.script("Hi.").pages["/api/v4/models"] = {"data": [{"id": "m", "context_length": 9000}]}
    model = Model("chat:m", base_url=provider.base_url.removesuffix("/v1") + "/api/v4")
    Agent(model).run("word " * 2000)
    assert model.window == 9000


def test_a_compatible_server_is_asked_once_the_prompt_is_large(provider):
    provider.script("Hi.", "Hi.").pages["/v1/models"] = {"data": [{"id": "fake", "max_model_len": 9000}]}
    model = provider.model()
    Agent(model).run("Hi")
    assert model.window is None
    Agent(model).run("word " * 2000)
    assert model.window == 9000


def test_a_vendors_window_is_looked_up_once_the_prompt_is_large_and_doubted_if_it_is_passed():
    model = Model("openai:gpt-4o", api_key="k")
    windows = [(list(model.prepare(tokens)), model.window)[1] for tokens in (100, 20_000, 500_000)]
    assert windows == [None, 128_000, None]


@pytest.mark.parametrize(
    ("prefix", "pages", "refusal"),
    [
        ("ollama", {"/api/show": SHOW | {"capabilities": ["completion"]}}, None),
        ("llamacpp", {"/props": PROPS | {"chat_template": "{{ messages }}"}}, None),
        ("llamacpp", {"/props": PROPS | {"chat_template_caps": {"supports_tools": False}}}, None),
        ("ollama", {}, Status(400, "registry.ollama.ai/library/fake does not support tools")),
        ("llamacpp", {}, Status(500, "tools param requires --jinja flag")),
        ("chat", {}, Status(400, '"auto" tool choice requires --enable-auto-tool-choice')),
        ("openrouter", {}, Status(404, "No endpoints found that support tool use.")),
    ],
)
def test_a_server_without_tools_leads_to_prompted_calls(provider, driver, prefix, pages, refusal):
    provider.pages, provider.default = pages, lambda seen: refusal if seen.tools else "Hi."
    model = provider.model(prefix)
    for _ in range(2):
        driver.run(Agent(model, tools=[add]), "Add 1 and 2.")
    assert model.prompted
    assert sum(bool(seen.tools) for seen in provider.requests) == (refusal is not None)
    assert any("add" in seen.system for seen in provider.requests)


def test_llama_server_is_recognised_under_the_name_of_a_compatible_server(provider):
    provider.pages["/props"] = PROPS | {"chat_template": "{{ messages }}"}
    provider.headers["Server"], provider.default = "llama.cpp", "Hi."
    model = provider.model("chat")
    Agent(model, tools=[add]).run("Add 1 and 2.")
    assert (model.prompted, model.window) == (True, 2048)


class Sum(BaseModel):
    total: int


@pytest.mark.parametrize(
    ("protocol", "field", "message"),
    [
        ("chat", b"stream_options", "Unrecognized request argument supplied: stream_options"),
        ("anthropic", b"cache_control", "system.0.cache_control: Extra inputs are not permitted"),
        ("anthropic", b"output_config", "'fake' does not support output format."),
        ("anthropic", b"32000", "max_tokens: 32000 > 8192, which is the maximum allowed"),
        ("responses", b'"include"', "Encrypted content is not supported with this model."),
        ("responses", b'"strict":true', "Invalid schema for function 'add'."),
        ("gemini", b"responseMimeType", "Function calling with a response mime type is unsupported"),
    ],
)
def test_a_refused_option_is_dropped_for_good(provider, protocol, field, message):
    provider.default = lambda seen: Status(400, message) if field in seen.raw else '{"total": 3}'
    agent = Agent(provider.model(protocol), tools=[add], output=Sum)
    assert [agent.run("?").output.total for _ in range(2)] == [3, 3]
    assert len(provider.requests) == 3


def test_a_refusal_that_is_not_our_doing_is_not_tried_again(provider):
    provider.default = Status(400, "Unsupported parameter: 'reasoning_effort'.")
    with pytest.raises(ModelError, match="reasoning_effort"):
        Agent(provider.model(), settings={"reasoning_effort": "low"}).run("?")
    assert len(provider.requests) == 1


@pytest.mark.parametrize("protocol", ["anthropic", "responses", "gemini", "chat"])
def test_reasoning_that_its_issuer_no_longer_takes_is_left_out(provider, protocol):
    refusal = Status(400, "Invalid `signature` in `thinking` block.")
    provider.script(Say(calls=[use("add", a=1, b=2)], thought="Old."), refusal)
    provider.script(Say(calls=[use("add", a=3, b=4)], thought="New."), "7")
    assert Agent(provider.model(protocol), tools=[add]).run("?").text == "7"
    assert [len(turn.signatures) for turn in provider.requests[-1].turns if turn.calls] == [0, 1]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize(
    "refusal", [Status(400, "Bad request."), Status(500, "image input is not supported")]
)
def test_an_image_never_poisons_a_chat(provider, protocol, refusal):
    provider.script(refusal, "I cannot see it.", "Fine.", "A dot.")
    chat = Agent(provider.model(protocol)).chat()
    with pytest.warns(UserWarning, match="image"):
        assert chat.run(["What is this?", PICTURE]).ok
    assert "image is left out" in provider.requests[1].turns[0].text
    assert chat.run("Never mind.").ok
    assert chat.run(["And this?", PICTURE]).ok
    assert [images(seen) for seen in provider.requests] == [1, 0, 0, 1]


def test_an_ollama_model_without_vision_is_told_of_the_image(provider):
    provider.script("I cannot see it.").pages["/api/show"] = SHOW
    with pytest.warns(UserWarning, match="no images"):
        Agent(provider.model("ollama")).run(["What is this?", PICTURE])
    assert "image is left out" in provider.requests[0].turns[0].text


def long_history(turns=10):
    roles = ["user", "assistant"] * turns
    return [{"role": role, "content": f"Turn {n}. " + "word " * 450} for n, role in enumerate(roles)]


def test_a_count_that_looks_like_a_window_leads_to_compaction(provider, driver):
    def count(seen):
        return sum(len(turn.text.split()) for turn in seen.turns)

    provider.default = lambda seen: Say("Fine.", usage=(min(count(seen), 4096), 1))
    model = provider.model()
    events = driver.stream(Agent(model).chat(history=long_history()), "And now?")
    assert any(isinstance(event, Compacted) for event in events)
    assert (model.window, events[-1].ok) == (4096, True)
    assert count(provider.requests[-1]) < 4096


def test_truncation_is_noticed_when_a_growing_chat_reaches_the_window(provider):
    def count(seen):
        return sum(len(turn.text.split()) for turn in seen.turns)

    provider.default = lambda seen: Say("Fine.", usage=(min(count(seen), 2048), 1))
    chat = Agent(provider.model()).chat()
    windows = [chat.run("word " * 700).ok and chat.agent.models[0].window for _ in range(5)]
    assert (windows[1], windows[-1]) == (None, 2048)


def test_no_answer_is_taken_from_a_server_that_read_part_of_the_prompt(provider):
    provider.default = Say("Fine.", usage=(700, 1))
    with pytest.raises(ModelError, match="read only 700 tokens"):
        Agent(provider.model()).run("word " * 3000)


def test_a_small_count_only_warns_if_the_user_has_vouched_for_the_window(provider):
    provider.default = Say("Fine.", usage=(3500, 1))
    chat = Agent(provider.model(window=100_000)).chat(history=long_history())
    with pytest.warns(UserWarning, match="read only 3,500 tokens") as caught:
        assert chat.run("And now?").ok and chat.run("And then?").ok
    assert len(caught) == 1


@pytest.mark.parametrize(
    "usage",
    [
        None,
        {"prompt_tokens": 0},
        {"prompt_tokens": 100},
        {"prompt_tokens": 9216},
        {"prompt_tokens": 470},  # what follows a cached prefix
        {"prompt_tokens": 2048, "prompt_tokens_details": {"cached_tokens": 7000}},
    ],
)
def test_honest_and_meaningless_counts_raise_no_alarm(provider, usage):
    reply = wire.chat(Say("Fine."), "").plain | {"usage": usage}
    provider.script(Raw(json.dumps(reply).encode()))
    with warnings.catch_warnings(action="error", category=UserWarning):
        assert Agent(provider.model()).chat(history=long_history()).run("And now?").ok


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_prompt_that_the_server_calls_too_long_is_compacted(provider, protocol):
    refusal = Status(400, "prompt is too long: 9000 tokens > 4000 maximum")
    provider.default = lambda seen: refusal if len(seen.raw) > 16_000 else Say("Fine.", thought="Hmm.")
    assert Agent(provider.model(protocol)).chat(history=long_history()).run("And now?").ok
    assert "And now?" in [turn.text for turn in provider.requests[-1].turns]
