"""A chat on a site whose visitors do not sign in."""

import base64
import re
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from fakes.provider import Say, Status, use
from playwright.sync_api import expect
from serve.browsing import IN_CHROMIUM, idle, send, talk
from serve.harness import Client, said, serving, text, until
from toolbox.stand_ins import Services

from treadle import Agent, ToolOutput
from treadle.serve import app
from treadle.store import Store, open_store

MANUAL = Path(__file__).parents[2] / "docs" / "web-chat.md"


@pytest.fixture
def visitor(stack):
    def visitor(address):
        client = stack.enter_context(Client(address, {}))
        assert client.get("chats").status_code == 401
        assert "HttpOnly" in client.get("").headers["set-cookie"]
        return client

    return visitor


@pytest.fixture
def services(stack, monkeypatch):
    services = stack.enter_context(Services())
    for name, value in {**services.environment, "NTFY_TOPIC": "shop"}.items():
        monkeypatch.setenv(name, value)
    return services


@pytest.fixture
def example(stack, provider, services, monkeypatch, tmp_path):
    """The manual's site, as it is written."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_BASE_URL", provider.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", "fake-key-0123456789")
    exec("".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)), names := {})
    return stack.enter_context(serving(names["site"])) + "help/"


@IN_CHROMIUM[0]
@IN_CHROMIUM[1]
def test_the_manuals_site_keeps_visitors_apart_and_notifies_its_owner(example, new_page, provider, services):
    provider.script(use("record_user_details", email="sam@example.com"), "Thank you.", Status(401, "org-7"))
    one, other = new_page(), new_page()
    one.goto(example)
    send(one, "Write to sam@example.com")
    idle(one)
    one.reload()
    expect(talk(one)).to_have_text(["Write to sam@example.com", "Thank you."])
    expect(one.locator(".call, #usage:not(:empty)")).to_have_count(0)
    assert services.notifications == ["New contact: sam@example.com"]
    other.goto(one.url)
    expect(other.locator("#no-chats")).to_have_text("No chats yet.")
    expect(other.locator("#welcome")).to_be_visible()
    send(other, "Hi")
    expect(other.get_by_role("button", name="Try again")).to_be_visible()
    assert "org-7" not in other.content() and "sam@" not in other.content()


def test_the_owner_hears_of_a_limit_and_of_a_notification_that_failed(
    example, visitor, provider, services, caplog
):
    services.outage = lambda request: (500, {})
    provider.script(use("record_user_details", email="sam@example.com"), Say("Tha", finish="length"))
    visitor(example).run(said("Write to sam@example.com"))
    # What is logged under "treadle" is silent until logging is set up.
    heard = " ".join(record.message for record in caplog.records if record.name.startswith("treadle_"))
    assert "not notified" in heard and "truncated" in heard


def test_the_manuals_second_site_runs_with_no_session(example, visitor, provider):
    provider.script(use("my_orders"), "Sign in first.")
    visitor(example.replace("help", "orders")).run(said("My orders?"))
    assert provider.requests[-1].results == ["They have not signed in."]


def test_an_upload_is_its_visitors_alone(stack, provider, visitor):
    provider.script("Seen.")
    address = stack.enter_context(serving(app(Agent(provider.model()), visitors=True)))
    ada, bob = visitor(address), visitor(address)
    upload = {"name": "a.txt", "data": base64.b64encode(b"Mine").decode()}
    message = {"do": "send", "id": "1", "text": "", "files": [upload], "first": True}
    assert ada.post("act?thread=t", json=message).status_code == 204
    assert ada.get("file?thread=t&message=0").content == b"Mine"
    assert {bob.get(path).status_code for path in ("file?thread=t&message=0", "export?thread=t")} == {404}
    ada.delete("chat?thread=t")
    assert ada.post("act?thread=t", json=message).status_code == 410 and ada.threads() == []


def test_what_the_owner_hides_is_on_no_route(serve, provider, tmp_path, monkeypatch):
    def look_up(key: str) -> ToolOutput:
        """Look something up."""
        (tmp_path / "receipt.txt").write_text("Yours")
        return ToolOutput("hidden result", files=tmp_path / "receipt.txt")

    monkeypatch.setattr("treadle.serve.page.updates.IDLE_SECONDS", 0)
    provider.script(Say("", [use("look_up", key="hidden key")], thought="hidden thought"), "Found.")
    client = serve(tools=[look_up], options={"show_calls": False, "show_usage": False})
    seen = str(client.run(said("Find")))
    for path in ("chat", "view", "export", "result", "calls"):
        seen += client.get(path, params={"thread": "t", "call": "call_1"}).text
    assert "Found." in seen and "receipt.txt" in seen
    assert not re.search("hidden|look_up|[tT]okens", seen)
    assert client.get("file?thread=t&call=call_1").text == "Yours"


def test_a_slow_store_holds_up_only_the_chats_that_wait_for_it(serve, provider, monkeypatch):
    stuck, free, append = [], threading.Event(), Store.append
    threads = [f"slow{number}" for number in range(50)]

    def slow(store, name, *arguments):
        if "/slow" in name:
            stuck.append(name)
            assert free.wait(20)
        append(store, name, *arguments)

    monkeypatch.setattr(Store, "append", slow)
    provider.script("Quick.", *["Slow."] * len(threads))
    client = serve()
    with ExitStack() as streams:
        waiting = [
            streams.enter_context(client.following(said("Hi"), thread=thread, until="RUN_STARTED"))
            for thread in threads
        ]
        until(lambda: len(stuck) == len(threads))
        assert text(client.run(said("Hi"))) == "Quick."
        free.set()
        assert {text(list(rest)) for rest in waiting} == {"Slow."}


def test_a_rename_or_a_retry_that_waits_for_the_store_holds_up_no_other_chat(serve, provider, monkeypatch):
    provider.default = "Ok."
    client, stuck, free = serve(), [], threading.Event()
    threads = [f"slow{number}" for number in range(41)]  # more than the threads that Starlette shares out
    ends = {thread: client.run(said("Hi"), thread=thread)[-1]["metadata"] for thread in [*threads, "t"]}

    def slowed(method):
        def slow(store, name, *arguments, **options):
            if "/slow" in name:
                stuck.append(name)
                assert free.wait(20)
            return method(store, name, *arguments, **options)

        return slow

    def act(thread, **action):
        return client.post(f"act?thread={thread}", json=action).status_code

    monkeypatch.setattr(Store, "hold", slowed(Store.hold))
    monkeypatch.setattr(Store, "describe", slowed(Store.describe))
    with ThreadPoolExecutor(50) as pool:
        waiting = [pool.submit(act, thread, do="retry", **ends[thread]) for thread in threads]
        waiting.append(pool.submit(act, "slow0", do="rename", title="Late"))
        until(lambda: len(stuck) == len(waiting))
        assert act("t", do="rename", title="Soon") == act("t", do="retry", **ends["t"]) == 204
        assert client.get("static/main.js").is_success and not any(each.done() for each in waiting)
        free.set()
        assert {each.result() for each in waiting} == {204}


def test_saved_chats_can_be_read_while_another_process_locks_the_file(serve, provider):
    provider.default = "Ok."
    client = serve()
    client.run(said("Hi"))
    with closing(sqlite3.connect(open_store().database.location)) as other, ExitStack() as streams:
        other.execute("BEGIN IMMEDIATE")
        rest = streams.enter_context(client.following(said("Again"), until="RUN_STARTED"))
        assert client.threads(search="hi") == ["t"] and "Ok." in client.get("export?thread=t").text
        assert len(provider.requests) == 1
        other.rollback()
        assert text(list(rest)) == "Ok."
