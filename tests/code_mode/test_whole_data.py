"""A script gets all of a result or an error, where a model would get a page and a note."""

import itertools
from pathlib import Path

import pytest
from code_mode.shop import outcome

from treadle import Agent, in_script, tool, toolbox
from treadle.testing import ScriptedModel, call
from treadle.toolbox import reading

NUMBERS = "".join(f"{n}\n" for n in range(1, 30_001))
TOOLS = [toolbox.read_file, toolbox.list_files, toolbox.search_files, toolbox.run_shell, toolbox.query_data]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("numbers.txt").write_text(NUMBERS)
    Path("sales.csv").write_text("id,price\n" + NUMBERS.replace("\n", ",1.50\n"))
    Path("empty.txt").touch()
    Path("few").mkdir()


@pytest.mark.parametrize(
    ("script", "value"),
    [
        ("sum(map(int, read_file('numbers.txt').splitlines()))", 450_015_000),
        ("len(read_file('numbers.txt'))", len(NUMBERS)),
        ("read_file('numbers.txt', start_line=29_998, end_line=29_999)", "29998\n29999\n"),
        ("len(read_file('sales.csv').splitlines())", 30_001),
        ("[read_file('empty.txt'), list_files('few'), search_files('zebra'), run_shell('true')]", [""] * 4),
        ("run_shell('cd few; touch $(seq 300)')\nlen(list_files('few').splitlines())", 300),
        ("len(search_files('00$', 'numbers.txt').splitlines())", 300),
        ("len(run_shell('cat numbers.txt').splitlines())", 30_000),
        ("sum(row['price'] for row in query_data(\"SELECT * FROM 'sales.csv'\")['rows'])", 45_000),
    ],
)
def test_the_ready_tools_give_all_their_data_and_no_remarks(script, value):
    assert outcome(TOOLS, script, approve=True).result == value


@pytest.mark.parametrize(
    ("script", "told"),
    [
        ("read_file('numbers.txt')", "over 1,000 characters"),
        ("query_data('SELECT * FROM range(100001)')", "100,001 rows"),
        ("query_data(\"SELECT repeat('a', 3000)\")", "over 2,000 characters"),
        ("endless()", "over 100,000 items"),
    ],
)
def test_what_is_too_large_is_an_error(script, told, monkeypatch):
    monkeypatch.setattr(reading, "SCRIPT_CHARACTERS", 1000)
    endless = tool(lambda: itertools.count(), name="endless", read_only=True)
    assert told in outcome([*TOOLS, endless], script).error


def test_a_whole_file_is_still_masked():
    Path("notes.txt").write_text(NUMBERS + "SHOP_KEY=abc123def456\n")
    assert "654fed" not in outcome(TOOLS, "read_file('notes.txt')[-30:][::-1]").result


def test_the_tools_of_an_agent_that_a_script_calls_serve_a_model():
    def ask() -> list[bool]:
        inner = Agent(ScriptedModel([call("in_script"), "Done."]), tools=[in_script])
        return [in_script(), inner.run("Go.").calls[0].result]

    assert outcome([ask], "ask()").result == [True, False]
