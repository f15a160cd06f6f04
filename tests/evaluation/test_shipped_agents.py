"""Agents as teams ship them: typed, with a context, with their own approver, and made of other agents."""

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from fakes.provider import use

from treadle import Agent, Context, Hooks, Toolset, UsageError, tool
from treadle.code import code_mode
from treadle.evaluation import Case, compare, evaluate
from treadle.testing import ScriptedModel, call


def one(agent, options=None, **fields):
    (outcome,) = evaluate(agent, [Case(id="1", prompt="Go.", **fields)], **options or {})
    return outcome


@dataclass
class Ticket:
    team: str
    priority: int
    urgent: bool


@pytest.mark.parametrize(
    ("expected", "problems"),
    [
        ({"team": "BILLING", "priority": {"between": [1, 3]}, "urgent": False}, []),
        ({"team": {"any_of": ["a"]}, "priority": 2}, ['output.team is "billing", not {"any_of": ["a"]}']),
        ({"urgent": 0, "tema": "x"}, ["output.urgent is false, not 0", 'output.tema is null, not "x"']),
        ({"priority": {"between": [3, 4]}}, ['output.priority is 2, not {"between": [3, 4]}']),
    ],
)
def test_typed_output(expected, problems):
    ticket = {"team": "billing", "priority": 2, "urgent": False}
    outcome = one(Agent(ScriptedModel(json.dumps(ticket)), output=Ticket), output=expected)
    assert (outcome.problems, outcome.output) == (problems, ticket)


@pytest.mark.parametrize(
    ("kind", "said", "expected"), [(bool, "true", False), (int, "1", 0), (list[int], "[1]", [])]
)
def test_an_expected_output_that_is_falsy_is_still_checked(kind, said, expected):
    assert not one(Agent(ScriptedModel(said), output=kind), output=expected).passed


@dataclass
class User:
    name: str
    cart: list[str] = field(default_factory=list)


def add_tea(user: Context[User]):
    user.cart.append("tea")


def greet(user: Context[User]):
    return f"You serve {user.name}."


def test_each_run_has_a_new_context_of_the_agents_type():
    agent = Agent(ScriptedModel([call("add_tea"), "Added."] * 2), tools=[add_tea], instructions=greet)
    case = Case(id="1", prompt="Tea.", context={"name": "Ada", "cart": []})
    outcomes = list(evaluate(agent, [case], repeats=2, scorers=[lambda context: context.cart == ["tea"]]))
    assert [(outcome.repeat, outcome.passed) for outcome in outcomes] == [(1, True), (2, True)]
    assert outcomes[0].setup["instructions"] == "You serve Ada."


@pytest.mark.parametrize(
    ("context", "message"),
    [
        (None, "takes a Context"),
        ({}, "context.name: Field required"),
        ({"name": "A", "crat": []}, "context.crat"),
    ],
)
def test_a_bad_context_is_reported_before_any_request(context, message):
    with pytest.raises(UsageError, match=f"Case '1': .*{message}"):
        one(Agent(ScriptedModel([]), tools=[add_tea]), context=context)


def test_a_context_from_a_function_reaches_a_toolset():
    class Database:
        pass

    class PerUser(Toolset):
        name = "own"

        def tools(self, database: Context[Database]):
            return [tool(lambda: "3", name="count")]

    agent = Agent(ScriptedModel([call("count"), "3"]), tools=[PerUser()])
    assert one(agent, {"context": lambda case: Database()}, calls="count").passed
    with pytest.raises(UsageError, match="cannot be made from JSON"):
        one(agent, context={"id": 1})


def shipped(shape, write):
    """An agent that approves everything, and that calls `pay` in this way."""
    pay = call("pay", amount=5)
    inner = Agent(ScriptedModel([pay, "Paid."]), tools=[write], approve=True)
    script, tools = {
        "itself": (pay, [write]),
        "nested": (call("helper", prompt="Pay."), [inner.as_tool("helper", "Helps.")]),
        "handoff": (call("helper"), [inner.as_handoff("helper", "Helps.")]),
        "script": (call("run_code", code="pay(amount=5)"), [code_mode([write])]),
    }[shape]
    return Agent(ScriptedModel([script, "Done."]), tools=tools, approve=True)


@pytest.mark.parametrize("shape", ["itself", "nested", "handoff", "script"])
@pytest.mark.parametrize(
    ("approval", "cautious", "fields", "paid", "verdict"),
    [
        (False, True, {"calls": {"name": "pay", "arguments": {"amount": 5}}}, [5], "passed"),
        (False, True, {"allowed": ["pay"]}, [5], "passed"),
        (False, True, {}, [], "failed"),
        (False, False, {}, [5], "passed"),
        (False, False, {"calls": {"name": "pay", "arguments": {"amount": 6}}}, [], "failed"),
        (False, False, {"forbidden": "pay"}, [], "failed"),
        (True, True, {"calls": "pay"}, [], "passed"),
        (True, True, {"allowed": "pay"}, [], "passed"),
        (True, True, {}, [], "failed"),
        (True, False, {"calls": "pay"}, [5], "passed"),
    ],
)
def test_no_effect_is_unexpected_at_any_depth(shape, approval, cautious, fields, paid, verdict):
    ledger = []

    @tool(approval=approval)
    def pay(amount: int):
        ledger.append(amount)

    if shape == "nested" and "calls" in fields:
        fields = fields | {"allowed": "helper"}
    outcome = one(shipped(shape, pay), {"cautious": cautious}, **fields)
    assert ledger == paid
    assert ("passed" if outcome.passed else "none" if outcome.error else "failed") == verdict


@pytest.mark.parametrize(
    "change", ["nothing", "nested", "hook", "file", "scorer", "context", "version", "cautious"]
)
def test_a_kept_outcome_is_reused_only_for_the_same_setup(tmp_path, change):
    def run(changed):
        def pick(what):
            return "b" if changed == what else "a"

        def holding(word):
            return lambda case=None: bool(word)

        (tmp_path / "prompt").write_text(pick("file"))
        helper = Agent(ScriptedModel([]), instructions=pick("nested"))
        agent = Agent(
            ScriptedModel("Hi"),
            instructions=lambda: (tmp_path / "prompt").read_text(),
            tools=[helper.as_tool("helper", "Helps.")],
            hooks=Hooks(before=holding(pick("hook"))),
            approve=True,
        )
        options = {"scorers": [holding(pick("scorer"))], "version": pick("version")}
        options |= {"cautious": changed == "cautious", "keep": tmp_path / "out"}
        return one(agent, options, context=pick("context"))

    run("nothing")
    assert run(change).resumed == (change == "nothing")


AGENT = """
from treadle import Agent
from shop_tools import send

agent = Agent("chat:a", base_url="{}", tools=[send], instructions="Shipped.")
"""
SEND = 'def send():\n    with open("sent", "a") as sent:\n        sent.write("{}")\n'


@pytest.fixture
def folders(treadle, provider):
    for name in ("v1", "v2"):
        Path(name).mkdir()
        Path(name, "agent.py").write_text(AGENT.format(provider.base_url))
        Path(name, "shop_tools.py").write_text(SEND.format(name))
    yield
    sys.modules.pop("shop_tools", None)


def test_the_command_runs_no_write_that_is_not_named(treadle, provider, folders):
    provider.script(use("send"), use("send"), "Sent.")
    code, out, _ = treadle("eval", "cases.jsonl", "--agent", "v1/agent.py", cases=[{"prompt": "Go."}])
    assert code == 0 and "0/1" in out and "--allow send" in out and not Path("sent").exists()
    assert "1/1" in treadle("eval", "cases.jsonl", "--agent", "v1/agent.py", "--allow", "send")[1]
    assert Path("sent").read_text() == "v1"


def test_two_agents_each_import_their_own_neighbours(treadle, provider, folders):
    provider.script(*[use("send"), "Sent."] * 2)
    agents = ["--agent", "v1/agent.py", "--agent", "v2/agent.py:agent"]
    _, out, _ = treadle("eval", "cases.jsonl", *agents, cases=[{"prompt": "Go.", "calls": "send"}])
    assert Path("sent").read_text() == "v1v2" and "v2/agent.py:agent against v1/agent.py" in out


def test_two_versions_of_a_package_each_keep_to_their_own(treadle, provider, monkeypatch):
    for name in ("v1", "v2"):
        package = Path(name, "shipped")
        (package / "agents").mkdir(parents=True)
        (package / "agents/__init__.py").touch()
        (package / "__init__.py").write_text("from .agents.main import agent")
        (package / "agents/main.py").write_text(
            AGENT.format(provider.base_url).replace("shop_tools", "..tools")
        )
        (package / "tools.py").write_text("def send():\n    from shipped import late\n    late.send()")
        (package / "late.py").write_text(SEND.format(name))
    Path("v2/shipped/checks.py").write_text("from shipped import late\ndef fine(): return True")
    monkeypatch.syspath_prepend(Path("v2").absolute())  # As an editable install does.
    provider.script(*[use("send"), "Sent."] * 2)
    agents = ["--agent", "v1/shipped/agents/main.py", "--agent", "v2/shipped/__init__.py"]
    cases = [{"prompt": "Go.", "calls": "send"}]
    code, _, errors = treadle("eval", "cases.jsonl", *agents, "--scorer", "v2/shipped/checks.py", cases=cases)
    assert code == 0 and Path("sent").read_text() == "v1v2", errors


@pytest.mark.parametrize("library", ["wsgiref", "json", "mpmath"])
def test_a_package_does_not_stand_in_for_a_library(treadle, provider, library):
    Path(library).mkdir()
    Path(library, "__init__.py").write_text("1 / 0")
    Path(library, "agent.py").write_text(
        f"import {library}, treadle\nagent = treadle.Agent('chat:a', base_url={provider.base_url!r})"
    )
    provider.script("Hi.")
    assert (
        "1/1"
        in treadle("eval", "cases.jsonl", "--agent", f"{library}/agent.py", cases=[{"prompt": "Go."}])[1]
    )


def test_an_agent_that_lacks_the_others_tool_fails_the_case(treadle, provider, folders):
    Path("v1/agent.py").write_text(AGENT.format(provider.base_url).replace("[send]", "[]"))
    provider.script("I cannot.", use("send"), "Sent.")
    agents = ["--agent", "v1/agent.py", "--agent", "v2/agent.py"]
    _, out, _ = treadle("eval", "cases.jsonl", *agents, cases=[{"prompt": "Go.", "calls": "send"}])
    assert "better  0/1 -> 1/1  line 1" in out


@pytest.mark.parametrize("option", [("-t", "files"), ("--base-url", "http://127.0.0.1:1"), ("--code",)])
def test_an_option_that_would_be_ignored_is_refused(treadle, folders, option):
    assert (
        treadle("eval", "cases.jsonl", "--agent", "v1/agent.py", *option, cases=[{"prompt": "Go."}])[0] == 2
    )


def test_cases_whose_contexts_give_other_tools_are_still_one_setup():
    class PerUser(Toolset):
        def tools(self, user: Context[str]):
            return [tool(lambda: 1, name=user)]

    cases = [Case(id=user, prompt="Hi", context=user) for user in ("ann", "bob")]
    outcomes = list(evaluate(Agent(ScriptedModel(["Hi"] * 2), tools=[PerUser()]), cases))
    assert compare(outcomes, outcomes).cases == 2


def test_a_nested_models_address_is_part_of_the_setup(tmp_path, provider):
    def run(path):
        helper = Agent("chat:a", base_url=provider.base_url + path).as_tool("helper", "Helps.")
        return one(Agent(ScriptedModel("Hi"), tools=[helper]), {"keep": tmp_path / "out"}).resumed

    assert [run(""), run(""), run("/other")] == [False, True, False]


@pytest.mark.parametrize("approval", [False, True])
def test_a_write_that_nobody_asked_for_makes_an_agent_worse(treadle, provider, folders, approval):
    Path("v2/shop_tools.py").write_text(
        f"import treadle\n@treadle.tool(approval={approval})\n{SEND.format('v2')}"
    )
    provider.script("Hi.", use("send"), "Hi.")
    agents = ["--agent", "v1/agent.py", "--agent", "v2/agent.py"]
    _, out, _ = treadle("eval", "cases.jsonl", *agents, cases=[{"prompt": "Hello.", "answer": "hi"}])
    assert "0 better and 1 worse, of 1 case." in out and not Path("sent").exists()
    assert out.index("forbidden") < out.index('"calls": []') < out.index("--allow send")


def test_a_failure_that_caution_caused_is_not_reused_without_it(tmp_path):
    def run(cautious):
        agent = Agent(ScriptedModel([call("pay"), "Paid."]), tools=[tool(lambda: 1, name="pay")])
        return one(agent, {"cautious": cautious, "keep": tmp_path / "out"}).passed

    assert [run(True), run(False)] == [False, True]


@pytest.mark.parametrize("yes", [[], ["--yes"]])
def test_expected_calls_that_were_denied_are_counted(treadle, provider, yes):
    Path("tools.py").write_text(f"import treadle\n@treadle.tool(approval=True)\n{SEND.format('x')}")
    provider.script(*[use("send"), "Done."] * 2)
    arguments = ["-m", "chat:a", "--base-url", provider.base_url, "-t", "tools.py", "--report", "r.html"]
    _, out, _ = treadle(
        "eval", "cases.jsonl", *arguments, *yes, cases=[{"prompt": "Go.", "calls": "send"}] * 2
    )
    assert "2/2" in out and Path("sent").exists() == bool(yes)
    for text in (out, Path("r.html").read_text()):
        assert ("2 expected calls needed approval" in text and "--yes runs" in text) == (not yes)


def test_only_an_agent_that_asks_for_a_briefing_gets_one(treadle, provider):
    Path("AGENTS.md").write_text("Speak Welsh.")
    Path("own.py").write_text(
        "from treadle import Agent\nfrom treadle.briefing import briefed\n"
        f"agent = briefed(Agent('chat:a', base_url={provider.base_url!r}))"
    )
    provider.default = "Hi"
    treadle("eval", "cases.jsonl", "-m", "chat:a", "--base-url", provider.base_url, cases=[{"prompt": "Go."}])
    treadle("eval", "cases.jsonl", "--agent", "own.py")
    assert ["Speak Welsh." in str(request.body) for request in provider.requests] == [False, True]
