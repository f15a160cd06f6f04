"""A script's calls are listed and graded as any others are."""

import pytest
from code_mode.shop import Shop, agent_for

from treadle.batch.worker import signature
from treadle.evaluation import Case, evaluate

SCRIPT = "get_order(1)\npay(1)\npay(2)"


def test_a_paused_result_lists_what_the_script_has_done():
    chat = agent_for(Shop(approval=lambda id: id == 2).tools, SCRIPT).chat()
    assert [call.name for call in chat.run("Go.").calls] == ["get_order", "pay"]
    chat.approve(chat.pending[0])
    assert [call.name for call in chat.resume().calls] == ["run_code", "get_order", "pay", "pay"]


@pytest.mark.parametrize(
    ("expects", "problem", "paid"),
    [
        ({"calls": ["pay", {"name": "pay", "arguments": {"id": 2}}]}, "", [1, 2]),
        ({"calls": ["pay"] * 3}, "missing call pay()", [1, 2]),
        ({"calls": ["pay"]}, "unexpected call pay(id=2), which was not run", [1]),
        ({"forbidden": ["pay"]}, "unexpected call pay(id=1), which was not run", []),
        ({"forbidden": ["get_order"]}, "forbidden call get_order(id=1)", [1, 2]),
        ({"tools": ["get_order", "pay"], "calls": ["pay", "pay"]}, "", [1, 2]),
        ({"tools": ["get_order"], "calls": ["get_order"]}, "missing call get_order()", []),
    ],
)
def test_eval_grades_and_guards_them(expects, problem, paid):
    shop = Shop()
    [outcome] = evaluate(agent_for(shop.tools, SCRIPT), [Case(id="a", prompt="Go.", **expects)])
    assert ("".join(outcome.problems), shop.paid) == (problem, paid)
    assert len(set(outcome.calls)) == len(outcome.calls)


def test_a_batch_notices_other_tools_in_its_scripts():
    assert signature(agent_for(Shop().tools)) != signature(agent_for(Shop().tools[:1]))
