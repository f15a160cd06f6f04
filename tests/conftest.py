import asyncio
import os
import re

import pytest
from fakes.provider import FakeProvider

# Nothing in the environment may point a test at a real service, or lend it a key.
OUTSIDE = re.compile(
    r"_API_KEY$|_BASE_URL$|_API_BASE$|_ENDPOINT$"
    r"|^(OPENAI|ANTHROPIC|GOOGLE|GEMINI|AZURE|AWS|CLOUD_ML|OLLAMA|LLAMACPP|PUSHOVER|NTFY|DDGS|TREADLE|OTEL|LANGCHAIN|LANGSMITH|DBOS)_"
)
for name in [name for name in os.environ if OUTSIDE.search(name) and not name.startswith("HF_")]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def own_folders(tmp_path_factory, monkeypatch):
    """The user's chats and settings are out of reach. The cache is not, since it holds the model."""
    home = tmp_path_factory.mktemp("home")
    for kind in ("DATA", "CONFIG", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))


@pytest.fixture
def provider():
    with FakeProvider() as fake:
        yield fake


class Sync:
    name = "sync"

    def run(self, target, prompt, **options):
        return target.run(prompt, **options)

    def resume(self, chat, **options):
        return chat.resume(**options)

    def step(self, chat, prompt=None):
        return chat.step(prompt)

    def stream(self, target, prompt=None, on_event=lambda event: None, **options):
        events = []
        for event in target.stream(prompt, **options):
            events.append(event)
            on_event(event)
        return events


class Async:
    name = "async"

    def run(self, target, prompt, **options):
        return asyncio.run(target.arun(prompt, **options))

    def resume(self, chat, **options):
        return asyncio.run(chat.aresume(**options))

    def step(self, chat, prompt=None):
        return asyncio.run(chat.astep(prompt))

    def stream(self, target, prompt=None, on_event=lambda event: None, **options):
        async def collect():
            events = []
            async for event in target.astream(prompt, **options):
                events.append(event)
                on_event(event)
            return events

        return asyncio.run(collect())


@pytest.fixture(params=[Sync, Async], ids=["sync", "async"])
def driver(request):
    return request.param()
