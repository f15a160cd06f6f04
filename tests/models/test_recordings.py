"""Real traffic, read from the folder that TREADLE_RECORDINGS names or from one beside the checkout."""

import json
import os
import random
import re
from itertools import pairwise
from pathlib import Path

import pytest
from fakes.offline import ask, model_for, play, split
from fakes.provider import PROTOCOLS
from models.histories import CLOSED, TOOLS, answered, ordinary, sent

from treadle.core.messages import Said
from treadle.core.request import Request, ToolSpec

FOLDER = Path(os.environ.get("TREADLE_RECORDINGS") or Path(__file__).parents[3] / "shared" / "recordings")
FILES = sorted(FOLDER.glob("*/*.json"))
CUT_SHORT = {"length", "max_tokens", "MAX_TOKENS", "max_output_tokens"}
KINDS = {
    "context-length": "overflow",
    "context-overflow": "overflow",
    "auth-error": "setup",
    "name-suggestion": "setup",
    "nonexistent-model": "setup",
    "records-model-name": "setup",
    "error-1-chunks": "setup",
    "tool-use-failed": "slip",
    "errors-raised": "transient",
}
USERS_OWN = r"(?i)(parameters|schema|arguments|args|content\.input|functionResponse\.response|^\.format)$"
SIGNED = r"(?i)(signature|encrypted_content|content\.data)$"
# In no recording, but in the vendor's SDK or server.
KNOWN_FROM_SOURCE = {
    "chat": r"reasoning_details\.data",
    "responses": r"content\.(detail|image_url)|output\.text",
    "anthropic": r"^\.cache_control|content\.source",
    "gemini": r"inlineData|parametersJsonSchema",
    "ollama": r"truncate|shift|num_ctx|images|tool_call_id|tool_calls\.id",
}

pytestmark = pytest.mark.skipif(not FILES, reason="there are no recordings")


def random_pieces(data, seed):
    generator, start = random.Random(seed), 0
    while start < len(data):
        size = generator.choice([1, 2, 3, 17, 100, 1000])
        yield data[start : start + size]
        start += size


def expected_arguments(call):
    """Groq sends the text `null` for a call with no arguments."""
    return {} if call.get("raw_arguments", "null") == "null" and not call["arguments"] else call["arguments"]


def check(path, cut):
    recording = json.loads(path.read_text(encoding="utf-8"))
    for exchange in recording["exchanges"]:
        response, expected = exchange["response"], exchange["expect"]
        tools = [ToolSpec(call["name"], "", {}) for call in expected["tool_calls"] or [{"name": "any"}]]
        outcome = play(
            model_for(recording["protocol"], prompted=False),
            list(cut(response["body"].encode())),
            ask(tools, on_call=lambda call: iter(())),
            status=response["status"],
            headers=response.get("headers"),
        )
        if "error" in expected:
            assert " ".join(expected["error"].split())[:60].rstrip(".") in outcome.failure.message
            if (
                response["status"] != 429 or "errors-raised" in path.name
            ):  # A disguised overflow needs its prompt.
                kind = next((kind for part, kind in KINDS.items() if part in path.name), "rejected")
                assert outcome.failure.kind == kind
            continue
        reply = outcome.reply
        assert outcome.failure is None
        text = expected["text"]
        if text.startswith("```tool_code"):  # a call to a tool that is not on offer
            assert (reply.text, [bool(call.problem) for call in reply.calls]) == ("", [True])
            continue
        assert reply.text == re.sub(r"(?s)\A(?:.*?</think>\s*|<think>.*)", "", text)
        unopened = "</think>" in text and "<think>" not in text  # so they streamed as text
        assert outcome.streamed == ("" if "<tool_call>" in reply.text else text if unopened else reply.text)
        assert [
            (call.id or None, call.name, None if call.problem else call.arguments) for call in reply.calls
        ] == [(call["id"], call["name"], expected_arguments(call)) for call in expected["tool_calls"]]
        assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.usage.cached_tokens) == (
            expected["input_tokens"] or 0,
            expected["output_tokens"] or 0,
            expected["cached_tokens"],
        )
        assert reply.refusal == expected.get("refusal", reply.refusal)
        assert (reply.finish == "length") == (expected["stop_reason"] in CUT_SHORT)
        assert (reply.finish == "refusal") == ("refusal" in expected or expected["stop_reason"] == "SAFETY")


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_decodes_whole_and_in_pieces(path):
    check(path, lambda data: [data])
    check(path, lambda data: random_pieces(data, path.name))


@pytest.mark.slow
def test_decodes_byte_by_byte():
    for path in FILES:
        check(path, lambda data: split(data, 1))


def fields_of(value, path=""):
    """Each value by its path, short of schemas and arguments, whose keys are the user's."""
    if isinstance(value, list):
        for item in value:
            yield from fields_of(item, path)
    elif isinstance(value, dict) and not re.search(USERS_OWN, path):
        for key, item in value.items():
            yield from fields_of(item, f"{path}.{key}")
    else:
        yield path, value


def exchanges_of(protocol):
    for path in FILES:
        recording = json.loads(path.read_text(encoding="utf-8"))
        if recording["protocol"] == protocol:
            yield [one for one in recording["exchanges"] if "error" not in one["expect"]]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_we_send_only_fields_that_servers_were_seen_to_accept(protocol):
    bodies = [one["request"]["body"] for exchanges in exchanges_of(protocol) for one in exchanges]
    ours = sent(protocol, Request("Be brief.", ordinary(protocol), TOOLS, output=CLOSED)).body
    unseen = dict(fields_of(ours)).keys() - dict(fields_of(bodies)).keys()
    assert not [path for path in unseen if not re.search(KNOWN_FROM_SOURCE[protocol], path)]


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic", "gemini"])
def test_signatures_go_back_as_other_clients_sent_them(protocol):
    def signatures(body):
        found = {text for path, text in fields_of(body) if re.search(SIGNED, path) and text}
        return {text.replace("-", "+").replace("_", "/") for text in found}  # Google takes either base64.

    compared = 0
    for exchanges in exchanges_of(protocol):
        for one, following in pairwise(exchanges):
            model = model_for(protocol)
            reply = play(model, [one["response"]["body"].encode()]).reply
            messages = [Said(("Hi",)), reply, answered(reply) if reply.calls else Said(("Go on.",))]
            ours = signatures(json.loads(play(model, [], Request("", messages)).sent[0].body))
            theirs = signatures(following["request"]["body"]) - signatures(one["request"]["body"])
            came = one["response"]["body"].replace("-", "+").replace("_", "/")
            # OpenAI streams several encryptions of one thought, and any of them will do.
            assert len(ours) >= len({text for text in theirs if text in came})
            assert all(text in came for text in ours if "skip" not in text)
            compared += len(ours & theirs)
    assert compared
