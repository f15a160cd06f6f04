import csv
from pathlib import Path

import pytest
from fakes.documents import xlsx

from treadle import Agent, CustomModel, UsageError
from treadle.batch import run_batch
from treadle.evaluation.cases import read_cases


def echo(asked):
    def reply(request):
        asked.append(request.messages[-1].text)
        return asked[-1]

    return Agent(CustomModel("echo", reply))


def test_a_workbook_goes_in_and_csv_comes_out_with_no_formulas():
    prompts = ["+1+cmd()", "two\nlines, é", "-5"]
    rows = [["Questions"], [], ["id", "Prompt"], *([number, text] for number, text in enumerate(prompts))]
    Path("in.xlsx").write_bytes(xlsx(Notes=[["none"]], Rows=rows))
    asked = []
    assert run_batch(echo(asked), "in.xlsx#Rows", "out.csv").ok
    whole = Path("out.csv").read_bytes()
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        written = [(row["id"], row["Prompt"], row["text"]) for row in csv.DictReader(file)]
    assert written == [("0", "'+1+cmd()", "'+1+cmd()"), ("1", prompts[1], prompts[1]), ("2", "-5", "-5")]

    for size in (5, len(whole) - 150):
        Path("out.csv").write_bytes(whole[:size])
        assert run_batch(echo(asked), "in.xlsx#Rows", "out.csv").ok
        assert Path("out.csv").read_bytes() == whole
    assert sorted(asked) == sorted(prompts)

    Path("out.csv").write_bytes(whole + b"mine\n")
    with pytest.raises(UsageError, match="did not write, in row 4"):
        run_batch(echo(asked), "in.xlsx#Rows", "out.csv")


@pytest.mark.parametrize("name", ["cases.csv", "cases.xlsx"])
def test_cases_in_a_table(name):
    Path("cases.csv").write_text('My cases\n\nPrompt;Answer;calls\nHi, you;;[]\nAdd;1.234;"[""add""]"\n')
    rows = [["My cases"], ["Prompt", "Answer", "calls"], ["Hi, you", None, "[]"], ["Add", 1.234, "add"]]
    Path("cases.xlsx").write_bytes(xlsx(Cases=rows))
    first, second = read_cases(name)
    assert (first.prompt, first.answer, first.calls) == (["Hi, you"], [], [])
    assert (second.answer, second.calls[0].name) == ([["1.234"]], "add")
