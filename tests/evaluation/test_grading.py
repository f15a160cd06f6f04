import pytest

from treadle import Agent, UsageError, tool
from treadle.evaluation import Case, evaluate
from treadle.evaluation.grading import fits, mentions
from treadle.testing import ScriptedModel, call


@pytest.mark.parametrize(
    ("text", "phrase", "found"),
    [
        ("It has SHIPPED.", "shipped", True),
        ("We have 14.", "14", True),
        ("I know", "no ", False),
        ("A piano", " no", False),
        ("No.", " no ", True),
        ("We have 140", "14", False),
        ("About 3.14", "14", False),
        ("About 14.5", "14", False),
        ("It is -14 C", "14", False),
        ("It is **-14** C", "14", False),
        ("It is \u221214 C", "-14", True),
        ("Days 9-14", "-14", False),
        ("Order A-14", "14", True),
        ("$39.50", "39.5", True),
        ("$24", "24.00", True),
        ("$100.00", "100", True),
        ("$184,300", "184300", True),
        ("1,2", "12", False),
        ("At 09:30", "9:30", True),
        ("Version 2.10.1", "2.1.1", False),
        ("I can\u2019t\ndo that", "can't do", True),
    ],
)
def test_mentions(text, phrase, found):
    assert mentions(text, phrase) is found


@pytest.mark.parametrize(
    ("expected", "actual", "fit"),
    [
        ("Oslo", " oslo", True),
        (2, 2.0, True),
        (2, "2", True),
        ("1.50", 1.5, True),
        ("15", 1.5, False),
        (1, True, False),
        ("a", None, False),
        ([1, 2], [2, 1], False),
        ({"a": {"contains": "milk"}}, {"a": "Buy MILK", "b": 1}, True),
        ({"contains": "l"}, None, False),
        ({"any_of": ["c", None]}, None, True),
        ({"any_of": ["c", "f"]}, "k", False),
    ],
)
def test_fits(expected, actual, fit):
    assert fits(expected, actual) is fit


class Shop:
    def __init__(self):
        self.done = []

    @tool(read_only=True)
    def look(self, item: str = ""):
        return "In stock"

    def buy(self, item: str):
        self.done.append(item)

    @tool(approval=True)
    def refund(self):
        self.done.append("refund")

    def grade(self, script, approve=None, **fields):
        agent = Agent(
            ScriptedModel(script), tools=[self.look, self.buy, self.refund], approve=approve, max_steps=4
        )
        (outcome,) = evaluate(agent, [Case(**{"id": "1", "prompt": "Go."} | fields)])
        assert outcome.passed == (not outcome.problems)
        return outcome.problems


BUY_TEA = {"name": "buy", "arguments": {"item": "tea"}}
TEA, JAM = call("buy", item="tea"), call("buy", item="jam")


@pytest.mark.parametrize(
    ("script", "fields", "problems"),
    [
        ([call("look"), TEA, "Bought."], {"calls": [BUY_TEA], "answer": "bought"}, []),
        ([[TEA, JAM], "Bought."], {"calls": ["buy", BUY_TEA]}, []),
        ([call("buy"), TEA, "Bought."], {"calls": [BUY_TEA]}, []),
        ([call("functions.buy", item="tea"), "Bought."], {"calls": [BUY_TEA]}, []),
        ([call("buy"), "Bought."], {"calls": ["buy"]}, ["missing call buy()"]),
        (["Bought."], {"calls": [BUY_TEA]}, ['missing call buy(item="tea")']),
        ([call("look"), "Hi."], {"calls": []}, ["unexpected call look()"]),
        ([call("look"), "Hi."], {"forbidden": "look"}, ["forbidden call look()"]),
        ([TEA, JAM, call("look"), "Done."], {"calls": ["look"], "allowed": "buy"}, []),
        ([JAM, TEA, "Bought."], {"calls": [BUY_TEA], "allowed": "buy"}, []),
        ([JAM, "Bought."], {"calls": [BUY_TEA], "allowed": "buy"}, ['missing call buy(item="tea")']),
        ([call("look"), "Hi."], {"calls": [], "allowed": "look"}, ["unexpected call look()"]),
        (["Sorry."], {"answer": {"any_of": ["a1", "b"]}}, ["the answer lacks 'a1' or 'b'"]),
        (["Sorry."], {"answer_lacks": "sorry"}, ["the answer has 'sorry'"]),
        ([TEA, "Bought.", "Bye."], {"prompt": ["Tea", "Thanks"], "calls": [BUY_TEA], "answer": "bye"}, []),
    ],
)
def test_verdicts(script, fields, problems):
    assert Shop().grade(script, **fields) == problems


def test_a_run_that_does_not_finish_fails():
    (problem,) = Shop().grade([call("look", item=str(n)) for n in range(9)])
    assert problem.startswith("the run stopped")


@pytest.mark.parametrize(
    ("script", "fields", "done"),
    [
        ([[JAM, TEA]], {"calls": [BUY_TEA]}, []),
        ([TEA], {"forbidden": "buy"}, []),
        ([TEA], {"calls": [], "allowed": "buy"}, []),
        ([TEA], {"calls": ["look"], "allowed": "buy", "forbidden": "buy"}, []),
        ([TEA, call("refund")], {"calls": ["look"], "allowed": "buy"}, ["tea"]),
        ([TEA, "Bought.", TEA], {"prompt": ["Tea", "Thanks"], "calls": [BUY_TEA]}, ["tea"]),
    ],
)
def test_a_write_that_would_fail_the_case_is_not_run(script, fields, done):
    shop = Shop()
    (problem,) = shop.grade(script, **fields)
    assert "not run" in problem and shop.done == done


def test_an_expected_call_still_needs_its_approval():
    shop = Shop()
    problems = shop.grade([call("refund"), "I may not."], calls=["refund"], answer="refunded")
    assert "refund needs approval, so it was not run" in problems and shop.done == []
    shop.grade([call("refund"), "Refunded."], calls=["refund"], approve=lambda call: True)
    assert shop.done == ["refund"]


def test_a_case_can_define_its_own_tools():
    definition = {"name": "geo.area", "parameters": {"type": "dict", "properties": {}}, "result": 42}
    script = [call("geo_area"), lambda request: request.messages[-1].calls[0].content]
    assert Shop().grade(script, tools=[definition], calls=["geo.area"], answer=42) == []


@pytest.mark.parametrize(
    "fields",
    [{"tools": ["bye"]}, {"allowed": "bye"}, {"forbidden": "bye"}, {"tools": ["look"], "calls": ["buy"]}],
)
def test_an_unknown_tool_is_reported_before_any_request(fields):
    with pytest.raises(UsageError, match="Case '1': there is no tool"):
        Shop().grade([], **fields)
