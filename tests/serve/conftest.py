import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright
from serve.browsing import CHROMIUM
from serve.harness import TOKEN, Client, serving

from treadle import Agent, tool
from treadle.serve import app


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def gate():
    """Holds a reply open until it is set."""
    return threading.Event()


@pytest.fixture
def paid():
    return []


@pytest.fixture
def tools(paid):
    @tool(read_only=True)
    def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay a bill."""
        paid.append(amount)
        return f"Paid {amount}."

    return [add, pay]


@pytest.fixture
def serve(stack, provider, tools):
    """Serves an agent, by default one with `add` and `pay`, and gives a client of it."""

    def serve(agent=None, *, options=None, **changes):
        agent = agent or Agent(provider.model(price=(3, 15)), **{"tools": tools, **changes})
        address = stack.enter_context(serving(app(agent, token=TOKEN, **options or {})))
        return stack.enter_context(Client(address))

    return serve


@pytest.fixture(scope="module")
def browser():
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=offline)


@pytest.fixture
def new_page(browser):
    """Each is in a browser of its own. A script error or a breach of the content policy fails the test."""
    problems = []

    def new_page(**options):
        context = contexts.enter_context(browser.new_context(**options))
        context.set_default_timeout(15_000)
        context.on("weberror", lambda error: problems.append(error.error))
        context.on("console", lambda line: "Content Security" in line.text and problems.append(line.text))
        context.on("dialog", lambda dialog: dialog.accept())
        return context.new_page()

    with ExitStack() as contexts:
        yield new_page
    assert problems == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def visit(page, serve):
    def visit(on=page, **changes):
        client = serve(**changes)
        on.goto(f"{client.base_url}?token={TOKEN}")
        return client

    return visit
