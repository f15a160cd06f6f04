"""The example service, as real processes on a real Postgres."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from fakes.provider import Stall, use
from store.postgres_server import server

from treadle.entries import Decided
from treadle.store import open_store

FOLDER = Path(__file__).parent.parent / "examples" / "support_service"


class Service:
    def __init__(self, database, provider):
        settings = {
            "DATABASE_URL": database,
            "TREADLE_MODEL": "openai:fake",
            "OPENAI_BASE_URL": provider.base_url,
            "OPENAI_API_KEY": "fake-key-0123456789",
        }
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-m", "uvicorn", "service:app", "--fd", str(listener.fileno())]
            self.process = subprocess.Popen(
                command, cwd=FOLDER, env=os.environ | settings, pass_fds=[listener.fileno()]
            )
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self.http = httpx2.Client(base_url=url, timeout=60, trust_env=False, headers={"X-User": "ada"})

    def say(self, text, user="ada"):
        response = self.http.post("/chats/help/messages", json={"text": text}, headers={"X-User": user})
        return [json.loads(line) for line in response.raise_for_status().text.splitlines()]

    def kill(self):
        self.http.close()
        self.process.kill()
        self.process.wait()


@pytest.fixture
def database():
    url = server().new_database()
    with server().psycopg.connect(url) as connection:
        connection.execute((FOLDER / "schema.sql").read_text())
    return url


@pytest.fixture
def start(database, provider):
    started = []

    def start():
        started.append(Service(database, provider))
        return started[-1]

    yield start
    for service in started:
        service.kill()


def answer(message):
    return json.dumps({"message": message, "resolved": True})


def test_a_refund_is_edited_and_approved_after_a_restart(start, database, provider):
    provider.script(use("billing"), use("refund", order=1, dollars=90), answer("You got $40."))
    first = start()
    assert first.say("Card 4111 1111 1111 1111")[-1]["status"] == "blocked"
    assert first.say("Refund order 1.")[-1]["status"] == "approval"
    assert first.say("Any update?")[-1]["status"] == "approval"
    assert first.say("Card 4111 1111 1111 1111")[-1]["status"] == "blocked"
    first.kill()

    second, dana = start(), {"X-Reviewer": "dana"}
    [waiting] = second.http.get("/reviews", headers=dana).json()
    edit = {"arguments": waiting["arguments"] | {"dollars": 40}}
    path = f"/reviews/{waiting['chat']}/{waiting['call']}"
    assert second.http.post(path, json=edit, headers=dana).json() == {
        "status": "done",
        "message": "You got $40.",
    }
    assert second.http.post(path, json=edit, headers=dana).status_code == 400
    with server().psycopg.connect(database) as connection:
        assert connection.execute("SELECT refunded FROM orders").fetchall() == [(40,)]
    sent = json.dumps(provider.requests[-1].body)
    assert "Any update?" in sent and "You help ada" in sent and "4111 1111" not in sent
    second.http.post("/chats/help/fork", json={"to": "copy"}).raise_for_status()
    assert [entry.by for entry in open_store(database).read("ada:copy") if isinstance(entry, Decided)] == [
        "dana"
    ]

    provider.script(use("billing"), use("refund", order=1, dollars=5), answer("I cannot do that."))
    *partials, last = second.say("Refund order 1.", user="bo")
    assert "no such tool" in provider.requests[-1].results[-1]
    assert last["status"] == "done" and partials[0]["partial"]["resolved"] is None


def test_another_process_adds_a_message_and_stops_the_run(start, provider):
    provider.script(Stall(), answer("Here."))
    first, second = start(), start()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(first.say, "Hello?")
        assert provider.waiting.wait(60)
        assert second.say("Anyone?") == [{"status": "queued"}]
        second.http.post("/chats/help/stop").raise_for_status()
        assert running.result()[-1]["status"] == "cancelled"
    assert second.say("Again.")[-1]["message"] == "Here."
    assert "Anyone?" in json.dumps(provider.requests[-1].body)
