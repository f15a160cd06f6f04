"""Tuning the request, and seeing it."""

import json

import pytest
from fakes.provider import Status

from treadle.cli.config import config_path


def configure(text):
    config_path().parent.mkdir(parents=True, exist_ok=True)
    config_path().write_text(text)


def test_options_go_over_the_config_file_and_stay_with_the_chat(treadle, model, provider):
    configure("[options]\ntemperature = 1\nseed = 7\ntop_p = 0.5")
    provider.default = "Hi."
    given = ["-o", "temperature", ".0", "-o", "reasoning_effort", "none", "-o", "stop", "42"]
    assert treadle(*model, *given, "-o", "provider", '{"sort": "price"}', "Hello").code == 0
    assert treadle("-c", "-o", "top_p", "null", "-o", "frequency_penalty", "-0.5", "Again").code == 0
    first, second = (seen.body for seen in provider.requests)
    both = {"temperature": 0, "seed": 7, "reasoning_effort": "none", "stop": ["42"]}
    assert first.items() >= (both | {"top_p": 0.5, "provider": {"sort": "price"}}).items()
    assert second.items() >= (both | {"frequency_penalty": -0.5}).items() and "top_p" not in second


def test_a_batch_takes_them_beside_its_output(treadle, model, provider, workspace):
    (workspace / "rows.jsonl").write_text('{"prompt": "Hello"}\n')
    provider.script("Hi.")
    assert treadle("batch", "rows.jsonl", "-o", "out.jsonl", *model, "--option", "seed", "3").code == 0
    assert provider.requests[0].body["seed"] == 3


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("temperature", "hot", "a number"),
        ("temperature", "0,5", "a number"),
        ("temperature", "NaN", "a number"),
        ("max_tokens", "1.5", "a whole number"),
        ("temperature=0", "Hello", "two words"),
        ("temprature", "0", "write temperature"),
        ("reasoning-effort", "low", "write reasoning_effort"),
        ("thinking", "{type: adaptive}", "not JSON"),
        ("messages", "[]", "not an option"),
        ("tools", "web", "use --tools"),
    ],
)
def test_a_bad_option_is_one_sentence_before_any_request(treadle, model, provider, name, value, fix):
    code, _, err = treadle(*model, "-o", name, value, "Hello")
    assert (code, err.count("\n"), provider.requests) == (2, 1, [])
    assert fix in err


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("temperature = 0", "under [options]"),
        ("[options]\nseed = 1\nmax_steps = 3", "move max_steps above"),
        ("[options]\ntemperature = true", "a number"),
        ("[options]\nday = 2026-01-01", "put it in quotes"),
    ],
)
def test_a_bad_config_file_names_the_fix(treadle, model, text, fix):
    configure(text)
    code, _, err = treadle(*model, "Hello")
    assert code == 2 and fix in err and "config.toml" in err


def test_a_chat_goes_on_after_an_option_that_the_provider_refuses(treadle, model, provider):
    refusal = Status(400, "Invalid value for 'temperature': must be at most 2.")
    provider.default = lambda seen: refusal if seen.body["temperature"] > 2 else "Hi."
    lines = b"Hello\n/option temperature warm\n/option temperature 1\n/retry\n"
    _, out, err = treadle(*model, "-i", "-o", "temperature", "9", stdin=lines)
    assert "at most 2" in err and "must be a number" in err and "Hi." in out
    assert provider.requests[-1].turns[0].text == "Hello"


def test_show_full_has_the_instructions_and_the_wire_log_the_request(treadle, model, provider, monkeypatch):
    monkeypatch.setenv("TREADLE_WIRE_LOG", "")  # so that it is put back
    provider.script("Hi.")
    treadle(*model, "-s", "Speak like a pirate.", "--wire-log", "wire.jsonl", "--chat", "a", "Hello")
    assert "like a pirate" in treadle("chats", "show", "a", "--full").out
    assert "like a pirate" not in treadle("chats", "show", "a").out
    with open("wire.jsonl") as log:
        assert provider.requests[0].raw.decode() in [json.loads(line)["body"] for line in log]
