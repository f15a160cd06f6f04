from __future__ import annotations

import enum
import functools
import sqlite3
from dataclasses import dataclass
from datetime import date as Day
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from treadle import Agent, Tool, UsageError, tool
from treadle.testing import ScriptedModel, call


class Colour(enum.Enum):
    RED = "red"


class Person(BaseModel):
    name: str
    title: str = "Dr"


@dataclass
class Point:
    x: int


def outcome(function, **arguments):
    made = tool(function)
    return Agent(ScriptedModel([call(made.name, **arguments), "Done."]), tools=[made]).run("Go.").calls[0]


def test_detail_reaches_the_schema():
    def plot(
        ids: list[int],
        unit: Literal["c", "f"],
        label: Annotated[str, "Shown on top."] = "none",
        size: int = Field(3, gt=0, description="In inches."),
        title: str | None = None,
    ):
        """Plot readings.

        Slowly.

        Args:
            ids: The sensors.

        Returns:
            Nothing.
        """

    made = tool(plot)
    assert made.description == "Plot readings.\n\nSlowly.\n\nReturns:\n    Nothing."
    assert made.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["ids", "unit"],
        "properties": {
            "ids": {"type": "array", "items": {"type": "integer"}, "description": "The sensors."},
            "unit": {"type": "string", "enum": ["c", "f"]},
            "label": {"type": "string", "default": "none", "description": "Shown on top."},
            "size": {"type": "integer", "default": 3, "exclusiveMinimum": 0, "description": "In inches."},
            "title": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
        },
    }


def test_arguments_arrive_as_their_types():
    def echo(who: Person, at: Point, colour: Colour, day: Day, opts: dict, size: int = Field(3)):
        return who, at, colour, day, opts, size

    given = {"who": {"name": "A"}, "at": {"x": 1}, "colour": "red", "day": "2027-01-02", "opts": {"k": [1]}}
    assert outcome(echo, **given).result == (
        Person(name="A"),
        Point(1),
        Colour.RED,
        Day(2027, 1, 2),
        {"k": [1]},
        3,
    )


def test_no_name_is_reserved():
    def echo(config: str, /, model_config: str, json: str, _id: str, self: str, function: str, *rest):
        return config + model_config + json + _id + self + function

    names = dict(zip(["config", "model_config", "json", "_id", "self", "function"], "abcdef", strict=True))
    made = tool(echo)
    assert made.bind(made.check(names)[1], None)() == "abcdef"


class Shop:
    """Sell a thing."""

    price = 5

    def __call__(self, count: int):
        return self.price * count

    def plain(self, count: int):
        return self.price * count

    @tool(read_only=True)
    def decorated(self, count: int):
        return self.price * count


class AsyncShop:
    async def __call__(self, count: int):
        return 5 * count


def priced(count: int, price: int, **rest):
    return price * count


@pytest.mark.parametrize(
    "function",
    [
        Shop(),
        Shop().plain,
        Shop().decorated,
        AsyncShop(),
        functools.partial(priced, price=5),
        lambda count: 5 * count,
    ],
)
def test_every_kind_of_callable(function):
    assert list(tool(function).parameters["properties"]) == ["count"]
    assert outcome(tool(function, read_only=True), count=2, price=1).result == 10


def test_a_tool_is_still_its_function():
    assert (Shop().decorated(2), tool(priced, name="cost")(2, 3), tool(Shop()).description) == (
        10,
        6,
        "Sell a thing.",
    )


def test_faulty_tools_are_named():
    def unresolved(limit: Missing): ...  # noqa: F821
    def unwritable(db: sqlite3.Connection): ...

    for tools, message in [
        ([unresolved], "'unresolved'.*'limit'"),
        ([unwritable], "'unwritable'.*'db'.*Context"),
        ([priced, tool(Shop(), name="priced")], "Two tools"),
        (["priced"], "must be a function"),
    ]:
        with pytest.raises(UsageError, match=message):
            Agent(ScriptedModel([]), tools=tools)


@pytest.mark.parametrize("nested", [False, True])
def test_hand_written_definitions_and_their_slips(nested):
    properties = {
        "type": {"type": "str", "required": True},
        "n": {"type": "int"},
        "xs": {"type": "list", "items": {"type": "float"}},
        "opts": {"type": "dict", "default": {"type": "int"}},
        "anything": {"type": "any"},
    }
    flat = {
        "name": "math.add",
        "description": "Add.",
        "parameters": {"type": "dict", "properties": properties},
    }
    made = Tool.from_schema({"type": "function", "function": flat} if nested else flat, lambda **given: given)
    assert (made.name, made.description) == ("math_add", "Add.")
    assert made.parameters == {
        "type": "object",
        "required": ["type"],
        "properties": {
            "type": {"type": "string"},
            "n": {"type": "integer"},
            "xs": {"type": "array", "items": {"type": "number"}},
            "opts": {"type": "object", "default": {"type": "int"}},
            "anything": {},
        },
    }
    assert properties["n"] == {"type": "int"}
    assert outcome(made, type="a", n="2", xs="[1.5]").result == {"type": "a", "n": 2, "xs": [1.5]}
    assert "required" in outcome(made, n=2).error


def test_references_are_never_fetched(tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "string"}')
    parameters = {"properties": {"a": {"$ref": (tmp_path / "schema.json").as_uri()}}}
    with pytest.raises(UsageError, match="faulty JSON Schema"):
        Agent(ScriptedModel([]), tools=[Tool.from_schema({"name": "f", "parameters": parameters}, priced)])
