import threading
from contextlib import ExitStack

import pytest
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
