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
        ({"cmd": "ls", "reasoning": "To look."}, {"cmd": "ls"}),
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
