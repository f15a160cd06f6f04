"""A refusal that says how to succeed is acted on once, and remembered."""

import json
import os
import warnings
from types import SimpleNamespace

import httpx2
import pytest
from fakes.offline import ask, model_for, play
from fakes.provider import Raw, Say, Status, use
from models.histories import PICTURE

from treadle import Agent, Image, Model, ModelError, StopReason
from treadle.core.messages import Call, Reply, Results, Said
from treadle.core.request import ToolSpec
from treadle.drivers.http import proxy_for
from treadle.local.gguf_files import choose_gguf
from treadle.models import schemas
from treadle.models.addresses import find_address
from treadle.models.refusals.causes import Refused


def twice(provider, protocol, refuses, refusal, **options):
    """The last body, after two runs of which only the first was refused."""
    provider.default = lambda seen: refusal if refuses(seen.body) else Say("Hi.", plain=True)
    agent = Agent(provider.model(protocol), **options)
    assert [agent.run("?").text for _ in range(2)] == ["Hi.", "Hi."]
    assert len(provider.requests) == 3
    return provider.requests[-1].body


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic", "ollama"])
@pytest.mark.parametrize(
    "words",
    [
        "Your organization must be verified to stream this model.",
        "Unsupported value: 'stream' does not support true with this model.",
        "Streaming is not supported for this model.",
        "This model does not support streaming.",
        "Streaming is disabled for this deployment.",
    ],
)
def test_streaming_is_given_up(provider, protocol, words):
    body = twice(provider, protocol, lambda body: body["stream"], Status(400, words))
    assert "stream_options" not in body


def test_gemini_is_asked_at_another_path_for_a_plain_reply():
    sent = play(model_for("gemini"), [b'{"error": "Streaming is not supported."}'], status=400).sent
    assert sent[0].url.endswith("alt=sse") and sent[1].url.endswith(":generateContent")


@pytest.mark.parametrize(
    ("protocol", "words"),
    [
        ("gemini", "Developer instruction is not enabled for models/gemma-3-27b-it"),
        ("chat", "System role not supported"),
        ("chat", "Unsupported value: 'messages[0].role' does not support 'system' with this model."),
        ("chat", "This model doesn't support system messages."),
    ],
)
def test_instructions_move_into_the_first_message(provider, protocol, words):
    twice(
        provider,
        protocol,
        lambda body: '"system' in json.dumps(body),
        Status(400, words),
        instructions="Be brief.",
    )
    assert "Be brief." in provider.requests[-1].turns[0].text


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (
            "max_tokens",
            "max_completion_tokens",
            "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        ),
        (
            "max_completion_tokens",
            "max_tokens",
            "Unrecognized request argument supplied: max_completion_tokens",
        ),
        ("seed", "random_seed", {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]}),
    ],
)
def test_a_setting_takes_the_servers_name(provider, old, new, words):
    assert (
        twice(provider, "chat", lambda body: old in body, Status(400, words), settings={old: 700})[new] == 700
    )


@pytest.mark.parametrize(
    "words",
    [
        "max_tokens: 9000 > 2048, which is the maximum allowed number of output tokens",
        "It has a maxOutputTokens value of 9000 but the range is from 1 (inclusive) to 2049 (exclusive).",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 2048]",
        "max_tokens is too large: 9000. This model supports at most 2048 completion tokens.",
        "`max_tokens` must be less than or equal to `2048`",
        "Invalid 'max_tokens': integer above maximum value. Expected a value <= 2048, but got 9000 instead.",
        "This model's maximum context length is 4096 tokens. "
        "However, you requested 9010 tokens (10 in the messages, 9000 in the completion).",
    ],
)
def test_the_replys_limit_is_lowered_and_the_user_is_told(provider, words):
    with pytest.warns(UserWarning, match="only 2,048 tokens") as caught:
        body = twice(
            provider,
            "chat",
            lambda body: body["max_tokens"] > 2048,
            Status(400, words),
            settings={"max_tokens": 9000},
        )
    assert (body["max_tokens"], len(caught)) == (2048, 1)


def test_a_balance_that_allows_a_shorter_reply_is_used(provider):
    words = "You requested up to 65536 tokens, but can only afford {}."
    with pytest.warns(UserWarning, match="credit"):
        body = twice(
            provider, "openrouter", lambda body: "max_tokens" not in body, Status(402, words.format(3000))
        )
    assert body["max_tokens"] == 3000
    provider.default = Status(402, words.format(7))
    with pytest.raises(ModelError, match="add credit"):
        Agent(provider.model("openrouter")).run("?")
    assert len(provider.requests) == 4


def test_a_sampling_hint_goes_only_with_a_warning(provider):
    refusal = Status(400, "Unsupported parameter: 'temperature' is not supported with this model.")
    with pytest.warns(UserWarning, match="takes no temperature"):
        body = twice(
            provider,
            "responses",
            lambda body: "temperature" in body,
            refusal,
            settings={"temperature": 0, "top_p": 1},
        )
    assert body["top_p"] == 1


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("temperature", 9, "Invalid 'temperature': decimal above maximum value."),
        ("stop", "x", "Unsupported parameter: 'stop' is not supported with this model."),
        ("tool_choice", "required", "tool_choice 'required' is not supported."),
    ],
)
def test_what_would_change_the_task_is_an_error_that_names_the_setting(provider, name, value, words):
    provider.default = Status(400, words)
    with pytest.raises(ModelError, match=f"change or remove the setting {name}"):
        Agent(provider.model(), tools=[broken], settings={name: value}).run("?")
    assert len(provider.requests) == 1


def test_a_change_that_did_not_help_is_neither_repeated_nor_remembered(provider):
    provider.script(*[Status(400, "Streaming is not supported.")] * 2, "Hi.")
    agent = Agent(provider.model())
    with pytest.raises(ModelError):
        agent.run("?")
    assert agent.run("?").ok
    assert [seen.body["stream"] for seen in provider.requests] == [True, False, True]


def broken(n: int) -> str:
    raise ValueError("No.")


NO_CHOICE = {"error": {"message": "Tool choice is none, but model called a tool", "code": "tool_use_failed"}}
THOUGHT = {"choices": [{"delta": {"reasoning": "Hmm."}}]}


@pytest.mark.parametrize(
    "refusal",
    [
        Status(400, NO_CHOICE),
        Raw(
            f"data: {json.dumps(THOUGHT)}\n\ndata: {json.dumps(NO_CHOICE)}\n\n".encode(), "text/event-stream"
        ),
    ],
)
def test_a_stuck_run_ends_stuck_whatever_becomes_of_its_last_word(provider, refusal):
    def step(seen):
        return refusal if seen.body.get("tool_choice") == "none" else use("broken", n=len(provider.requests))

    provider.default = step
    result = Agent(provider.model("groq"), tools=[broken], settings={"tool_choice": "required"}).run("?")
    assert result.stop_reason is StopReason.STUCK
    assert [seen.body.get("tool_choice") for seen in provider.requests] == [*["required"] * 3, "none", None]


def pictures(count):
    return [Image(PICTURE.data + bytes([number]) * 3) for number in range(count)]


def sent_of(seen, images):
    return [number for number, image in enumerate(images) if image.base64.encode() in seen.raw]


@pytest.mark.parametrize(
    ("words", "refuses", "kept"),
    [
        (
            "messages.0.content.4.image.source.base64.data: At least one of the image dimensions "
            "exceed max allowed size for many-image requests: 2000 pixels",
            lambda sent: len(sent) > 20,
            range(1, 21),
        ),
        (
            "messages.0.content.4.image.source.base64: image exceeds 5 MB maximum",
            lambda sent: 3 in sent,
            [number for number in range(21) if number != 3],
        ),
        ("At most 4 image(s) may be provided in one request.", lambda sent: len(sent) > 4, range(17, 21)),
    ],
)
def test_only_the_images_at_fault_are_left_out(provider, words, refuses, kept):
    images = pictures(21)
    provider.default = lambda seen: Status(400, words) if refuses(sent_of(seen, images)) else "Seen."
    chat = Agent(provider.model("anthropic")).chat()
    with pytest.warns(UserWarning, match="image"):
        assert chat.run(["Look.", *images]).ok and chat.run("And?").ok
    assert [sent_of(seen, images) for seen in provider.requests[1:]] == [list(kept)] * 2


def test_an_unreadable_new_image_does_not_cost_the_old_ones(provider):
    images = pictures(2)
    provider.default = lambda seen: Status(400, "Bad request.") if 1 in sent_of(seen, images) else "Seen."
    chat = Agent(provider.model()).chat()
    with warnings.catch_warnings(action="ignore"):
        assert all(chat.run(["Look.", image]).ok for image in images)
    assert sent_of(provider.requests[-1], images) == [0]


def test_parameters_that_claude_refuses_are_renamed_out_and_back():
    inner = {"type": "object", "properties": {"ids[]": {"type": "array"}}}
    properties = {
        "$filter": {"type": "string"},
        "filter": {},
        "deep": {"$ref": "#/$defs/D"},
        "free": {"type": "object"},
    }
    tool = ToolSpec("find", "", {"properties": properties, "required": ["$filter"], "$defs": {"D": inner}})
    real = {"$filter": "a", "filter": "b", "deep": {"ids[]": [1]}, "free": {"ids": 2, "$filter": 3}}
    aliased = {"filter_2": "a", "filter": "b", "deep": {"ids": [1]}, "free": {"ids": 2, "$filter": 3}}
    early, call = [], Call("1", "find", real, content="None.")
    request = ask([tool], on_call=lambda call: iter(early.append(call.arguments) or ()))
    request.messages = [Said(("Hi",)), Reply((call,)), Results((call,))]
    blocks = [
        {"type": "tool_use", "id": "2", "name": "find", "input": aliased},
        {"type": "text", "text": "."},
    ]
    outcome = play(model_for("anthropic"), [json.dumps({"content": blocks}).encode()], request)
    body = json.loads(outcome.sent[0].body)
    schema = body["tools"][0]["input_schema"]
    assert (list(schema["properties"]), schema["required"]) == (list(aliased), ["filter_2"])
    assert body["messages"][1]["content"][0]["input"] == aliased
    assert [outcome.reply.calls[0].arguments, *early] == [real, real]


def body_for(name, request):
    return json.loads(
        play(Model(name, api_key="k", base_url="http://127.0.0.1:9/v1"), [], request).sent[0].body
    )


@pytest.mark.parametrize(
    "name", ["groq:openai/gpt-oss-20b", "openrouter:openai/gpt-oss-120b", "azure:gpt-oss-120b"]
)
def test_gpt_oss_gets_no_references(name):
    schema = {"properties": {"a": {"$ref": "#/$defs/A"}}, "$defs": {"A": {"enum": ["x"]}}}
    tools = json.dumps(body_for(name, ask([ToolSpec("f", "", schema)]))["tools"])
    assert '"a": {"enum": ["x"]}' in tools and "$" not in tools


@pytest.mark.parametrize(
    "reference", ["#/properties/a/anyOf/0", "#/$defs/a~1b", "#/$defs/a~1%62", "#n", "#/anyOf/0/properties/c"]
)
def test_every_form_of_reference_is_followed(reference):
    number = {"type": "integer"}
    schema = {
        "properties": {"a": {"anyOf": [number]}, "b": {"$ref": reference}},
        "$defs": {"a/b": number, "n": number | {"$anchor": "n"}},
        "anyOf": [{"properties": {"c": number}}],
    }
    assert schemas.inlined(schemas.as_object(schema))["properties"]["b"]["type"] == "integer"


def test_settings_get_the_vendors_names_and_values():
    assert body_for("mistral:m", ask(settings={"seed": 1}))["random_seed"] == 1
    assert body_for("ollama:m", ask(settings={"reasoning_effort": "none"}))["think"] is False


def chunks(*deltas, finish="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": finish}]
    return [f"data: {json.dumps({'choices': [choice]})}\n\n".encode() for choice in choices]


def test_mistrals_signature_goes_back():
    model, request = model_for("chat"), ask()
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
    signature = {"type": "thinking", "thinking": [], "signature": "abc"}
    reply = play(model, chunks({"content": [thought]}, {"content": [signature]}, {"content": "Hi."})).reply
    request.messages = [*request.messages, reply, Said(("And?",))]
    message = json.loads(play(model, [], request).sent[0].body)["messages"][1]
    assert message == {
        "role": "assistant",
        "content": [thought | {"signature": "abc"}, {"type": "text", "text": "Hi."}],
    }


LONG = json.dumps({"a": "word " * 5000})


@pytest.mark.parametrize("head", [{}, {"name": "f"}])
@pytest.mark.parametrize(
    ("fragments", "arguments"),
    [
        (['{"a', '{"a": ', '{"a": 1', '{"a": 1}'], {"a": 1}),
        (["", '{"a": {"b": 1}', '{"a": {"b": 1}}', '{"a": {"b": 1}}'], {"a": {"b": 1}}),
        ([LONG[:size] for size in range(20, len(LONG) + 20, 20)], json.loads(LONG)),
        (['{"a":', '{"a":1}', "}"], {"a": {"a": 1}}),
        (['{"a":', '{"a":1}}'], {"a": {"a": 1}}),
    ],
)
def test_arguments_that_are_sent_again_with_each_chunk(fragments, arguments, head):
    opening = {"tool_calls": [{"index": 0, "id": "1", "function": {"name": "f"}}]}
    ids = {"id": "1"} if head else {}
    rest = (
        {"tool_calls": [{"index": 0, **ids, "function": {**head, "arguments": text}}]} for text in fragments
    )
    calls = play(model_for("chat"), chunks(opening, *rest)).reply.calls
    assert [call.arguments for call in calls] == [arguments]


@pytest.mark.parametrize(
    ("exempt", "host", "direct"),
    [
        ("10.0.0.0/8", "10.1.2.3:8000", True),
        ("a.example, 192.168.1.7/16", "192.168.9.9", True),
        ("fd00::/8", "[fd00::5]:80", True),
        ("*.corp.example", "llm.corp.example", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("10.0.0.0/8,fd00::/8,*.corp.example", "corp.example.org", False),
    ],
)
def test_no_proxy_takes_networks_and_wildcards(monkeypatch, exempt, host, direct):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", exempt)
    assert (proxy_for(httpx2.URL(f"http://{host}/")) is None) == direct


@pytest.mark.parametrize(
    ("given", "address"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434"),
        ("http://0.0.0.0:5000", "http://127.0.0.1:5000"),
        ("[::]:5000", "http://[::1]:5000"),
        ("10.0.0.0", "http://10.0.0.0:11434"),
    ],
)
def test_an_address_to_listen_on_means_this_machine(given, address):
    assert find_address("ollama", given) == address


@pytest.mark.parametrize(("tools", "limit"), [([], 45), ([ToolSpec("f", "", {})], None)])
def test_gemini_may_be_silent_while_it_writes_a_call(tools, limit):
    text = {"candidates": [{"content": {"parts": [{"text": "Writing it."}]}}]}
    assert play(model_for("gemini"), [f"data: {json.dumps(text)}\n\n".encode()], ask(tools)).stall == limit


def test_a_quoted_windows_path_for_mcp_loses_its_quotes(monkeypatch):
    from treadle.cli.loading import load_servers
    from treadle.mcp import targets

    monkeypatch.setattr(targets, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    monkeypatch.setattr("treadle.mcp.MCP", targets.words_of)
    assert load_servers([r'"C:\Program Files\s.exe" D:\notes']) == [(r"C:\Program Files\s.exe", r"D:\notes")]


def test_a_side_file_is_never_taken_for_the_model():
    sides = [
        "eagle3-m-Q8_0.gguf",
        "dflash-m-Q4_K_M.gguf",
        "MTP/m-Q8_0.gguf",
        "mtp-m-Q8_0.gguf",
        "imatrix.gguf",
    ]
    assert choose_gguf([*sides, "m-MTP-mxfp4.gguf"], None) == ["m-MTP-mxfp4.gguf"]


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        ("max_tokens is too large: 9,000. This model supports at most 4,096 completion tokens.", 4096),
        ("The range of max_tokens is [1,512]", 512),
        (
            "`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 20 "
            "`inputs` tokens and 9000 `max_new_tokens`",
            4096,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is lowered")
def test_a_limit_is_read_however_it_is_written(provider, words, limit):
    body = twice(
        provider,
        "chat",
        lambda body: body["max_tokens"] > limit,
        Status(400, words),
        settings={"max_tokens": 9000},
    )
    assert body["max_tokens"] == limit


def test_a_window_with_a_comma_is_read_whole():
    assert Refused(400, {}, "This model's maximum context length is 128,000 tokens.").window == 128_000
