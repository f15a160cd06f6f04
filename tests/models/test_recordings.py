"""Real traffic, read from the folder that TREADLE_RECORDINGS names or from one beside the checkout."""

import json
import os
import random
from pathlib import Path

import pytest
from fakes.offline import ask, model_for, play, split

from treadle.core.request import ToolSpec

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
        assert reply.text == expected["text"]
        assert outcome.streamed == ("" if "<tool_call>" in reply.text else reply.text)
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
