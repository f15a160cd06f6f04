from dataclasses import dataclass

import pytest
from fakes.provider import Say
from pydantic import BaseModel

from treadle import Agent, Partial
from treadle.testing import ScriptedModel, call


@dataclass
class Stop:
    city: str
    days: int


class Trip(BaseModel):
    title: str
    stops: list[Stop]


def test_a_typed_answer_grows(driver, provider):
    provider.script(Say('{"title": "South", "stops": [{"city": "Faro", "days": 2}]}', piece=1))
    *events, result = driver.stream(Agent(provider.model("chat"), output=Trip), "Plan.")
    trips = [event.output for event in events if isinstance(event, Partial)]
    assert ("Sou", None) in [(trip.title, trip.stops) for trip in trips]
    assert [Stop("Fa", None)] in [trip.stops for trip in trips]
    assert trips[-1] == result.output


def test_a_nested_union_and_no_partials_for_plain_text(driver):
    inner = Agent(ScriptedModel(['{"value": {"city": "Faro", "days": 2}}']), output=Trip | Stop)
    agent = Agent(
        ScriptedModel([call("inner", prompt="Go."), '{"a": 1}']), tools=[inner.as_tool("inner", "Plans.")]
    )
    *events, result = driver.stream(agent, "Plan.")
    partials = [event for event in events if isinstance(event, Partial)]
    assert partials == [Partial(Stop("Faro", 2), result.calls[0].id)]


@pytest.mark.parametrize(
    ("output", "answer", "halfway"),
    [
        (Trip | Stop, '{"city": "Faro", "days": 2}', Stop("Fa", None)),
        (list[Stop], '[{"city": "Faro", "days": 2}]', [Stop("Fa", None)]),
    ],
)
def test_an_answer_without_its_wrapper_grows_too(provider, output, answer, halfway):
    provider.script(Say(answer, piece=1))
    *events, result = Agent(provider.model("chat"), output=output).stream("Plan.")
    outputs = [event.output for event in events if isinstance(event, Partial)]
    assert halfway in outputs and outputs[-1] == result.output
