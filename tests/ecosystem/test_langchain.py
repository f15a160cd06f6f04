"""Against the real langchain-core."""

import asyncio
import base64
import subprocess
import sys
from types import SimpleNamespace
from typing import Annotated, Literal

import pytest
from langchain_core import tools as lc
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    ToolMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.runnables import RunnableConfig
from pydantic import BaseModel

import treadle
from treadle import Agent
from treadle.testing import ScriptedModel, call
from treadle.tools.langchain import adapt


@pytest.fixture
def use(driver):
    def use(tool, context=None, /, **arguments):
        model = ScriptedModel([call(tool.name, **arguments), "Done."])
        return driver.run(Agent(model, tools=[tool]), "Go.", context=context).calls[0]

    return use


class Place(BaseModel):
    city: str


@lc.tool(parse_docstring=True)
def forecast(place: Place, days: int = 1, unit: Literal["c", "f"] = "c") -> dict:
    """Forecast the weather.

    Args:
        place: Where.
        days: How far ahead.
        unit: Of temperature.
    """
    return {"city": place.city, "days": days, "unit": unit}


def test_the_definition_carries_over():
    adapted = treadle.tool(forecast)
    assert (adapted.name, adapted.description) == ("forecast", "Forecast the weather.")
    assert adapted.parameters["required"] == ["place"]
    assert adapted.parameters["properties"]["days"] == {
        "type": "integer",
        "default": 1,
        "description": "How far ahead.",
    }
    assert adapt(len) is None


def test_arguments_are_mended_checked_and_typed(use):
    assert (
        use(forecast, place={"city": "Oslo"}, days="2").content == '{"city": "Oslo", "days": 2, "unit": "c"}'
    )
    assert "bad arguments" in use(forecast, place={"city": "Oslo"}, unit="k").error


def test_options_can_be_added():
    model = ScriptedModel([call("forecast", place={"city": "Oslo"})])
    assert Agent(model, tools=[treadle.tool(forecast, approval=True)]).run("Go.").stop_reason == "approval"


@lc.tool
async def only_async(text: str) -> str:
    """Shout."""
    await asyncio.sleep(0)
    return text.upper()


class OnlySync(lc.BaseTool):
    name: str = "shout"
    description: str = "Shout."

    def _run(self, text: str, run_manager=None):
        return text.upper()

    async def _arun(self, text: str):
        raise NotImplementedError


class OnlyAsync(OnlySync):
    def _run(self, text: str):
        raise NotImplementedError

    async def _arun(self, text: str):
        return text.upper()


TEXT = {"type": "object", "properties": {"text": {"type": "string"}}}


@pytest.mark.parametrize(
    "shout",
    [
        only_async,
        OnlySync(),
        OnlyAsync(),
        lc.Tool("shout", lambda text: text.upper(), "Shout."),
        lc.StructuredTool(
            name="shout", description="Shout.", args_schema=TEXT, func=lambda text: text.upper()
        ),
    ],
    ids=["async", "sync class", "async class", "one string", "JSON schema"],
)
def test_each_kind_of_tool(use, shout):
    (parameter,) = treadle.tool(shout).parameters["properties"]
    assert use(shout, **{parameter: "hi"}).content == "HI"


@lc.tool
def orders(
    user: Annotated[str, lc.InjectedToolArg],
    call_id: Annotated[str, lc.InjectedToolCallId],
    config: RunnableConfig,
) -> str:
    """List the user's orders."""
    assert call_id and config is not None
    return f"Orders of {user}"


def test_injected_arguments_come_from_the_context_and_never_from_the_model(use):
    assert treadle.tool(orders).parameters["properties"] == {}
    assert use(orders, {"user": "ada"}, user="bob").content == "Orders of ada"
    assert use(orders, SimpleNamespace(user="ada")).content == "Orders of ada"
    assert "Pass context={'user': ...}" in use(orders, user="bob").error


def test_an_artifact_is_for_the_program_alone(use):
    @lc.tool(response_format="content_and_artifact")
    def fetch() -> tuple[str, list[int]]:
        """Fetch rows."""
        return "2 rows", [1, 2]

    done = use(fetch)
    assert (done.content, done.result.artifact) == ("2 rows", [1, 2])


@pytest.mark.parametrize(
    ("handler", "told"), [(False, "No such city"), (True, "No such city"), ("Ask again", "Ask again")]
)
def test_a_tool_exception_is_a_failure_without_a_traceback(use, handler, told):
    def fail() -> str:
        """Fail."""
        raise lc.ToolException("No such city")

    assert use(lc.StructuredTool.from_function(fail, handle_tool_error=handler)).error == told


def test_an_image_block_reaches_the_model(use):
    @lc.tool
    def snap() -> list:
        """Take a picture."""
        data = base64.b64encode(b"\x89PNG....").decode()
        return [{"type": "text", "text": "Here"}, {"type": "image", "base64": data, "mime_type": "image/png"}]

    done = use(snap)
    assert done.images[0].data == b"\x89PNG...." and "Here" in done.content


def test_messages_go_both_ways():
    theirs = [
        HumanMessage("Weather?"),
        AIMessage("", tool_calls=[{"name": "forecast", "args": {"days": 2}, "id": "c1"}]),
        ToolMessage("Rain", tool_call_id="c1"),
        AIMessage("Rain."),
    ]
    chat = Agent(ScriptedModel(["Yes."])).chat(history=convert_to_openai_messages(theirs))
    chat.run("Sure?")
    back = convert_to_messages(chat.messages)
    assert [message.content for message in back] == ["Weather?", "", "Rain", "Rain.", "Sure?", "Yes."]
    assert back[1].tool_calls == theirs[1].tool_calls


def test_langchain_is_never_imported():
    program = "import sys; from treadle.tools.langchain import adapt; adapt(1); print(*sys.modules)"
    assert "langchain_core" not in subprocess.check_output([sys.executable, "-c", program], text=True)


@pytest.mark.parametrize("names", [[], ["Oslo", "Lima"]])
def test_a_list_of_strings_stays_a_list(use, names):
    assert (
        use(lc.StructuredTool.from_function(lambda: names, name="cities", description="List.")).result
        == names
    )
