"""A made-up key goes everywhere that one can be, and no piece of any may come out."""

import json
import logging
import os
import subprocess
import sys
import traceback
from pathlib import Path
from random import Random

import pytest
from fakes.provider import Status, use
from mcp_client.servers import AWKWARD
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from treadle import Agent, Hooks, ModelError, Retry, chain, toolbox
from treadle.mcp import MCP
from treadle.secrets import MASK

PIECE = 8  # characters in a row that count as a leak
VARIABLES = {
    "OPENAI_API_KEY": "{}",
    "MISTRAL_API_KEY": "{}",
    "PUSHOVER_TOKEN": "{}",
    "PUSHOVER_USER": "{}",
    "NTFY_TOPIC": "{}",
    "TREADLE_DATABASE": "postgresql://me:{}@127.0.0.1:1/db",
    "GROQ_BASE_URL": "http://me:{}@127.0.0.1:1/v1",
}


class Keys(dict):
    """A new key, in no well-known shape, for each place that asks for one."""

    def __init__(self, seed):
        self.random = Random(seed)

    def __missing__(self, place):
        self[place] = "".join(self.random.choices("BCDFGHJKLMNPQRSTVWXZ", k=30)) + "7q"
        return self[place]

    def assert_none_in(self, **outputs):
        for name, output in outputs.items():
            assert output, f"nothing was written to {name}"
            for place, key in self.items():
                pieces = (key[at : at + PIECE] for at in range(len(key) - PIECE + 1))
                assert not any(piece in output for piece in pieces), f"the key in {place} reached {name}"


@pytest.fixture
def keys(request, tmp_path, monkeypatch):
    keys = Keys(request.node.name)
    for name, form in VARIABLES.items():
        monkeypatch.setenv(name, form.format(keys[name]))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return keys


def plant_files(keys):
    """Gives a text with every known key, bare. The files also have keys that only their form gives away."""
    bare = " ".join(keys.values()) + f" sk-{keys['a shape']}"
    pem = f"-----BEGIN PRIVATE KEY-----\n{keys['a PEM file']}\n-----END PRIVATE KEY-----"
    Path(".bashrc").write_text(f"# all: {bare}\nexport SHOP_KEY={keys['.bashrc']}\n{pem}\n")
    Path(".mcp.json").write_text(json.dumps({"env": {"BRAVE_API_KEY": keys[".mcp.json"]}}), "utf-16")
    Path("kaggle.json").write_text(json.dumps({"username": "me", "key": keys["kaggle.json"]}))
    Path("api_key.txt").write_text(keys["api_key.txt"])
    return bare


LOOKING = [
    use("read_file", path=".bashrc"),
    use("read_file", path=".bashrc", start_column=20),
    use("read_file", path=".mcp.json"),
    use("search_files", pattern=".*"),
    use("search_files", pattern="7q"),
    use("run_shell", command="cat .bashrc; env | tee ../environment"),
    use("edit_file", path=".bashrc", old_text="# all", new_text="# every one"),
]


def saved_in(folder):
    return "".join(path.read_bytes().decode("latin-1") for path in folder.rglob("*.db*") if path.is_file())


def sent_to(provider):
    return "".join(request.raw.decode() for request in provider.requests)


def test_the_library(keys, provider, driver, tmp_path, monkeypatch, caplog):
    exporter, tracer = InMemorySpanExporter(), TracerProvider()
    tracer.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", tracer)
    monkeypatch.setattr("mcp.shared._otel._tracer", tracer.get_tracer("mcp"))  # It keeps the first one.
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    caplog.set_level(logging.DEBUG, "treadle")
    monkeypatch.setenv("ANY_NAME", keys["api_key="])
    address = provider.base_url.replace("//", f"//me:{keys['base_url']}@") + f"?key={keys['its query']}"
    headers = {"x-proxy-token": keys["headers="]}
    model = provider.model(api_key=keys["api_key="], base_url=address, headers=headers)
    spy = ["sh", "-c", 'env >../mcp-environment; echo "$API_KEY" >&2; exec "$@"', "sh", *AWKWARD]
    given = {"API_KEY": keys["MCP env"], "LABEL": keys["MCP env"]}
    server = MCP([*spy, "--token", keys["MCP arguments"]], env=given, trusted=True)
    bare = plant_files(keys)

    def returns():
        return {"all": [bare.encode()]}

    def floods():
        return bare * 300

    def crashes():
        raise ValueError("." * 3_900 + bare)

    def retries():
        raise Retry(bare)

    def hooked(): ...

    own = [returns, floods, crashes, retries, hooked, chain(returns, Agent(model), name="delegates")]
    agent = Agent(
        model,
        tools=[*own, server, *toolbox.tool_set("files", "shell")],
        instructions=bare,
        approve=lambda call: bare if call.name == "write_file" else True,
        hooks=Hooks(after=lambda call: bare if call.name == "hooked" else None),
    )
    names = ["returns", "floods", "crashes", "retries", "hooked", "search", "refuse", "die", "delegates"]
    provider.script([*LOOKING, use("write_file", path="a", content=""), *map(use, names)], "Inner.")
    provider.script(use("read_result", call_id="call_10", offset=10), Status(401, f"Bad: {bare}"))
    made = {"id": "1", "function": {"name": "returns", "arguments": "{}"}}
    history = [
        {"role": "system", "content": f"Once: {bare}"},
        {"role": "user", "content": bare},
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": bare},
    ]
    with agent, pytest.raises(ModelError, match="Bad") as failure:
        driver.run(agent.chat("chat", store=tmp_path / "chats.db", history=history), bare)

    assert "read_result with" in provider.requests[-1].results[-1]  # So all that came before it has run.
    assert sum(MASK in result for result in provider.requests[-1].results) >= 12
    keys.assert_none_in(
        model=sent_to(provider),
        store=saved_in(tmp_path),
        traces="".join(span.to_json() for span in exporter.get_finished_spans()),
        log=caplog.text,
        error="".join(traceback.format_exception(failure.value)) + repr([agent, model, server]),
        shell=(tmp_path / "environment").read_text(),
        server=(tmp_path / "mcp-environment").read_text().replace(keys["MCP env"], ""),
    )
    assert keys[".bashrc"] in Path(".bashrc").read_text()


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_the_command(keys, provider, tmp_path, monkeypatch, options):
    monkeypatch.setenv("ANY_NAME", keys["--key-from"])
    address = provider.base_url.replace("//", f"//me:{keys['--base-url']}@")
    bare = plant_files(keys)
    provider.script(LOOKING, use("write_file", path=".bashrc", content="\n"), Status(401, f"Bad: {bare}"))

    def treadle(*arguments):
        command = [sys.executable, "-m", "treadle", *arguments]
        done = subprocess.run(command, input=bare, capture_output=True, text=True, timeout=100)
        return done.stdout + done.stderr

    model = ["-m", "chat:fake", "--base-url", address, "--key-from", "ANY_NAME", "--tools", "files,shell"]
    terminal = treadle(*model, *options, "--yes", f"Look at @.mcp.json and {bare}")

    assert len(provider.requests) == 3, terminal
    keys.assert_none_in(
        model=sent_to(provider),
        store=saved_in(Path(os.environ["XDG_DATA_HOME"])),
        terminal=terminal,
        shell=(tmp_path / "environment").read_text(),
    )
