import json
import subprocess
import sys

import pytest
from fakes.provider import Raw, Status, use
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from treadle import Agent, tool
from treadle.code import code_mode
from treadle.testing import ScriptedModel, call


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # The public setter works once in a process.
    return exporter.get_finished_spans


def look_up(name: str) -> str:
    with trace.get_tracer("app").start_as_current_span("query"):
        return "private result"


@pytest.mark.parametrize("capture", [False, True])
def test_spans_follow_the_conventions(driver, provider, spans, monkeypatch, capture):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", str(capture))
    provider.script(Status(500), use("look_up", name="private name"), "private answer")
    with trace.get_tracer("app").start_as_current_span("handler"):
        driver.run(
            Agent(provider.model("anthropic"), tools=[look_up], instructions="private rule"),
            "private question",
        )

    names = {span.context.span_id: span.name for span in spans()}
    assert [(span.name, span.parent and names[span.parent.span_id]) for span in spans()] == [
        ("chat fake", "invoke_agent"),
        ("chat fake", "invoke_agent"),
        ("query", "execute_tool look_up"),
        ("execute_tool look_up", "invoke_agent"),
        ("chat fake", "invoke_agent"),
        ("invoke_agent", "handler"),
        ("handler", None),
    ]
    failed, replied = spans()[0].attributes, spans()[1].attributes
    assert failed["error.type"] == "transient"
    assert (replied["gen_ai.provider.name"], replied["gen_ai.usage.input_tokens"]) == ("anthropic", 10)
    used = {name for span in spans() for name in span.attributes if name.startswith("gen_ai.")}
    assert used <= {value for name, value in vars(gen_ai_attributes).items() if name.startswith("GEN_AI")}
    recorded = "".join(span.to_json() for span in spans())
    for what in ("rule", "question", "name", "result", "answer"):
        assert (f"private {what}" in recorded) == capture


def test_a_scripts_calls_are_spans_inside_its_own(spans):
    model = ScriptedModel([call("run_code", code="look_up('a')"), "Done."])
    Agent(model, tools=[code_mode([look_up])]).run("Go.")
    names = {span.context.span_id: span.name for span in spans()}
    parents = {span.name: span.parent and names[span.parent.span_id] for span in spans()}
    assert parents["execute_tool look_up"] == "execute_tool run_code"
    assert parents["query"] == "execute_tool look_up"


def test_an_interrupt_ends_every_span(spans):
    def interrupt():
        raise KeyboardInterrupt

    child = Agent(ScriptedModel([call("interrupt")]), tools=[tool(interrupt)]).as_tool("child", "Helps.")
    with pytest.raises(KeyboardInterrupt):
        Agent(ScriptedModel([call("child", prompt="Go.")]), tools=[child]).run("Go.")
    failed = [span.name for span in spans() if not span.status.is_ok]
    assert failed == ["execute_tool interrupt", "invoke_agent", "execute_tool child", "invoke_agent"]


def test_a_program_loads_only_what_it_uses(provider):
    provider.script(use("add", a=1, b=2), "3.")
    program = f"""
import sys, treadle
print(*sorted(name for name in sys.modules if name.startswith("treadle")))
def add(a: int, b: int): return a + b
treadle.Agent("chat:x", base_url={provider.base_url!r}, tools=[add]).run("Sum?").output
print(*sys.modules)
"""
    bare, loaded = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()
    assert bare == "treadle"
    unused = {"opentelemetry", "asyncio", "genai_prices", "jsonschema_rs", "sqlite3", "rich", "mcp", "click"}
    assert unused.isdisjoint(loaded.split())


def test_a_span_has_all_that_its_attempt_spent_even_if_void(provider, spans):
    usage = {"input_tokens": 5, "cache_creation_input_tokens": 7, "cache_read_input_tokens": 11}
    usage |= {"output_tokens": 2, "iterations": [{"type": "compaction", "input_tokens": 100}]}
    for reason in "schema_enforcement_failed", "end_turn":
        reply = {"content": [{"type": "text", "text": "Hi."}], "stop_reason": reason, "usage": usage}
        provider.script(Raw([b"data: %b\n\n" % json.dumps(reply).encode()]))
    Agent(provider.model("anthropic")).run("Hello")
    names = ("input_tokens", "output_tokens", "cache_creation.input_tokens", "cache_read.input_tokens")
    counts = [[span.attributes[f"gen_ai.usage.{name}"] for name in names] for span in spans()[:-1]]
    assert counts == [[123, 2, 7, 11]] * 2
