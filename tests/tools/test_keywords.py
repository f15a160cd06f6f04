from __future__ import annotations

from datetime import date
from typing import Annotated, NotRequired, Required, TypedDict, Unpack

import pytest

from treadle import Agent, UsageError, tool
from treadle.testing import ScriptedModel, call


class Basics(TypedDict):
    day: date
    seats: NotRequired[Annotated[int, "How many."]]


class Options(Basics, total=False):
    name: Required[str]
    window: bool


def book(train: int, **options: Unpack[Options]):
    return train, options


def outcome(function, **arguments):
    model = ScriptedModel([call(function.__name__, **arguments), "Done."])
    return Agent(model, tools=[function]).run("Go.").calls[0]


def test_an_unpacked_typed_dict_gives_the_parameters():
    schema = tool(book).parameters
    assert list(schema["properties"]) == ["train", "day", "seats", "name", "window"]
    assert schema["required"] == ["train", "day", "name"]
    assert schema["properties"]["seats"] == {"type": "integer", "description": "How many."}
    booked = outcome(book, train=1, day="2027-01-02", name="Ann", seats="2")
    assert booked.result == (1, {"day": date(2027, 1, 2), "name": "Ann", "seats": 2})


@pytest.mark.parametrize("fault", [{"seats": "many"}, {"day": "soon"}, {"colour": "red"}])
def test_its_values_are_checked(fault):
    assert (
        next(iter(fault)) in outcome(book, **{"train": 1, "day": "2027-01-02", "name": "Ann"} | fault).error
    )


def test_the_type_of_other_keywords_is_checked():
    def order(**counts: int):
        return counts

    assert tool(order).parameters["additionalProperties"] == {"type": "integer"}
    assert outcome(order, tea="2").result == {"tea": 2}
    assert "tea" in outcome(order, tea="lots").error


def test_options_that_cannot_be_resolved_are_an_error():
    def lost(**options: Unpack[Missing]): ...  # noqa: F821

    with pytest.raises(UsageError, match="'options' cannot be resolved"):
        Agent(ScriptedModel([]), tools=[lost])
