import json

import pytest
from models.test_hosted_tools import ANSWER, CITED, FOUND, PAUSE, PLACE, SEARCHES, URL, claude


@pytest.fixture
def at(provider, monkeypatch):
    monkeypatch.setenv("KEY", "fake-key-0123456789")
    return lambda prefix: ("-m", f"{prefix}:fake", "--base-url", provider.base_url, "--key-from", "KEY")


def test_a_search_and_its_sources_go_beside_the_answer(treadle, provider, at):
    provider.script(PAUSE, claude(FOUND, CITED | {"citations": [PLACE, PLACE | {"cited_text": "18:00"}]}))
    code, out, err = treadle(*at("anthropic"), "When?")
    assert (code, out) == (0, f"Looking. {ANSWER}\n")
    assert "● web_search(" in err and err.endswith(f"[1] Tides {URL}\n") and "did not finish" not in err
    shown = treadle("chats", "show").out
    assert "● web_search(" in shown and f"[1] Tides {URL}" in shown and "partial" not in shown
    assert (
        URL
        in treadle("chats", "export", "--format", "markdown").out.partition(ANSWER)[2].partition("## Tool")[0]
    )


def test_a_title_stays_text(treadle, provider, at):
    provider.script(claude(CITED | {"citations": [PLACE | {"title": "\x1b[2J\nTides"}]}))
    err = treadle(*at("anthropic"), "When?").err
    assert "\x1b" not in err and err.count("\n") == 1 and URL in err


def test_json_has_the_steps_and_the_citations(treadle, provider, at):
    provider.script(SEARCHES["gemini"])
    _, started, finished, result = map(json.loads, treadle(*at("google"), "--json", "When?").out.splitlines())
    assert started["hosted"] and finished["hosted"] and result["citations"][0]["url"] == URL


@pytest.mark.slow
def test_a_terminal_shows_the_answer_once_when_the_search_is_told_last(terminal, provider, at):
    provider.script(SEARCHES["gemini"])
    screen = terminal(*at("google"), "When?")
    assert screen.finish() == 0
    assert screen.lines == [
        ANSWER,
        '● google_search(queries=["tide"])',
        f"  └ Tides {URL}",
        f"[1] Tides {URL}",
    ]
