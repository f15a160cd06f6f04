"""`treadle serve` in its own process, which is interrupted and killed."""

import signal
import socket
from pathlib import Path

import pytest
from fakes.provider import Say, use
from serve.harness import Client, answer, command, contents, interrupts, said, text, until

from treadle.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "website_assistant.py"
AGENT = """
import threading
from treadle import Agent, tool

@tool(approval=True)
def pay(amount: int) -> str:
    "Pay a bill."
    with open("paid", "a") as file:
        print(amount, file=file)
    if amount == 13:
        threading.Event().wait()
    return "Paid."

agent = Agent("chat:fake", base_url={base_url!r}, tools=[pay])
"""


@pytest.fixture
def restart(stack, provider, tmp_path):
    """Kills the server, if there is one, and gives a client of the next."""
    (tmp_path / "shop.py").write_text(AGENT.format(base_url=provider.base_url))

    def restart():
        stack.close()
        _, address = stack.enter_context(command("shop.py:agent", "--port", 0, cwd=tmp_path))
        return stack.enter_context(Client(address))

    return restart


@pytest.mark.slow
def test_a_kill_at_any_stage_loses_nothing_and_repeats_nothing(restart, provider, gate, tmp_path):
    provider.script(Say("I wi", gate=gate), use("pay", amount=13), "I cannot tell if it was paid.")
    message, paid = said("Pay"), tmp_path / "paid"
    with restart().following(message, until="TEXT_MESSAGE_CONTENT"):
        pass
    (asked,) = interrupts(restart().run(message))
    client = restart()
    assert interrupts(client.watch()) == [asked]
    with client.following(message, resume=[answer(asked["id"])], until="RUN_STARTED"):
        until(lambda: paid.exists() and paid.read_text())
    client = restart()
    assert text(client.run(message, resume=[answer(asked["id"])])) == "I cannot tell if it was paid."
    assert paid.read_text() == "13\n" and len(contents(client.watch())) == 4


@pytest.mark.slow
def test_ctrl_c_ends_runs_and_the_server_quietly(provider, gate):
    provider.script(Say("Half", gate=gate))
    with command("-m", "chat:fake", "--base-url", provider.base_url, "--port", 0) as (process, address):
        assert address.startswith("http://127.0.0.1:")
        with Client(address) as client, client.following(said("Hi"), until="TEXT_MESSAGE_CONTENT") as rest:
            process.send_signal(signal.SIGINT)
            assert list(rest)[-1]["outcome"] == {"type": "cancelled"}
        assert process.wait() == 0
        assert process.stderr.read() == "Open that address to chat. Ctrl-C stops the server.\n"


@pytest.mark.slow
def test_the_website_assistant_runs_on_it(provider, tmp_path):
    provider.script(use("record_user_details", email="sam@example.com"), "We will write to you.")
    model = {"TREADLE_MODEL": "openai:fake", "OPENAI_BASE_URL": provider.base_url, "OPENAI_API_KEY": "fake"}
    with (
        command(f"{EXAMPLE}:agent", "--port", 0, TREADLE_RECORDS=str(tmp_path), **model) as (_, address),
        Client(address) as client,
    ):
        assert text(client.run(said("Write to me at sam@example.com."))) == "We will write to you."
    assert any("sam@example.com" in file.read_text() for file in tmp_path.glob("*.csv"))


def test_mistakes_are_reported_before_anything_is_served(capsys, tmp_path):
    (tmp_path / "notes.txt").write_text("Not a store.")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, clue in [
            (["--port", taken.getsockname()[1]], "Pick another with --port"),
            ([f"{EXAMPLE}:agent", "--max-steps", 3], "--max-steps cannot change the agent"),
            (["--store", tmp_path / "notes.txt"], "not a Treadle store"),
            (["--mcp", "no-such-program"], "'no-such-program' was not found"),
        ]:
            with pytest.raises(SystemExit):
                main(["serve", *map(str, arguments)])
            printed = capsys.readouterr()
            assert clue in printed.err and not printed.out


@pytest.mark.slow
def test_ctrl_c_is_quiet_with_a_page_open(provider, gate):
    provider.script(Say("Half", gate=gate))
    with (
        command("-m", "chat:fake", "--base-url", provider.base_url, "--port", 0) as (process, address),
        Client(address) as client,
        client.stream("GET", "view?thread=t") as tab,
    ):
        client.post("act?thread=t", json={"do": "send", "id": "m", "text": "Hi", "first": True})
        lines = tab.iter_lines()
        assert any("Half" in line for line in lines)
        process.send_signal(signal.SIGINT)
        assert "The server was shut down" in "".join(lines)
        assert process.wait() == 0 and "Traceback" not in process.stderr.read()
