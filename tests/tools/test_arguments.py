from typing import Literal

import pytest
from pydantic import BaseModel

from treadle import Tool, tool
from treadle.tools.schema import Invalid


class Box(BaseModel):
    ids: list[int]


def run(
    cmd: str = "",
    ids: list[int] | None = None,
    dry_run: bool = False,
    either: int | str = 0,
    unit: Literal["c", "f"] = "c",
    box: Box | None = None,
    count: int = 1,
): ...


@pytest.fixture(params=["hints", "by hand"])
def check(request):
    made = tool(run)
    if request.param == "by hand":
        made = Tool.from_schema({"name": "run", "parameters": made.parameters}, run)

    def check(arguments):
        values = made.check(arguments)[1]
        return {
            name: value.model_dump() if isinstance(value, Box) else value for name, value in values.items()
        }

    return check


@pytest.mark.parametrize(
    "valid", [{"cmd": "true"}, {"cmd": "[1]"}, {"cmd": " null "}, {"either": "7"}, {"ids": None}, {}]
)
def test_valid_input_arrives_untouched(check, valid):
    assert check(valid) == valid


@pytest.mark.parametrize(
    ("given", "mended"),
    [
        ({"ids": "[1, 2]", "cmd": "true"}, {"ids": [1, 2], "cmd": "true"}),
        ({"ids": ["1"], "dry_run": "True"}, {"ids": [1], "dry_run": True}),
        ({"cmd": 90210}, {"cmd": "90210"}),
        ({"unit": "F"}, {"unit": "f"}),
        ({"box": '{"ids": "[3]"}'}, {"box": {"ids": [3]}}),
        ({"cmd": "ls", "count": None}, {"cmd": "ls"}),
        ({"arguments": {"cmd": "ls"}}, {"cmd": "ls"}),
    ],
)
def test_what_has_one_meaning_is_mended(check, given, mended):
    assert check(given) == mended


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"cmd": "rm", "dryRun": True}, "dry_run"),
        ({"shell": "ls"}, "cmd"),
        ({"cmd": "ls", "pretend": True}, "pretend"),
        ({"arguments": {"cmd": "ls", "pretend": True}}, "pretend"),
        ({"ids": "[1, 2"}, "ids"),
        ({"count": 1.5}, "count"),
        ({"count": True}, "count"),
        ({"cmd": 1.10}, "cmd"),
        ({"unit": "k"}, "unit"),
    ],
)
def test_the_rest_is_refused_by_name(check, given, named):
    with pytest.raises(Invalid, match=named):
        check(given)


def test_a_tool_cannot_change_the_history(check):
    given = {"ids": [1]}
    check(given)["ids"].append(2)
    assert given == {"ids": [1]}


def test_only_a_tool_that_changes_nothing_drops_what_it_does_not_take():
    given = {"cmd": "ls", "reasoning": "To look."}
    assert tool(run, read_only=True).check(given)[1] == {"cmd": "ls"}


@pytest.mark.parametrize(
    ("name", "around"),
    [
        ("box", lambda box: box),
        ("boxes", lambda box: [box]),
        ("by_name", lambda box: {"any name": box}),
        ("pair", lambda box: [{"free": 1}, box]),
    ],
)
def test_an_unknown_key_is_refused_at_any_depth(name, around):
    @tool
    def ship(
        box: Box | None = None,
        boxes: list[Box] | None = None,
        by_name: dict[str, Box] | None = None,
        pair: tuple[dict, Box] | None = None,
    ): ...

    ship.check({name: around({"ids": [1]})})
    with pytest.raises(Invalid, match="dry_run"):
        ship.check({name: around({"ids": [1], "dry_run": True})})
