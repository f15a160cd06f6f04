"""Comparisons, the report, and cases made from chats."""

import json
import random
from dataclasses import replace
from fractions import Fraction
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import pytest
from fakes.provider import use

from treadle import Agent, UsageError, tool
from treadle.evaluation import Case, Outcome, case_from_chat, compare, comparison, evaluate, write_report
from treadle.evaluation.comparison import sign_flip_test
from treadle.testing import ScriptedModel, call


def side(*cases):
    """Each case is a string with a letter for each run: passed, failed, or no verdict."""
    return [
        Outcome("m", str(at), "", run == "p", [], "", [], 0, 0, 0, 0, False, error="down" * (run == "-"))
        for at, runs in enumerate(cases)
        for run in runs
    ]


def test_the_p_value_is_the_share_of_sign_flips_that_are_as_extreme():
    dice = random.Random(1)
    for _ in range(30):
        gains = [Fraction(dice.randint(-2, 3), dice.choice([3, 4])) for _ in range(dice.randint(0, 7))]
        totals = [abs(sum(flipped)) for flipped in product(*[(gain, -gain) for gain in gains])]
        assert sign_flip_test(gains) == pytest.approx(sum(t >= abs(sum(gains)) for t in totals) / len(totals))


def test_the_approximation_for_many_cases_is_near_the_exact_value(monkeypatch):
    gains = [Fraction(1, 3)] * 90 + [Fraction(-1)] * 40 + [Fraction(2, 3)] * 40
    exact = sign_flip_test(gains)
    monkeypatch.setattr(comparison, "_MOST_EXACT_STEPS", 0)
    assert sign_flip_test(gains) == pytest.approx(exact, abs=0.002) and 0.01 < exact < 0.1


def test_repeats_of_one_case_are_not_more_cases():
    assert compare(side("f" * 50, "p"), side("p" * 50, "p")).p_value == 1
    assert compare(side(*"ffffff"), side(*"pppppp")).beyond_chance
    assert not compare(side(*"ffffff"), side(*"pppppp"), among=2).beyond_chance


def test_only_cases_with_a_verdict_on_both_sides_are_compared():
    before, after = side("p", "p-", "p", "f", "p"), side("-", "pp", "f", "p")
    after[-1] = replace(after[-1], case_digest="y")
    before = [replace(each, case_digest="x") if each.case == "3" else each for each in before]
    found = compare(before, after)
    assert (found.cases, found.left_out, found.better) == (2, 3, [])
    assert [change.case for change in found.worse] == ["2"] and found.difference == -0.5
    assert str(found).endswith(
        "1 with no verdict on one side; 2 that one side lacks, or has in another form."
    )


def test_cases_are_matched_after_others_are_added_or_removed(treadle, provider):
    a, b, c, new = ({"prompt": name, "answer": "yes"} for name in "abcn")
    command = ["eval", "cases.jsonl", "-m", "chat:a", "--base-url", provider.base_url]
    provider.script("Yes", "No", "Yes", "Yes", *["Yes", "Yes", "No", "Yes"])
    treadle(*command, "--out", "old.jsonl", cases=[a, c, b, a])
    _, out, _ = treadle(*command, "--baseline", "old.jsonl", "--report", "r.html", cases=[new, a, a, b])
    for text in (out, Path("r.html").read_text()):
        assert "0 better and 1 worse, of 3 cases" in text and "Left out: 2 " in text
    assert "worse   1/1 -> 0/1  line 3" in out


@pytest.mark.parametrize(
    "options", ["-o seed 0 -o seed 1", "--max-steps 1 --max-steps=2", "--judge chat:a --judge chat:b"]
)
def test_a_second_value_that_would_be_dropped_is_refused(treadle, provider, options):
    command = ["eval", "cases.jsonl", "-m", "chat:a", "--base-url", provider.base_url, *options.split()]
    code, _, errors = treadle(*command, cases=[{"prompt": "Go."}])
    assert code == 2 and "is given twice" in errors


def test_a_side_may_not_mix_setups():
    with pytest.raises(UsageError, match="2 set-ups"):
        compare([replace(each, setup={"id": each.case}) for each in side("p", "p")], side("p"))


def test_two_prompts_are_both_run_and_compared(treadle, provider):
    provider.script(*["No"] * 6, *["Yes"] * 6)
    arguments = ["-m", "chat:a", "--base-url", provider.base_url, "-s", "A", "-s", "B", "--out", "out.jsonl"]
    cases = [{"prompt": "Well?", "answer": "yes"}] * 6
    _, out, _ = treadle("eval", "cases.jsonl", *arguments, "--report", "r.html", cases=cases)
    assert [request.body["messages"][0]["content"] for request in provider.requests] == [*"AAAAAABBBBBB"]
    assert "better  0/1 -> 1/1  line 6" in out and "+100.0 points is beyond chance (p = 0.031)" in out
    assert "is beyond chance" in Path("r.html").read_text()
    last = json.loads(Path("out.jsonl").read_text().splitlines()[-1])
    assert (last["setup"]["instructions"], last["setup"]["models"]) == ("B", ["chat:a"])


def test_an_outcome_file_of_the_first_release_is_a_baseline(treadle, provider):
    old = {
        "fingerprint": "0",
        "model": "chat:a",
        "case": "line 1",
        "kind": "",
        "passed": True,
        "problems": [],
    }
    old |= {"answer": "Yes", "calls": [], "seconds": 1, "input_tokens": 1, "output_tokens": 1}
    Path("old.jsonl").write_text(json.dumps(old | {"cost": None, "unanswered": False}) + "\n")
    provider.script("No")
    arguments = [
        "-m",
        "chat:a",
        "--base-url",
        provider.base_url,
        "--baseline",
        "old.jsonl",
        "--report",
        "r.html",
    ]
    code, out, _ = treadle("eval", "cases.jsonl", *arguments, cases=[{"prompt": "Well?", "answer": "yes"}])
    assert code == 0 and "worse   1/1 -> 0/1" in out and "could be chance" in out


@pytest.mark.parametrize("path", ["cases.jsonl", "missing/r.html"])
def test_a_bad_report_path_is_refused_first(treadle, path):
    assert treadle("eval", "cases.jsonl", "--report", path, cases=[{"prompt": "Hi"}])[0] == 2


def test_in_a_report_text_stays_text_and_secrets_stay_out(tmp_path):
    odd, key = '"><img src=x><script>1</script>', "sk-ant-api03-" + "aB3dE5" * 15

    @tool(read_only=True)
    def look(text: str):
        return odd

    model = ScriptedModel([call("look", text=odd), f"{odd} {key}"])
    cases = [Case(id=odd, kind=odd, prompt=f"{odd}\ud800", answer_lacks=odd)]
    agent = Agent(model, tools=[look], instructions=odd, settings={"user": key})
    outcomes = list(evaluate(agent, cases, name=odd, keep=tmp_path / "out"))
    write_report(tmp_path / "r.html", outcomes, [replace(outcomes[0], passed=True)])
    page, tags, texts = (tmp_path / "r.html").read_text(), set(), []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(page)
    assert not tags & {"img", "script", "link"} and texts.count(odd) > 8
    assert key not in page + (tmp_path / "out").read_text()


def test_a_saved_chat_becomes_a_case_that_it_passes(treadle, provider):
    Path("tools.py").write_text("def add(a: int, b: int):\n    return a + b\n")
    model = ["-m", "chat:a", "--base-url", provider.base_url, "-t", "tools.py"]
    script = [use("add", a=1), use("add", a=1, b=2), "3", "Bye"]
    provider.script(*script, *script)
    agent = Agent("chat:a", base_url=provider.base_url, tools=[tool(lambda a, b: a + b, name="add")])
    for prompt in ("1 + 2?", "Thanks"):
        agent.chat("sums").run(prompt)
    case = json.loads(treadle("chats", "export", "sums", "-f", "case")[1])
    calls = [{"name": "add", "arguments": {"a": 1, "b": 2}}]
    assert case == {"id": "sums", "prompt": ["1 + 2?", "Thanks"], "calls": calls, "reference": "Bye"}
    assert "1/1" in treadle("eval", "cases.jsonl", *model, cases=[case])[1]


def test_what_was_denied_or_taken_back_is_not_expected():
    model = ScriptedModel(["Hm", call("pay"), "7"])
    chat = Agent(model, tools=[tool(lambda: 1, name="pay", approval=True)], approve=lambda call: False).chat()
    chat.run("Oops")
    chat.take_back()
    chat.run("Pay")
    case = case_from_chat(chat)
    assert (case.prompt, case.calls, case.forbidden) == (["Pay"], None, ["pay"])
