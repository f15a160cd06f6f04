"""Tools that are not plain functions: wrapped, variadic, lazy, or typed for a checker alone."""

import functools
import sqlite3
import sys
import threading

import pytest

from treadle import Agent, Context, Tool, UsageError, chain, tool
from treadle.testing import ScriptedModel, call


def agent_calling(function, **arguments):
    return Agent(ScriptedModel([call(tool(function).name, **arguments), "Done."]), tools=[function])


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


def delete(account: str, path: str, key: str = ""):
    return f"{account} {path} {key}"


@pytest.mark.parametrize("wrap", [logged, functools.cache, functools.partial, lambda f: logged(logged(f))])
def test_a_wrapped_tool_keeps_its_options(wrap):
    inner = tool(delete, name="remove", description="Removes.", approval=True, timeout=9)
    assert tool(wrap(inner)).options == inner.options
    assert agent_calling(wrap(inner), account="a", path="b").run("Go.").stop_reason == "approval"
    assert tool(wrap(inner), approval=False).approval is False


@pytest.mark.parametrize("wrap", [logged, lambda f: functools.update_wrapper(f, delete)])
def test_what_a_partial_has_bound_stays_hidden_under_a_wrapper(wrap):
    function = wrap(functools.partial(delete, "mine", key="secret"))
    assert list(tool(function).parameters["properties"]) == ["path"]
    assert agent_calling(function, path="b").run("Go.").calls[0].result == "mine b secret"


def test_a_predicate_that_names_a_hidden_parameter_asks():
    guarded = tool(functools.partial(delete, "live"), approval=lambda account: account == "live")
    assert agent_calling(guarded, path="b").run("Go.").stop_reason == "approval"


def test_one_name_for_two_different_tools_is_refused():
    first, second = Agent(ScriptedModel([])), Agent(ScriptedModel([]))
    for tools in [delete, tool(delete, approval=True)], [first.as_tool("a", "A."), second.as_tool("a", "A.")]:
        with pytest.raises(UsageError, match="Two tools"):
            Agent(ScriptedModel([]), tools=tools)
    assert len(Agent(ScriptedModel([]), tools=[delete, tool(delete)]).list_tools()) == 1


def test_star_args_are_a_list():
    def total(start: int, *numbers: int, scale: int = 1):
        return (start + sum(numbers)) * scale

    assert tool(total).parameters["properties"]["numbers"]["items"] == {"type": "integer"}
    assert agent_calling(total, start=1, numbers=[2, 3], scale=2).run("Go.").calls[0].result == 12
    assert agent_calling(total, start=1).run("Go.").calls[0].result == 1


def test_a_method_under_another_decorator_is_bound():
    class Shop:
        @tool
        @functools.cache  # noqa: B019
        def price(self, item: str):
            return 3

        def __call__(self): ...

    assert agent_calling(Shop().price, item="tea").run("Go.").calls[0].result == 3
    assert tool(Shop()).description == ""


def count():
    yield from (1, 2)


async def acount():
    for number in count():
        yield number


async def returns_acount():
    return acount()


@pytest.mark.parametrize(
    "function", [count, acount, returns_acount, chain(count, lambda ns: (n for n in ns))]
)
def test_a_generator_is_read(driver, function):
    [counted] = driver.run(agent_calling(function), "Go.").calls
    assert (counted.result, counted.content) == ([1, 2], "[1,2]")


def test_a_generator_runs_under_its_timeout(driver):
    release = threading.Event()

    @tool(timeout=0.05)
    def hang():
        yield release.wait(20)

    [hung] = driver.run(agent_calling(hang), "Go.").calls
    release.set()
    assert "timed out" in hung.content


def test_a_cursor_is_read_on_its_own_thread_and_its_rows_have_their_columns(driver):
    database = []

    def query():
        database.append(sqlite3.connect(":memory:"))
        database[0].row_factory = sqlite3.Row
        try:
            yield from database[0].execute("select 1 as a, 'x' as b")
        finally:
            database[0].close()

    assert driver.run(agent_calling(query), "Go.").calls[0].content == '[{"a":1,"b":"x"}]'


def test_a_result_that_cannot_be_shown_is_an_error_that_says_the_tool_ran():
    class Receipt:
        def __str__(self):
            raise RuntimeError

    [paid] = agent_calling(lambda: Receipt()).run("Go.").calls
    assert "The tool ran, but its result cannot be written as text (RuntimeError" in paid.content


LAZY = ["from __future__ import annotations", *[""] * (sys.version_info >= (3, 14))]


@pytest.mark.parametrize("header", LAZY)
def test_a_type_that_is_not_needed_need_not_resolve(header):
    module = {"Context": Context}
    exec(
        f"{header}\n"
        "def find(n: int, db: Context[orm.Session]) -> Frame: return db\n"
        "def loose(n: Number): return n",
        module,
    )
    assert agent_calling(module["find"], n=1).run("Go.", context="db").calls[0].result == "db"
    definition = {"name": "loose", "parameters": {"properties": {"n": {"type": "int"}}}}
    assert agent_calling(Tool.from_schema(definition, module["loose"]), n=1).run("Go.").calls[0].result == 1
    with pytest.raises(UsageError, match="'loose': the type of 'n'"):
        agent_calling(module["loose"])


@pytest.mark.parametrize("arguments", [{"amount": "nan"}, {"amount": "-Infinity"}, {"ids": [True]}])
def test_what_is_no_number_is_not_made_one(arguments):
    def pay(amount: float = 0, ids: tuple[int, ...] = ()): ...

    assert "must be" in agent_calling(pay, **arguments).run("Go.").calls[0].error


@pytest.mark.parametrize("timeout", [0, -1, "5"])
def test_a_timeout_must_be_a_positive_number(timeout):
    with pytest.raises(UsageError, match="above zero"):
        tool(delete, timeout=timeout)
