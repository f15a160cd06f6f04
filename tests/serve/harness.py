"""A real server on a loopback port, and a plain HTTP client that speaks AG-UI to it."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager

import httpx2
import uvicorn

TOKEN = "test-token"
APPROVE = {"approved": True}


def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.01)
    return value


@contextmanager
def serving(app):
    """Gives the address. There are no lifespan events, as there are none for a mounted app."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = uvicorn.Config(app, log_config=None, lifespan="off", ws="none", timeout_graceful_shutdown=0)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            until(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def command(*arguments, cwd=None, **environment):
    """`treadle serve` in its own process. Gives the process and the address that it printed."""
    with subprocess.Popen(
        [sys.executable, "-m", "treadle", "serve", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=cwd,
        env=os.environ | environment,
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert address, process.stderr.read()
            yield process, address
        finally:
            process.kill()


def said(text, id=None):
    return {"id": id or uuid.uuid4().hex, "role": "user", "content": text}


def answer(call_id, payload=APPROVE):
    return {"interruptId": call_id, "status": "resolved", "payload": payload}


def run_input(*messages, thread="t", **fields):
    return {"threadId": thread, "runId": uuid.uuid4().hex, "messages": list(messages), **fields}


def parse(lines):
    return (json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: "))


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def text(events):
    return "".join(event["delta"] for event in of_type(events, "TEXT_MESSAGE_CONTENT"))


def contents(events):
    """What each message of the last snapshot says."""
    return [message.get("content") for message in of_type(events, "MESSAGES_SNAPSHOT")[-1]["messages"]]


def interrupts(events):
    return events[-1]["outcome"]["interrupts"]


class Client(httpx2.Client):
    def __init__(self, address, headers=None):
        address, _, token = address.partition("?token=")
        headers = {"Authorization": f"Bearer {token or TOKEN}"} if headers is None else headers
        super().__init__(base_url=address, headers=headers, timeout=30, trust_env=False, verify=False)

    def run(self, *messages, **fields):
        return self._events(self.post("", json=run_input(*messages, **fields)))

    def watch(self, thread="t"):
        return self._events(self.get("chat", params={"thread": thread}))

    @contextmanager
    def following(self, *messages, until, **fields):
        """Starts a run and reads up to an event of this type. Gives the rest; leaving hangs up."""
        with self.stream("POST", "", json=run_input(*messages, **fields)) as response:
            events = parse(response.iter_lines())
            assert any(event["type"] == until for event in events)
            yield events

    def threads(self, **query):
        return [chat["thread"] for chat in self.get("chats", params=query).json()]

    def _events(self, response):
        assert response.status_code == 200, response.text
        return list(parse(response.text.split("\n")))
