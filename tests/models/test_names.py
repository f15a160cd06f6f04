"""Names, addresses, keys and prices."""

import json
import subprocess
import sys

import pytest
from fakes.offline import play

from treadle.core.errors import UsageError
from treadle.model import Model
from treadle.models.vendors import VENDORS

KEY = "plain-secret-0123456789"


def first_request(name, **options):
    return play(Model(name, **options), []).sent[0]


@pytest.mark.parametrize(
    ("name", "variable", "url"),
    [
        ("openai:m", "OPENAI_API_KEY", "https://api.openai.com/v1/responses"),
        ("anthropic:m", "ANTHROPIC_API_KEY", "https://api.anthropic.com/v1/messages"),
        (
            "google:m",
            "GEMINI_API_KEY",
            "https://generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent?alt=sse",
        ),
        ("groq:m", "GROQ_API_KEY", "https://api.groq.com/openai/v1/chat/completions"),
        ("openrouter:a/m:free", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1/chat/completions"),
        ("deepseek:m", "DEEPSEEK_API_KEY", "https://api.deepseek.com/chat/completions"),
        ("mistral:m", "MISTRAL_API_KEY", "https://api.mistral.ai/v1/chat/completions"),
        ("xai:m", "XAI_API_KEY", "https://api.x.ai/v1/responses"),
    ],
)
def test_a_vendor_gets_its_own_key_or_says_where_to_put_one(name, variable, url, monkeypatch):
    model = Model(name)
    missing = play(model, [])
    assert (missing.failure.kind, missing.sent) == ("setup", [])
    assert variable in missing.failure.message

    monkeypatch.setenv(variable, f" {KEY}\r\n")
    (send,) = play(model, []).sent
    assert send.url == url
    assert {KEY, f"Bearer {KEY}"} & set(send.headers.values())


@pytest.mark.parametrize("name", ["chat:m", "responses:m", "groq:m", "ollama:m", "llamacpp:"])
@pytest.mark.parametrize("address", ["http://127.0.0.1:9/v1", "https://api.openai.com/v1"])
def test_no_key_from_the_environment_goes_to_another_prefix(name, address, monkeypatch):
    for prefix, vendor in VENDORS.items():
        for variable in vendor.key_variables if not name.startswith(prefix) else ():
            monkeypatch.setenv(variable, KEY)
    assert KEY not in str(first_request(name, base_url=address))


@pytest.mark.parametrize(
    ("name", "address", "url"),
    [
        ("ollama:m", None, "http://127.0.0.1:11434/api/chat"),
        ("ollama:m", "box", "http://box:11434/api/chat"),
        ("ollama:m", ":9", "http://127.0.0.1:9/api/chat"),
        ("ollama:m", "http://box:9/v1/", "http://box:9/api/chat"),
        ("llamacpp", "http://box:9", "http://box:9/v1/chat/completions"),
        ("llamacpp:", "http://box:9/v1", "http://box:9/v1/chat/completions"),
        ("chat:m", " http://box/v1/chat/completions\n", "http://box/v1/chat/completions"),
        ("openai:m", "http://box", "http://box/v1/responses"),
        ("anthropic:m", "http://box/claude", "http://box/claude/v1/messages"),
        ("azure:m", "https://box/", "https://box/openai/v1/responses"),
        (
            "azure:m",
            "https://box/openai/deployments/d?api-version=1",
            "https://box/openai/deployments/d/chat/completions?api-version=1",
        ),
    ],
)
def test_addresses_as_people_write_them(name, address, url):
    assert first_request(name, base_url=address, api_key=KEY).url == url


def test_an_address_can_come_from_the_vendors_variable(monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", "https://box")
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", KEY)
    send = first_request("azure:m")
    assert (send.url, send.headers["api-key"]) == ("https://box/openai/v1/responses", KEY)


@pytest.mark.parametrize(
    ("name", "options", "fix"),
    [
        ("gpt-5", {}, '"openai:gpt-5"'),
        ("gemini:gemini-3", {}, '"google:gemini-3"'),
        ("antropic:claude-5", {}, '"anthropic:claude-5"'),
        ("openai/gpt-5", {}, '"openai:gpt-5"'),
        ("qwen2.5:7b", {}, '"ollama:qwen2.5:7b"'),
        ("llama3:8b", {}, '"ollama:llama3:8b"'),
        ("models/tiny.gguf", {}, '"local:models/tiny.gguf"'),
        ("openai:", {}, "openai:<model>"),
        (None, {}, "string"),
        ("chat:m", {}, "base_url"),
        ("azure:m", {}, "AZURE_OPENAI_ENDPOINT"),
        ("chat:m", {"base_url": "localhost:8000"}, "http://"),
        ("chat:m", {"base_url": "http://box:port"}, "http://"),
        ("local", {"base_url": "http://box"}, "chat:"),
        ("openai:m", {"api_key": f"{KEY}\n{KEY}"}, "Copy it again"),
        ("openai:m", {"headers": {"x-key": f"{KEY}\r\nhost: x"}}, "x-key"),
        ("openai:m", {"window": 0}, "window"),
        ("openai:m", {"stall": -1}, "stall"),
        ("openai:m", {"price": 3}, "price"),
    ],
)
def test_a_mistake_names_its_fix(name, options, fix):
    with pytest.raises(UsageError) as caught:
        Model(name, **options)
    assert fix in str(caught.value)
    assert KEY not in str(caught.value)


def test_keys_stay_out_of_errors_reprs_and_the_log():
    model = Model("chat:m", base_url="http://me:hunter22@box/v1?code=swordfish", api_key=KEY)
    echo = json.dumps({"error": {"message": "x" * 490 + f" {KEY}"}}).encode()
    shown = [
        repr(model),
        repr(play(model, [echo], status=401).failure),
        repr(play(model, [b"data: [DONE]"]).reply),
    ]
    assert not [secret for secret in (KEY[:8], "hunter22", "swordfish") if secret in str(shown)]


def test_a_login_in_the_address_becomes_a_header():
    send = first_request("chat:m", base_url="http://me:p%40ss@box/v1")
    assert (send.url, send.headers["authorization"]) == (
        "http://box/v1/chat/completions",
        "Basic bWU6cEBzcw==",
    )


def test_identity_follows_what_changes_answers_and_not_the_key():
    def identity(**options):
        model = Model("chat:m", **{"base_url": "http://box/v1"} | options)
        list(model.prepare(1))
        return model.identity

    assert identity() == identity(api_key=KEY)
    assert len({identity(), identity(base_url="http://other/v1"), identity(settings={"seed": 1})}) == 3


def cost(name, usage, **options):
    body = {"choices": [{"message": {"content": "Hi"}}], "usage": usage}
    return play(Model(name, api_key=KEY, **options), [json.dumps(body).encode()]).reply.usage.cost


def test_prices():
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
    assert cost("llamacpp:", usage) == 0.0
    assert cost("openrouter:m", usage | {"cost": 0.25}) == 0.25
    assert cost("groq:m", usage, price=(1, 10, 0.5)) == pytest.approx(0.0018)
    assert 0 < cost("groq:llama-3.3-70b-versatile", usage) < 0.01
    assert cost("chat:gpt-4o", usage, base_url="https://api.openai.com/v1") > 0


def test_an_unknown_price_is_not_zero():
    usage = {"prompt_tokens": 1000, "completion_tokens": 100}
    assert cost("groq:no-such-model", usage) is None
    assert cost("chat:gpt-4o", usage, base_url="http://box/v1") is None
    assert cost("groq:llama-3.3-70b-versatile", None) is None
    assert cost("groq:m", None, price=(1, 10)) is None
    assert play(Model("ollama:big:cloud"), [b'{"done": true, "eval_count": 5}']).reply.usage.cost is None


def test_only_the_protocol_in_use_is_loaded():
    program = (
        "import sys; from treadle.model import Model;"
        "list(Model('anthropic:m', api_key='k').prepare(100)); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "treadle.models.protocols.anthropic" in loaded
    assert not loaded & {"treadle.models.protocols.chat", "treadle.local", "genai_prices", "pydantic"}
