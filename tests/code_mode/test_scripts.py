"""What a script can do, what it cannot, and what the model is told."""

import asyncio
import subprocess
import sys
import threading
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

import pytest
from code_mode.shop import Shop, agent_for, outcome
from mcp_client.servers import MODERN
from pydantic import BaseModel, Field

from treadle import (
    Agent,
    Context,
    Hooks,
    Image,
    Tool,
    ToolFinished,
    Toolset,
    ToolStarted,
    UsageError,
    chain,
    secrets,
    tool,
)
from treadle.code import code_mode
from treadle.mcp import MCP
from treadle.testing import ScriptedModel, call
from treadle.timeline import Timeline


def test_inner_calls_give_values_and_events_and_stay_out_of_the_context(driver):
    shop = Shop()
    agent = agent_for(shop.tools, "orders = [get_order(n) for n in (1, 2)]\npay(2, amount=3)\norders[1]")
    *events, result = driver.stream(agent, "Go.")
    script, *made = result.calls
    assert [call.name for call in made] == ["get_order", "get_order", "pay"]
    assert script.result == {"id": 2, "total": 3.0, "due": "2027-01-02", "tags": ["a"]}
    inner = [(type(e), e.call.name) for e in events if e.parent == script.id == getattr(e, "call", e).script]
    assert inner == [
        (kind, name) for name in ("get_order", "get_order", "pay") for kind in (ToolStarted, ToolFinished)
    ]
    records = Timeline(result.chat.log).calls[script.id].nested
    assert [record.call.arguments for record in records] == [{"id": 1}, {"id": 2}, {"id": 2, "amount": 3}]
    last = agent.models[0].requests[-1]
    assert [spec.name for spec in last.tools] == ["run_code"] and "receipt" not in repr(last.messages)


@pytest.mark.parametrize(
    "value",
    [None, "", "7", '"a"', "[1]", 7, 2**70, 1.0, False, [], {"a\\\n": ["雪"]}, "x" * 200_000],
    ids=lambda value: repr(value)[:12],
)
def test_a_value_keeps_its_type_and_size(value):
    def give():
        return value

    script = "v = give()\n[len(v) if isinstance(v, str) else 0, repr(v)[:50]]"
    assert outcome([give], script).result == [len(value) if isinstance(value, str) else 0, repr(value)[:50]]


def test_the_model_sees_signatures_with_return_types():
    class Line(BaseModel):
        unit_price: float = Field(alias="unitPrice", description="In cents")
        parts: list["Line"]

    def lines(kind: Literal["new", "old"] | None = None) -> Iterator[Line]:
        yield Line(unitPrice=2, parts=[])

    description = code_mode([*Shop().tools, lines]).description
    assert "def get_order(id: int) -> Order\n  # One order.\n" in description
    assert "{'id': int, 'total': float, 'due': str, 'tags': list[str]})  # due: (date)" in description
    assert (
        "def pay(id: int, amount: float = 1.0) -> str\n  # Pay an order.\n  # amount: In euros."
        in description
    )
    assert "def lines(kind: Literal['new', 'old'] | None = None) -> list[Line]" in description
    assert outcome([lines], "lines()[0]['unit_price']").result == 2


class Point(NamedTuple):
    x: int
    y: int = 0


class Route(TypedDict):
    stops: list[Point]
    fares: dict[int, Decimal]
    back: NotRequired["Route"]


def test_the_types_shown_are_those_of_the_values_given():
    async def route() -> Route | None:
        return {"stops": [Point(1)], "fares": {2: Decimal("1.10")}}

    description = code_mode([route]).description
    assert "{'stops': list[Point], 'fares': dict[str, str], 'back': NotRequired[Any]}" in description
    assert outcome([route], "r = route()\nassert r\n[r['stops'][0]['y'], r['fares']['2']]").result == [
        0,
        "1.10",
    ]


def test_every_module_that_the_model_is_told_of_imports():
    modules = code_mode([]).description.partition("Import only: ")[2].partition(".")[0].split()
    assert (
        len(modules) > 15 and outcome([], "".join(f"import {name}\n" for name in modules) + "1").result == 1
    )


def test_names_that_python_cannot_spell_or_already_has():
    schema = {
        "properties": {"dry-run": {"type": "boolean"}, "from": {"type": "string"}},
        "required": ["from"],
    }
    tools = [
        Tool.from_schema({"name": name, "parameters": schema}, lambda **given: given)
        for name in ("a-b", "a_b", "sum", "import")
    ]
    script = "[a_b_('x', dry_run=True), a_b(from_='y'), sum_('z'), import_('w'), sum([1, 2])]"
    assert outcome(tools, script).result == [
        {"from": "x", "dry-run": True},
        {"from": "y"},
        {"from": "z"},
        {"from": "w"},
        3,
    ]


def test_arguments_may_be_built_from_the_types_shown():
    class Item(BaseModel):
        sku: str
        count: int = 1

    def order(items: list[Item]) -> int:
        return sum(item.count for item in items)

    assert outcome([order], "f = order\nf([Item(sku='a', count=2), {'sku': 'b'}])").result == 3


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("pay('two')", "Expected `int`"),
        ("pay()", "missing-argument"),
        ("get_order(1)['totl']", 'did you mean "total"'),
        ("refund(1)", "`refund` used when not defined"),
        ("import numpy", "numpy"),
        ("pay(", "syntax"),
    ],
)
def test_a_script_is_checked_before_anything_runs(line, told):
    shop = Shop()
    content = outcome(shop.tools, f"pay(1)\n{line}").content
    assert f"line 2, `{line}`" in content and told in content and "Nothing was changed." in content
    assert not shop.paid


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("list(map(str, filter(None, [0, 1])))", ["1"]),
        ("format(7, '03d')", "007"),
        ("import re\nre.match('a+', 'aab').group()", "aa"),
        ("1 if get_order(1) else 0", 1),
        ("[next(n for n in (1, 2) if n > 1), next((n for n in 'é'\n if not n), 0)]", [2, 0]),
        ("any(get_order(n) for n in (1, 2))", True),
        ("', '.join(pay(n) for n in (1, 2))", "receipt 1, receipt 2"),
        ("```python\n1 + 1\n```", 2),
    ],
)
def test_everyday_python_runs(script, value):
    assert outcome(Shop().tools, script).result == value


@pytest.mark.parametrize(
    "script",
    [
        "any(pay(n) for n in (1, 2))",
        "for receipt in (pay(n) for n in (1, 2)):\n    break",
        "def a(n):\n    return b(n)\ndef b(n):\n    return pay(n)\nnext(n for n in (1, 2) if a(n))",
    ],
)
def test_a_generator_makes_no_write_that_python_would_not(script):
    shop = Shop()
    assert "Write it as a for loop" in outcome(shop.tools, script).content and not shop.paid


def test_a_function_that_is_called_directly_is_sent_to_a_script():
    agent = Agent(ScriptedModel([call("pay", id=1), "Done."]), tools=[code_mode(Shop().tools)])
    assert "only from a script, so use run_code" in agent.run("Go.").calls[0].content


def test_what_the_checker_cannot_see_meets_the_schema():
    shop = Shop()
    script = "import json\npay(json.loads('[1]'))"
    assert "bad arguments, so it was not run" in outcome(shop.tools, script).content
    assert "ValueError" in outcome(shop.tools, "pay(1, float('nan'))").content and not shop.paid


def test_an_error_gives_the_line_the_cause_and_the_effects_and_a_rerun_must_ask():
    shop, script = Shop(), "for n in (1, 2, 0):\n    print('at', n)\n    pay(2 // n)"
    result = agent_for(shop.tools, script, "pay(7)\npay(2)", approve=True).run("Go.")
    content = result.calls[0].content
    assert "line 3, `pay(2 // n)`: ZeroDivisionError" in content and "at 0" in content
    assert content.endswith("(2):\n- pay(id=2)\n- pay(id=1)")
    assert shop.paid == [2, 1, 7] and [(c.name, c.may_have_run) for c in result.pending] == [("pay", True)]


def test_a_long_list_of_effects_is_paged_and_not_dropped():
    agent = Agent(
        ScriptedModel(
            [call("run_code", code="for n in range(300):\n    pay(n)\nassert False"), "Done."], window=4000
        ),
        tools=[code_mode(Shop().tools)],
    )
    result = agent.run("Go.")
    assert "read_result" in result.calls[0].content
    assert Timeline(result.chat.log).calls[result.calls[0].id].finished.whole.endswith("- pay(id=299)")


def test_a_failure_can_be_caught_and_a_swallowed_write_is_still_told():
    def ship(id: int) -> None:
        raise ConnectionError("no route")

    script = """for f in (get_order, ship):
    try:
        f(-1)
    except RuntimeError as e:
        print(str(e)[:50])
'all well'"""
    lines = outcome([*Shop().tools, ship], script).content.split("\n")
    assert lines[0] == "get_order(id=-1) failed: there is no such order." and lines[2] == "all well"
    assert lines[3].startswith("[ship(id=-1): ConnectionError: no route Its outcome is unknown")


def test_files_and_the_environment_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_NOTE", "kept from scripts")
    (note := tmp_path / "note.txt").write_text("kept from scripts")
    for script in (
        f"open({str(note)!r}).read()",
        f"from pathlib import Path\nPath({str(note)!r}).write_text('')",
        "import os\nos.getenv('SHOP_NOTE')",
        "import socket",
    ):
        failed = outcome([], script)
        assert failed.error and "kept from" not in failed.content
    assert note.read_text() == "kept from scripts"


@pytest.mark.parametrize(
    ("script", "limits", "told"),
    [
        ("while True:\n    pass", {"max_seconds": 0.1}, "TimeoutError"),
        (
            "while True:\n    try:\n        print('a')\n    except BaseException:\n        pass",
            {"max_seconds": 0.1},
            "TimeoutError",
        ),
        ("import time\ntime.sleep(31)", {}, "sleep for over 30 s"),
        ("len('a' * 10**9)", {}, "MemoryError"),
        ("def f():\n    f()\nf()", {}, "RecursionError"),
        (
            "while True:\n    try:\n        get_order(1)\n    except BaseException:\n        pass",
            {"max_calls": 5},
            "limit of 5 calls",
        ),
        ("print('a' * 500)", {"max_output": 100}, "other 401 printed characters are left out"),
        ("'a' * 500", {"max_output": 100}, "other 400 characters are left out"),
        ("x = []\nfor _ in range(40):\n    x = [x, x]\nx", {"max_memory": 10**7}, "too large"),
        (
            "x = []\nfor _ in range(900):\n    x = [x]\nx",
            {},
            "nested too deeply",
        ),
        ("#" * 300_000, {}, "longer than 200,000"),
    ],
    ids=range(11),
)
def test_limits(script, limits, told):
    shop = Shop()
    assert told in outcome(shop.tools, script, limits=limits).content and len(shop.read) <= 5


def test_a_cancel_does_not_wait_for_a_computation(driver):
    chat = agent_for(Shop().tools, "get_order(1)\nwhile True:\n    pass", limits={"max_seconds": 1e6}).chat()

    def cancel_soon(event):
        if isinstance(event, ToolFinished):
            threading.Timer(0.05, chat.cancel).start()

    assert driver.stream(chat, "Go.", cancel_soon)[-1].stop_reason == "cancelled"


def test_gathered_reads_overlap_and_writes_keep_their_order(driver):
    together, shop = threading.Barrier(3, timeout=20), Shop()

    @tool(read_only=True)
    def look(n: int) -> int:
        together.wait()
        return n * 2

    script = """import asyncio
async def one(n: int) -> int:
    return await look(n)
tasks = [look(n) for n in range(2)]
tasks.append(look(2))
first = await asyncio.gather(*tasks)
pay(len("é") + 8); second = await asyncio.gather(look(3), one(4), one(5))
await asyncio.gather(*(pay(n) for n in first))
[*first, *second]"""
    result = driver.run(agent_for([look, *shop.tools], script), "Go.")
    assert result.calls[0].result == [0, 2, 4, 6, 8, 10] and shop.paid == [9, 0, 2, 4]


def test_a_call_that_is_never_awaited_is_an_error():
    shop = Shop()
    assert (
        "pay was never awaited" in outcome(shop.tools, "import asyncio\nx = asyncio.gather(pay(1))").content
    )
    assert not shop.paid


def test_hooks_context_and_async_tools_work_as_for_any_call(driver):
    async def greet(name: str, user: Context[str]) -> str:
        await asyncio.sleep(0)
        return f"{user} greets {name}"

    def before(call):
        return {"name": "Bo"} if call.name == "greet" else call.name != "pay"

    shop, hooks = Shop(), Hooks(before=before, after=lambda call: [call.result] if call.script else None)
    script = "try:\n    pay(1)\nexcept RuntimeError:\n    pass\ngreet('Al')"
    agent = agent_for([greet, *shop.tools], script, hooks=hooks)
    assert driver.run(agent, "Go.", context="Cy").calls[0].result == ["Cy greets Bo"] and not shop.paid
    with pytest.raises(UsageError, match="Pass context="):
        agent.run("Go.")


def test_nested_agents_and_chains_are_functions_too():
    class Verdict(BaseModel):
        fair: bool

    def double(n: int) -> int:
        return 2 * n

    judge = Agent(ScriptedModel(['{"fair": true}']), output=Verdict).as_tool("judge", "Judge a claim.")
    tools = [judge, chain(double, double, name="quadruple")]
    assert "def judge(prompt: str) -> Verdict" in code_mode(tools).description
    result = agent_for(tools, "judge('Is it?')['fair'] and quadruple(2) + 1").run("Go.")
    assert result.calls[0].result == 9 and len(Timeline(result.chat.log).usages) == 3


def test_arguments_that_suit_the_schema_pass_the_checker():
    def record(amounts: list[float], details: dict[str, Any]) -> int:
        return len(amounts) + len(details)

    script = "ids: list[int] = [1, 2]\nrecord(ids, get_order(1))"
    assert outcome([record, *Shop().tools], script).result == 6


def test_an_mcp_tool_is_typed_asks_and_gives_its_structured_content():
    with agent_for([MCP(MODERN)], "sum(squares(4)['result'])") as agent:
        description = agent.list_tools()[0].description
        assert "{'result': list[int]}" in description and "def squares(count: int) -> " in description
        chat = agent.chat()
        chat.approve(chat.run("Go.").pending[0])
        assert chat.resume().calls[0].result == 14


def test_toolsets_are_asked_when_needed_and_closed():
    class Changing(Toolset):
        name, offered, closed = "shop", (), False

        def tools(self):
            return self.offered

        def close(self):
            self.closed = True

    changing = Changing()
    with agent_for([changing], "pay(1)") as agent:
        assert "def pay" not in agent.list_tools()[0].description
        changing.offered = Shop().tools
        assert agent.run("Go.").calls[0].result == "receipt 1"
    assert changing.closed


def test_very_many_tools_are_searched():
    filler = [
        tool(lambda n: n, name=f"report_{n}", description=f"Make the report of branch {n}.")
        for n in range(600)
    ]
    agent = agent_for([*filler, *Shop().tools], "find_functions('one order')", "get_order(2)['total']")
    found, total = (call for call in agent.run("Go.").calls if not call.script)
    assert len(agent.list_tools()[0].description) < 6000
    assert "Order = TypedDict(" in found.result and "def get_order(" in found.result and total.result == 3


def test_a_secret_reaches_neither_the_script_nor_the_log():
    secret = 'tango"7-uniform-victor-93'
    secrets.remember(secret)
    result = agent_for([tool(lambda: {"key": secret}, name="settings")], "settings()['key'][::-1]").run("Go.")
    assert result.calls[0].error is None and "rotciv" not in result.calls[0].content
    assert "victor" not in Timeline(result.chat.log).calls[result.calls[0].id].nested[0].call.content


def test_pictures_reach_the_model():
    picture = Image(b"\x89PNG\r\n\x1a\n")
    assert outcome([tool(lambda: picture, name="snap")], "snap()").images == (picture,)


@pytest.mark.parametrize(
    ("misuse", "told"),
    [
        (lambda: code_mode(print), "takes a list"),
        (lambda: code_mode([], max_calls=0), "max_calls must be"),
        (lambda: code_mode([Agent(ScriptedModel([])).as_handoff("a", "b")]), "cannot hand off"),
        (lambda: chain(code_mode([]), str.upper), "step of a chain"),
        (lambda: code_mode([])("1"), "an agent's own tool"),
    ],
)
def test_misuse(misuse, told):
    with pytest.raises(UsageError, match=told):
        misuse()


def test_the_sandbox_loads_only_when_a_script_runs():
    program = "import sys, treadle.code as c; c.code_mode([]); sys.exit('pydantic_monty' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
