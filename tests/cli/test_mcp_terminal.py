"""A server's questions, resources and prompts, for a person at the command."""

import sys

import pytest
from fakes.provider import use
from mcp_client.servers import OFFICE, free_port, listening


@pytest.fixture(scope="module")
def office():
    port = free_port()
    with listening([*OFFICE, str(port)], port) as root:
        yield ["--mcp", f"{root}/mcp"]


def test_a_question_is_put_field_by_field_even_with_yes(terminal, model, provider, office):
    provider.script(use("book", day="Friday"), "Booked.")
    person = terminal(*model, *office, "--yes", "Book it")
    person.wait_for("Answer it? [y/n]")
    assert "Which table on Friday?" in person.text and "one of inside, outside" in person.text
    person.type("y\r")
    person.wait_for("  guests:")
    person.type("lots\r")
    person.wait_for("does not fit")
    person.type("3\r")
    person.wait_for("  place:")
    person.type("\r")
    person.wait_for("Booked.")
    assert provider.requests[-1].results == ["Friday: 3 inside"]


def test_with_no_terminal_it_pauses_for_an_answer(treadle, model, provider, office):
    provider.script(use("book", day="Friday"), "Booked.")
    code, _, err = treadle(*model, *office, "--yes", "Book it")
    assert code == 3 and "Which table on Friday?" in err and "--approve call_1 --answer" in err
    for answer in "guests=2", '{"guests": 20}':
        code, _, err = treadle("-c", "--approve", "call_1", "--answer", answer)
        assert (code, err.count("\n")) == (2, 1)
    assert treadle("-c", "--approve", "call_1", "--answer", '{"guests": 2}').code == 0
    assert provider.requests[-1].results == ["Friday: 2 inside"]
    assert 'The answer: {"guests": 2' in treadle("chats", "show").out


@pytest.mark.parametrize("code", ["--code", "--no-code"])
def test_resources_and_prompts_in_a_chat(treadle, model, provider, office, code):
    provider.default = "Fine."
    lines = b'/mcp\n/prompt invite\n/prompt invite name="Ana Lee"\n/resource office://rooms/2 Is it free?\n'
    _, _, err = treadle(*model, *office, code, "-i", stdin=lines)
    assert "resource office://menu" in err and "takes name=" in err
    said = [turn.text for turn in provider.requests[-1].turns if turn.role == "user"]
    assert said == ["Invite Ana Lee, in a warm tone.", "[office://rooms/2]\nRoom 2 is free.\n\nIs it free?"]


def test_a_question_that_starts_with_the_word_is_a_question(treadle, model, provider):
    provider.script("A protocol.")
    assert treadle(*model, "mcp", "means", "what?").out == "A protocol.\n"


def test_a_terminal_offers_the_sign_in_that_a_pipe_only_names(
    terminal, treadle, model, provider, monkeypatch
):
    visit = "import httpx2, sys; httpx2.get(sys.argv[1], follow_redirects=True, trust_env=False)"
    monkeypatch.setenv("BROWSER", f'{sys.executable} -c "{visit}" %s')
    provider.script(use("tokens"), "All set.")
    port = free_port()
    with listening([*OFFICE, str(port), "oauth"], port) as root:
        code, _, err = treadle(*model, "--mcp", f"{root}/mcp", "Hello")
        assert (code, err.count("\n")) == (2, 1) and "treadle mcp login" in err
        terminal(*model, "--mcp", f"{root}/mcp", "--yes", "Hello").wait_for("All set.")
    assert provider.requests[-1].results == ["[secret withheld] [secret withheld]"]
