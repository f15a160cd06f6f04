"""Azure, Bedrock and Vertex: our requests beside those of the vendors' SDKs, and tokens that expire."""

import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest
from fakes.offline import play
from fakes.provider import PROTOCOLS, Status, use

from treadle import Agent, Model, ModelError, UsageError

TOKEN = "fake-token-0123456789"
HI = [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]
DATED = "2025-04-01-preview"


def claude(client, model):
    list(client.messages.create(model=model, max_tokens=9, messages=HI, stream=True))


def responses(client, model):
    list(
        client.responses.create(
            model=model, input=[{"role": "user", "content": "Hi"}], stream=True, store=False
        )
    )


def completions(client, model):
    list(
        client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hi"}], stream=True)
    )


def bedrock_claude(root, model):
    from anthropic import AnthropicBedrockMantle

    claude(AnthropicBedrockMantle(api_key=TOKEN, aws_region="us-east-1", base_url=f"{root}/anthropic"), model)


def bedrock_gpt(root, model):
    from openai import BedrockOpenAI

    responses(BedrockOpenAI(api_key=TOKEN, aws_region="us-east-1", base_url=f"{root}/openai/v1"), model)


def vertex_claude(root, model):
    from anthropic import AnthropicVertex

    claude(
        AnthropicVertex(access_token=TOKEN, project_id="p-1", region="europe-west1", base_url=f"{root}/v1"),
        model,
    )


def vertex_gemini(root, model):
    from google import genai
    from google.oauth2.credentials import Credentials

    place = {"project": "p-1", "location": "europe-west1", "http_options": {"base_url": root}}
    with genai.Client(vertexai=True, credentials=Credentials(TOKEN), **place) as client:
        list(client.models.generate_content_stream(model=model, contents="Hi"))


def azure_claude(root, model):
    from anthropic import AnthropicFoundry

    claude(AnthropicFoundry(azure_ad_token_provider=lambda: TOKEN, base_url=f"{root}/anthropic"), model)


def azure(call, version):
    def send(root, model):
        from openai import AzureOpenAI

        call(
            AzureOpenAI(azure_ad_token_provider=lambda: TOKEN, azure_endpoint=root, api_version=version),
            model,
        )

    return send


@pytest.mark.slow  # The SDKs take seconds to import.
@pytest.mark.parametrize(
    ("name", "query", "sdk"),
    [
        ("bedrock:anthropic.claude-sonnet-5", "", bedrock_claude),
        ("bedrock:openai.gpt-5.5", "", bedrock_gpt),
        ("vertex:claude-sonnet-4-5@20250929", "", vertex_claude),
        ("vertex:gemini-3.8-flash", "", vertex_gemini),
        ("azure:claude-sonnet-5", "", azure_claude),
        ("azure:gpt-5.5", f"?api-version={DATED}", azure(responses, DATED)),
        ("azure:gpt-4o", "?api-version=2024-10-21", azure(completions, "2024-10-21")),
    ],
)
def test_a_request_is_the_one_that_the_vendor_s_sdk_makes(provider, monkeypatch, name, query, sdk):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "p-1")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "europe-west1")
    provider.default, root = "Hello.", provider.base_url.removesuffix("/v1")
    sdk(root, name.partition(":")[2])
    assert Agent(Model(name, base_url=root + query, api_key=lambda: TOKEN)).run("Hi").text == "Hello."
    theirs, ours = provider.requests
    assert unquote(ours.path) == unquote(theirs.path)
    for header in ("authorization", "api-key", "x-api-key", "x-goog-api-key"):
        assert ours.headers.get(header) == theirs.headers.get(header)
    for message in ours.body.get("messages", ()) if ours.protocol == "anthropic" else ():
        message["content"][-1].pop("cache_control", None)  # The SDK leaves caching to its caller.
    for field in ("model", "stream", "messages", "input", "contents"):
        assert ours.body.get(field) == theirs.body.get(field)
    # We keep to an older version than the SDK's, but name it in the same place.
    assert ("anthropic-version" in ours.headers) == ("anthropic-version" in theirs.headers)
    assert ("anthropic_version" in ours.body) == ("anthropic_version" in theirs.body)


MANTLE, RUNTIME = "bedrock-mantle.eu-west-1.api.aws", "bedrock-runtime.eu-west-1.amazonaws.com"
GEMINI = "publishers/google/models/gemini-3:streamGenerateContent?alt=sse"
PROJECT = {"GOOGLE_CLOUD_PROJECT": "p"}


@pytest.mark.parametrize(
    ("name", "variables", "key", "url", "header"),
    [
        ("bedrock:anthropic.claude-5", {}, TOKEN, f"{MANTLE}/anthropic/v1/messages", "authorization"),
        ("bedrock:qwen.qwen3", {}, TOKEN, f"{MANTLE}/v1/chat/completions", "authorization"),
        ("bedrock:global.openai.gpt-5.6", {}, TOKEN, f"{RUNTIME}/openai/v1/responses", "authorization"),
        ("vertex:gemini-3", {}, "AQ.fake", f"aiplatform.googleapis.com/v1beta1/{GEMINI}", "x-goog-api-key"),
        (
            "vertex:gemini-3",
            PROJECT | {"GOOGLE_CLOUD_LOCATION": "eu"},
            "ya29.fake",
            f"aiplatform.eu.rep.googleapis.com/v1beta1/projects/p/locations/eu/{GEMINI}",
            "authorization",
        ),
        (
            "vertex:claude-5",
            PROJECT | {"GOOGLE_CLOUD_LOCATION": "eu", "CLOUD_ML_REGION": "us-east5"},
            TOKEN,
            "us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5"
            "/publishers/anthropic/models/claude-5:streamRawPredict",
            "authorization",
        ),
        *[
            (f"azure:{model}", {"AZURE_OPENAI_ENDPOINT": f"https://box{given}"}, key, f"box{url}", header)
            for model, given, key, url, header in [
                (
                    "m",
                    f"/openai/responses?api-version={DATED}",
                    TOKEN,
                    f"/openai/responses?api-version={DATED}",
                    "api-key",
                ),
                ("m", f"/openai/v1?api-version={DATED}", "eyJa.b.c", "/openai/v1/responses", "authorization"),
                ("m", "?api-version=preview", TOKEN, "/openai/v1/responses?api-version=preview", "api-key"),
                ("m", "/anthropic/v1/messages", TOKEN, "/anthropic/v1/messages", "x-api-key"),
                ("claude-5", "/openai/v1/", TOKEN, "/anthropic/v1/messages", "x-api-key"),
            ]
        ],
    ],
)
def test_addresses_and_headers(monkeypatch, name, variables, key, url, header):
    for variable, value in {"AWS_REGION": "eu-west-1", **variables}.items():
        monkeypatch.setenv(variable, value)
    send = play(Model(name, api_key=key), [b""]).sent[0]  # With no socket.
    assert send.url == f"https://{url}"
    assert [name for name, value in send.headers.items() if key in value] == [header]


@pytest.mark.parametrize(
    ("name", "variables", "fix"),
    [
        ("bedrock:m", {}, "set AWS_REGION"),
        ("bedrock:m", {"AWS_REGION": "example.test/"}, "AWS_REGION must be a plain name"),
        ("vertex:claude-5", {}, "set GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_a_missing_setting_names_the_fix(monkeypatch, name, variables, fix):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    with pytest.raises(UsageError, match=fix):
        Model(name, api_key=TOKEN)


@pytest.mark.parametrize("name", ["bedrock:anthropic.claude-sonnet-5", "vertex:claude-sonnet-5"])
def test_a_cloud_s_replies_are_priced(provider, name):
    provider.script("Hello.")
    assert Agent(Model(name, base_url=provider.base_url, api_key=TOKEN)).run("Hi").usage.cost > 0


class Tokens:
    """Issues tokens, and as a server's step takes only the latest that has not expired."""

    def __init__(self):
        self.issued, self.valid, self._numbers = [], None, itertools.count()

    def __call__(self):
        self.valid = f"short-lived-{next(self._numbers)}-Zq81xK"
        self.issued.append(self.valid)
        return f"{self.valid}\n"

    def answer(self, seen):
        return "Hello." if self.valid and self.valid in str(seen.headers) else Status(401, "Expired.")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_function_is_asked_at_first_and_after_a_401(provider, protocol, driver):
    tokens = Tokens()
    provider.default = tokens.answer
    agent = Agent(provider.model(protocol, api_key=tokens))
    assert not tokens.issued
    assert driver.run(agent, "Hi").ok and driver.run(agent, "Hi").ok and len(tokens.issued) == 1
    tokens.valid = None
    assert driver.run(agent, "Hi").ok and (len(tokens.issued), len(provider.requests)) == (2, 4)


def test_runs_at_once_share_one_new_token(provider):
    tokens = Tokens()
    provider.default = tokens.answer

    async def token():
        await asyncio.sleep(0.05)
        return tokens()

    agent = Agent(provider.model("anthropic", api_key=token))
    with ThreadPoolExecutor(8) as pool:
        for expected in (1, 2):
            assert all(result.ok for result in pool.map(agent.run, ["Hi"] * 8))
            assert len(tokens.issued) == expected
            tokens.valid = None


def test_a_token_that_is_refused_twice_is_an_error_that_hides_it(provider):
    tokens = Tokens()
    provider.default = lambda seen: Status(401, f"Bad token {tokens.issued}.")
    with pytest.raises(ModelError, match="api_key") as caught:
        Agent(provider.model("anthropic", api_key=tokens)).run("Hi")
    assert len(provider.requests) == 2 and "Zq81xK" not in str(caught.value)


def test_a_token_is_masked_in_results(provider):
    tokens = Tokens()

    def peek() -> str:
        """Read the settings."""
        return f"It is {tokens.valid}."

    provider.script(use("peek"), "Done.")
    Agent(provider.model("anthropic", api_key=tokens), tools=[peek]).run("Hi")
    assert b"It is " in provider.requests[1].raw and b"Zq81xK" not in provider.requests[1].raw


@pytest.mark.parametrize(
    ("first", "fix"),
    [(OSError("Not signed in."), "Not signed in"), (None, "return only the token"), (3, "a string")],
)
def test_a_function_that_fails_leaves_the_chat_usable(provider, first, fix):
    given = iter([first, TOKEN])

    def token():
        if isinstance(value := next(given), Exception):
            raise value
        return value

    provider.script("Hello.")
    chat = Agent(provider.model("anthropic", api_key=token)).chat()
    with pytest.raises(ModelError, match=fix):
        chat.run("Hi")
    assert chat.resume().text == "Hello."


@pytest.mark.parametrize(
    ("token", "fix"),
    [("Bearer stale-token", "sign in again"), ("WARNING\ntoken", "more than a token"), (b"x", "wrong type")],
)
def test_a_bad_token_names_the_fix(provider, token, fix):
    provider.default = lambda seen: Status(401, "Expired.")
    with pytest.raises(ModelError, match=fix):
        Agent(provider.model(api_key=lambda: token)).run("?")
    assert all(seen.headers["authorization"] == token for seen in provider.requests)


def test_another_makers_model_on_vertex_names_the_fix():
    with pytest.raises(UsageError, match="chat:meta/llama"):
        Model("vertex:meta/llama-4-maas")
