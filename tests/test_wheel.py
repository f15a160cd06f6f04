"""One wheel, installed away from the checkout with each extra alone, does that extra's main job."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx2
import pytest
from fakes import documents
from fakes.provider import use
from local.tiny_model import write_model
from serve.harness import Client, said, text
from toolbox.stand_ins import Server, Services

ROOT = Path(__file__).parents[1]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),  # The packages may have to be downloaded.
    pytest.mark.skipif(not shutil.which("uv"), reason="uv is not installed"),
]


def run(*command, code=0):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == code and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done.stderr if code else done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run("uv", "build", "--python", sys.executable, "--out-dir", folder, ROOT)  # By way of the sdist.
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(autouse=True)
def installed(request, wheel, tmp_path, monkeypatch):
    """Each test is named after its extra, which is all that its `treadle` and `python` have."""
    extra = request.node.name.removeprefix("test_").replace("base", "")
    environment = tmp_path / "environment"
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    run("uv", "venv", "--python", sys.executable, environment)
    monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    run("uv", "pip", "install", f"{wheel}[{extra}]")
    monkeypatch.setenv("PATH", str(environment / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("PYTHONPATH", raising=False)
    yield
    shutil.rmtree(environment)


@pytest.fixture
def model(provider):
    return "-m", "chat:fake", "--base-url", provider.base_url


@pytest.fixture
def results(provider, model):
    """What the command tells a model that makes these calls."""

    def ask(calls, *options):
        provider.script(calls, "Done.")
        assert run("treadle", "--yes", *model, *options, "Go.") == "Done.\n"
        return provider.requests[-1].results

    return ask


def test_base(results, provider, model):
    assert {f"test_{extra}" for extra in EXTRAS} <= globals().keys()
    assert len(json.loads(run("uv", "pip", "list", "--format", "json"))) <= 25
    assert not Path(run("python", "-c", "import treadle; print(treadle.__file__)")).is_relative_to(ROOT)

    Path("notes.txt").write_bytes("Un café à Noël.\n".encode("cp1252"))
    product, found = results(
        [use("calculate", expression="48213 * 977"), use("search_files", pattern="noël")]
    )
    assert product == "47104101" and "notes.txt:1: Un café" in found

    Path("cases.jsonl").write_text(run("treadle", "chats", "export", "--format", "case"))
    provider.script("I cannot.")
    assert "0/1" in run("treadle", "eval", "cases.jsonl", *model, "--report", "report.html")
    assert "I cannot." in Path("report.html").read_text()

    Path("rows.csv").write_text("prompt\nHello\n")
    for extra, arguments in {
        "local": ["Go."],
        "tools": [*model, "-t", "web", "Go."],
        "data": [*model, "-t", "data", "Go."],
        "code": [*model, "--code", "Go."],
        "mcp": [*model, "--mcp", "python server.py", "Go."],
        "serve": ["serve", *model, "--port", "0"],
        "batch": ["batch", "rows.csv", "-o", "out.jsonl", *model],
    }.items():
        assert f"[{extra}]" in run("treadle", *arguments, code=2)


def test_local():
    """The weights are random, so all that shows is that they are converted and loaded, and give tokens."""
    write_model(Path.cwd())
    program = """
from treadle import Agent
print(Agent("local:.", settings={"max_tokens": 4}).run("Hello").usage.output_tokens)
"""
    assert int(run("python", "-c", program)) > 0


def test_tools(results, monkeypatch):
    story = "A pedal keeps the wheel turning for as long as a foot is on it. " * 5
    with Services() as services, Server(lambda _: (200, f"<article><p>{story}</p></article>")) as site:
        for name, value in (services.environment | {"TREADLE_FETCH_ALLOW": f"127.0.0.1:{site.port}"}).items():
            monkeypatch.setenv(name, value)
        calls = [
            use("search_web", query="pedal"),
            use("fetch_page", url=site.url),
            use("get_stock", ticker="META"),
        ]
        found, page, stock = results(calls, "-t", "web,stocks")
    assert "https://crafts.example/treadle" in found and page.startswith("A pedal keeps")
    assert "612.50 USD" in stock and "given a chart" in stock


def test_data(results):
    Path("sales.xlsx").write_bytes(documents.xlsx(Sales=[["region", "sum"], ["North", 100], ["South", 23]]))
    Path("report.pdf").write_bytes(documents.pdf("Sales rose.", password=""))
    Path("report.docx").write_bytes(documents.docx())
    total, moment, chart, pdf, word = results(
        [
            use("query_data", sql="SELECT sum(sum) FROM 'sales.xlsx'"),
            use("query_data", sql="SELECT TIMESTAMPTZ '2026-06-15 12:00:00+00'"),
            use("plot_data", sql="FROM 'sales.xlsx'"),
            use("read_file", path="report.pdf"),
            use("read_file", path="report.docx"),
        ]
    )
    assert "123" in total and "2026-06-1" in moment and "given a" in chart
    assert "Sales rose." in pdf and "Sales & costs" in word


def test_code(results):
    script = use("run_code", code='print(calculate(expression="6 * 7"))')
    assert results(script, "--code", "-t", "math") == ["42"]


def test_mcp(results):
    shutil.copy(ROOT / "tests/mcp_client/modern_server.py", "server.py")
    (squares,) = results(use("squares", count=4), "--mcp", "python server.py")
    assert re.findall(r"\d+", squares) == ["0", "1", "4", "9"]


def test_serve(provider, model):
    provider.script(use("calculate", expression="6 * 7"), "It is 42.")
    command = ["treadle", "serve", *model, "-t", "math", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            with Client(address) as client:
                assert text(client.run(said("6 times 7?"))) == "It is 42."
            with httpx2.Client(trust_env=False, follow_redirects=True) as browser:
                page = browser.get(address)
                parts = re.findall(r'(?:src|href)="([^":]+\.(?:js|css)[^"]*)"', page.text)
                assert parts and all(browser.get(page.url.join(part)).is_success for part in parts)
        finally:
            server.kill()
    assert provider.requests[-1].results == ["42"]


def test_batch(provider, model):
    provider.default = "Portugal."
    Path("rows.csv").write_text("city\nLisbon\nPorto\n")
    run("treadle", "batch", "rows.csv", "-o", "out.jsonl", "--template", "Where is {city}?", *model)
    assert ["Portugal." in line for line in Path("out.jsonl").read_text().splitlines()] == [True, True]


def test_otel():
    """The extra has only the API, so the program brings its own tracer."""
    program = """
from opentelemetry import trace
from treadle import Agent
from treadle.testing import ScriptedModel

class Tracer(trace.NoOpTracer):
    def start_span(self, name, *arguments, **options):
        print(name.split()[0])
        return trace.INVALID_SPAN

class Provider(trace.TracerProvider):
    def get_tracer(self, *arguments, **options):
        return Tracer()

trace.set_tracer_provider(Provider())
Agent(ScriptedModel(["Hi."])).run("Hello.")
"""
    assert run("python", "-c", program).split() == ["invoke_agent", "chat"]
