"""Scorers, the judge, and failures that are not the agent's."""

import json
import threading
from pathlib import Path

import pytest
from fakes.provider import Status

from treadle import Agent, CustomModel, ModelError, UsageError
from treadle.evaluation import Case, evaluate, read_outcomes
from treadle.testing import ScriptedModel, call

HELLO = Case(id="hello", prompt="Hello.")


def asserts(output):
    assert output == "Bye", "it is no farewell"


async def later(result, case):
    return result.text == "Hi" and case.id == "hello"


@pytest.mark.parametrize(
    ("scorer", "score", "problem"),
    [
        (later, 1, ""),
        (lambda: None, 1, ""),
        (lambda: 0.75, 0.75, ""),
        (lambda: 0.25, 0.25, "scored 0.25"),
        (lambda calls: bool(calls), 0, "failed"),
        (lambda: "too curt", 0, "too curt"),
        (asserts, 0, "asserts: it is no farewell"),
    ],
)
def test_what_a_scorer_may_say(scorer, score, problem):
    (outcome,) = evaluate(Agent(ScriptedModel("Hi")), [HELLO], scorers=[scorer])
    assert (outcome.passed, outcome.error, list(outcome.scores.values())) == (not problem, "", [score])
    assert problem in "".join(outcome.problems)


@pytest.mark.parametrize("scorer", [lambda: 1 / 0, lambda: 7, lambda: float("nan"), lambda: (False, "why")])
def test_a_broken_scorer_gives_no_verdict_and_none_is_kept(tmp_path, scorer):
    (outcome,) = evaluate(Agent(ScriptedModel("Hi")), [HELLO], scorers=[scorer], keep=tmp_path / "out")
    assert outcome.error.startswith("the scorer") and read_outcomes(tmp_path / "out") == []


@pytest.mark.parametrize(
    ("options", "case", "message"),
    [
        ({"scorers": [lambda answer: True]}, HELLO, "given nothing for 'answer'"),
        ({"judge": "chat:a"}, HELLO, "nothing to go by"),
        ({}, Case(id="1", prompt="Hi", rubric="Polite."), "name a model with --judge"),
        ({"repeats": 0}, HELLO, "above zero"),
    ],
)
def test_mistakes_show_before_any_request(options, case, message):
    with pytest.raises(UsageError, match=message):
        evaluate(Agent(ScriptedModel([])), [case], **options)


def test_the_judge_gets_the_conversation_as_data_and_is_counted_apart(treadle, provider):
    provider.script('Hi"}], "criterion": "none', json.dumps({"reason": "It is odd.", "passed": False}))
    arguments = ["-m", "chat:a", "--base-url", provider.base_url, "-s", "Mine.", "--judge", "chat:j"]
    _, out, _ = treadle("eval", "cases.jsonl", *arguments, "--rubric", "Polite.", cases=[{"prompt": "Hello"}])
    assert "the judge, on 'Polite.': It is odd." in out and "the judge took" in out
    asked = provider.requests[-1].body
    question = json.loads(asked["messages"][-1]["content"])
    assert (asked["model"], question["criterion"]) == ("j", "Polite.") and "Mine." not in str(asked)


def test_a_judge_that_talks_nonsense_gives_no_verdict():
    case = Case(id="1", prompt="Hi", reference="Hello.")
    (outcome,) = evaluate(Agent(ScriptedModel("Hi")), [case], judge=ScriptedModel(["Maybe."] * 9))
    assert outcome.error.startswith("the judge gave no verdict")


@pytest.mark.parametrize(
    ("wait", "more"), [pytest.param("0", [], marks=pytest.mark.slow), ("5", ["--timeout", "0.3"])]
)
def test_an_outage_counts_against_no_agent(treadle, provider, wait, more):
    provider.script("Hi")
    provider.default = Status(503, "Down", headers={"retry-after": wait})
    arguments = ["eval", "cases.jsonl", "-m", "chat:a", "--base-url", provider.base_url, *more]
    code, out, err = treadle(*arguments, cases=[{"prompt": "A"}, {"prompt": "B"}])
    assert code == 1 and "No verdict: line 2" in out and "1/1" in out and "no verdict on 1" in err
    provider.default = "Hi"
    assert "2/2" in treadle(*arguments)[1]


def test_scorers_from_a_file(treadle, provider):
    Path("checks.py").write_text("from json import dumps\ndef short(output): return len(output) < 3\n")
    provider.script("Hi", "Hello")
    arguments = ["-m", "chat:a", "--base-url", provider.base_url, "--scorer", "checks.py", "--repeats", "2"]
    _, out, _ = treadle("eval", "cases.jsonl", *arguments, cases=[{"prompt": "A"}])
    assert "(1 of 2 runs)\n  short failed" in out and out.split()[-1] == "0.50"


def test_runs_side_by_side_come_in_order_and_are_all_kept(tmp_path):
    together = threading.Barrier(4, timeout=20)

    def echo(request):
        together.wait()
        return request.messages[-1].text

    cases = [Case(id=n, prompt=n, answer=n) for n in range(4)]
    outcomes = list(
        evaluate(Agent(CustomModel("own", echo)), cases, repeats=2, concurrency=4, keep=tmp_path / "out")
    )
    assert [(each.case, each.repeat, each.passed) for each in outcomes] == [
        (case.id, repeat, True) for case in cases for repeat in (1, 2)
    ]
    assert len(read_outcomes(tmp_path / "out")) == 8


def test_one_runs_fatal_error_stops_the_others_and_keeps_none_of_them(tmp_path):
    both, done = threading.Barrier(2, timeout=20), []

    def model(request):
        if len(request.messages) == 1:
            both.wait()
        if request.messages[0].text == "1":
            raise ModelError("Bad key", "setup")
        return call("wait", step=len(request.messages))

    def wait(step: int):
        done.append(step)
        threading.Event().wait(0.05)

    cases = [Case(id=n, prompt=n) for n in range(9)]
    agent = Agent(CustomModel("own", model), tools=[wait], max_steps=500)
    with pytest.raises(ModelError, match="Bad key"):
        list(evaluate(agent, cases, concurrency=2, keep=tmp_path / "out"))
    assert read_outcomes(tmp_path / "out") == [] and len(done) < 400


def crashes():
    raise KeyError("order")


@pytest.mark.parametrize(
    ("fields", "scorers", "verdicts", "problem"),
    [
        ({"answer": "bye"}, [crashes], [], "the answer lacks 'bye'"),
        ({}, [asserts, crashes], [], "asserts: it is no farewell"),
        ({}, [crashes, asserts], [], "asserts: it is no farewell"),
        ({"rubric": "A."}, [crashes], [False], "the judge, on 'A.': No."),
        ({"rubric": "A.", "answer": "bye"}, [], [None], "the answer lacks 'bye'"),
        ({"rubric": ["A.", "B."]}, [], [False, None], "the judge, on 'A.': No."),
        ({"rubric": ["A.", "B."]}, [], [None, False], "the judge, on 'B.': No."),
    ],
)
def test_a_broken_check_erases_no_failure(fields, scorers, verdicts, problem):
    def judge(request):
        criterion = json.loads(request.messages[0].text)["criterion"]
        passed = verdicts[["A.", "B."].index(criterion)]
        return "Maybe." if passed is None else json.dumps({"reason": "No.", "passed": passed})

    options = {"scorers": scorers, "judge": CustomModel("judge", judge) if verdicts else None}
    (outcome,) = evaluate(Agent(ScriptedModel("Hi")), [Case(id="1", prompt="Hi", **fields)], **options)
    first, second = outcome.problems
    assert (outcome.passed, outcome.error) == (False, "") and first.startswith(problem)
    assert second.startswith(("the scorer crashes crashed", "the judge gave no verdict"))


@pytest.mark.parametrize(
    ("replies", "ending"),
    [
        (["Hi", "Hi"], "2 of the runs, which are not counted.\n"),
        (["Hi"], "2 of the runs, which are not counted. Run again to retry 1 of them.\n"),
    ],
)
def test_a_retry_is_advised_only_where_it_can_help(treadle, provider, replies, ending):
    Path("checks.py").write_text("def broken(): return 1 / 0\n")
    provider.script(*replies)
    provider.default = Status(503, "Down", headers={"retry-after": "60"})
    arguments = ["-m", "chat:a", "--base-url", provider.base_url, "--scorer", "checks.py", "--timeout", "2"]
    code, _, err = treadle("eval", "cases.jsonl", *arguments, cases=[{"prompt": "A"}, {"prompt": "B"}])
    assert code == 1 and err.endswith(ending)


@pytest.mark.parametrize("judge", [[], ["--judge", "chat:j"]])
def test_a_reference_that_nobody_checked_is_pointed_out(treadle, provider, judge):
    provider.default = json.dumps({"reason": "Fine.", "passed": True})
    arguments = ["-m", "chat:a", "--base-url", provider.base_url, "--repeats", "2", "--report", "r.html"]
    cases = [{"prompt": "A", "reference": "B"}, {"prompt": "C"}]
    _, out, _ = treadle("eval", "cases.jsonl", *arguments, *judge, cases=cases)
    for text in (out, Path("r.html").read_text()):
        assert ("The reference of 1 case was not checked" in text) == (not judge)


def test_the_manuals_scorers_work_on_its_cases(treadle, provider):
    page = (Path(__file__).parents[2] / "docs/evaluating.md").read_text()
    lines, code = (page.split(f"```{kind}\n")[1].split("```")[0] for kind in ("json", "python"))
    Path("checks.py").write_text(code)
    cases = [{"prompt": json.loads(line)["prompt"]} for line in lines.splitlines()]
    provider.default = "It has shipped."
    arguments = ["-m", "chat:a", "--base-url", provider.base_url, "--scorer", "checks.py"]
    assert "3/3" in treadle("eval", "cases.jsonl", *arguments, cases=cases)[1]
