"""Our requests against the vendors' own request types, which is as near to a live check as tests get."""

import collections.abc
import json
import pkgutil
import types
import typing

import pytest
import typing_extensions
from fakes.offline import model_for
from fakes.provider import use
from models.histories import CLOSED, TOOLS, awkward, ordinary, sent
from models.test_hosted_tools import SEARCHES

from treadle import Agent, File
from treadle.core.request import Request

pytestmark = pytest.mark.slow  # The SDKs take seconds to import.
SETTINGS = {"max_tokens": 100, "reasoning_effort": "low"}


def bodies(protocol):
    other = "chat" if protocol != "chat" else "gemini"
    for history in (ordinary(protocol), ordinary(other), awkward()):
        for may_call in (True, False):
            request = Request("Be brief.", history, TOOLS, may_call, CLOSED, SETTINGS)
            yield sent(protocol, request, model_for(protocol)).body


def conforms(value, hint):
    """Unlike pydantic's check of a TypedDict, this one reads iterables and forbids unknown keys."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return conforms(value, arguments[0])
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(hint):
        fields = typing.get_type_hints(hint, include_extras=True)
        required = {name for name, field in fields.items() if typing.get_origin(field) is typing.Required}
        return (
            isinstance(value, dict)
            and required <= value.keys() <= fields.keys()
            and all(conforms(item, fields[name]) for name, item in value.items())
        )
    if origin in (dict, collections.abc.Mapping):
        return isinstance(value, dict)
    if origin is not None:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    return hint in (object, typing.Any) or (isinstance(hint, type) and isinstance(value, hint))


def test_chat_completions():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Params

    for body in bodies("chat"):
        for message in body["messages"]:  # OpenRouter's, and sent back only to a server that sent them
            message.pop("reasoning", None), message.pop("reasoning_details", None)
        assert conforms(body, Params)
        assert not conforms(body | {"messages": [{"role": "tool", "content": ""}]}, Params)


def test_responses():
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming as Params

    for body in bodies("responses"):
        assert conforms(body, Params)


def test_anthropic():
    from anthropic.types.message_create_params import MessageCreateParamsStreaming as Params

    for body in bodies("anthropic"):
        assert conforms(body, Params)


def test_gemini():
    from google.genai import types as google

    for body in bodies("gemini"):
        assert all(google.Content.model_validate(content).parts for content in body.pop("contents"))
        assert google.GenerateContentConfig.model_validate(body.pop("generationConfig") | body).tools


def test_ollama():
    from ollama._types import ChatRequest

    for body in bodies("ollama"):
        assert len(ChatRequest.model_validate(body).tools) == len(TOOLS)
        assert body.keys() - ChatRequest.model_fields.keys() <= {
            "truncate",
            "shift",
        }  # only in the server's types


@pytest.mark.parametrize(
    ("protocol", "module"),
    [
        ("chat", "openai.types.chat.completion_create_params.CompletionCreateParamsStreaming"),
        ("responses", "openai.types.responses.response_create_params.ResponseCreateParamsStreaming"),
        ("anthropic", "anthropic.types.message_create_params.MessageCreateParamsStreaming"),
        ("gemini", "google.genai.types.Content"),
    ],
)
def test_files_and_cited_searches(provider, protocol, module):
    params = pkgutil.resolve_name(module)
    files = [File(b"%PDF-1.4", name="a.pdf"), *[File(b"RIFF....WAVE")] * (protocol in ("chat", "gemini"))]

    def fetch() -> list[File]:
        """Fetch the files."""
        return files

    provider.script(use("fetch"), SEARCHES[protocol], "Yes.")
    chat = Agent(provider.model("openrouter" if protocol == "chat" else protocol), tools=[fetch]).chat()
    assert chat.run([*files, "Look."]).citations and chat.run("Sure?").ok
    seen = provider.requests[-1]
    assert all(seen.raw.count(file.base64.encode()) == 2 for file in files)
    if protocol == "gemini":
        assert all(params.model_validate_json(json.dumps(content)).parts for content in seen.history)
    else:
        assert conforms(seen.body, params)
