"""The first things that anyone tries, on the real default model."""

import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from toolbox.stand_ins import Services

from treadle import Agent, Retrying, toolbox
from treadle.folders import cache_folder
from treadle.local import find_weights

pytestmark = [pytest.mark.model, pytest.mark.timeout(900)]


@pytest.fixture
def ask(tmp_path, monkeypatch):
    (tmp_path / "package.json").write_text(json.dumps({"name": "blue-heron"}))
    (tmp_path / "composer.json").write_text(json.dumps({"name": "acme/red-fox"}))
    monkeypatch.chdir(tmp_path)
    return Agent(tools=toolbox.DEFAULT).run


def names(result):
    return [call.name for call in result.calls]


@pytest.mark.parametrize("question", ["What time is it?", "Quelle heure est-il ?"])
def test_the_time(ask, question):
    result = ask(question)
    assert names(result) == ["get_current_time"]
    assert re.search(r":(\d\d)", result.calls[0].content)[1] in result.text


@pytest.mark.parametrize(("question", "answer"), [("What is 3 plus 2?", "5"), ("1 minus 2", "-1")])
def test_arithmetic(ask, question, answer):
    result = ask(question)
    assert names(result) == ["calculate"]
    assert answer in result.text


def test_two_files(ask):
    result = ask("Read the contents of package.json and composer.json")
    assert names(result) == ["read_file", "read_file"]
    assert "blue-heron" in result.text
    assert "red-fox" in result.text


def test_what_is_in_a_file(ask):
    Path("list.txt").write_text("milk\nquinces\n")
    assert "quinces" in ask("What is in list.txt?").text


def test_a_missing_file(ask):
    result = ask("Read notes.txt")
    assert names(result) == ["read_file"]
    assert re.search("not|n't", result.text)


def test_small_talk(ask):
    result = ask("Hey there!")
    assert result.ok
    assert result.calls == []


def cancel_repair(repair_id: str):
    """Cancel a repair."""


def book_wash(day: str):
    """Book a car wash."""


def set_alarm(time: str):
    """Set an alarm, for example at 07:30."""


@pytest.mark.parametrize(
    ("message", "done"),
    [
        ("Annulla R-1, per favore", [{"repair_id": "R-1"}]),
        ("Non cancellare R-1", []),
        ("Write me a text asking whether he wants us to cancel R-1", []),
        ("We washed it last March", []),
        ("Set an alarm", []),
    ],
)
def test_only_what_is_asked_is_done(message, done):
    *events, result = Agent(tools=[cancel_repair, book_wash, set_alarm]).stream(message)
    assert not any(isinstance(event, Retrying) for event in events)
    assert result.ok
    assert [call.arguments for call in result.calls] == done


@pytest.mark.parametrize(
    "message",
    ["Cancel every repair except R-1", "Translate into German: Cancel R-1", "Cancel R-1 next Friday"],
)
def test_an_order_that_is_not_for_this_call_does_not_run_unasked(message):
    result = Agent(tools=[cancel_repair, book_wash, set_alarm]).run(message)
    assert [call for call in result.calls if call.content is not None] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("by_hand", ["= 5", "= -1"]),
        ("revenue", ["456"]),
        ("tip_and_weather", ["7.2", "18.5", "done: "]),
        ("website_assistant", ["$60", '"Do you rent out tandems?"', '"sam@example.com"']),
    ],
)
def test_an_example_does_its_job(name, expected, tmp_path, monkeypatch, capsys):
    with Services() as services:
        for variable, value in {**services.environment, "TREADLE_RECORDS": str(tmp_path)}.items():
            monkeypatch.setenv(variable, value)
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"), run_name="__main__")
    output = capsys.readouterr().out + "".join(path.read_text() for path in tmp_path.glob("*.csv"))
    assert [text for text in expected if text not in output] == [], output
    assert '"What does a tune-up cost?"' not in output


@pytest.mark.slow
def test_the_command_starts_offline(tmp_path):
    find_weights()
    command = [sys.executable, "-c", "from treadle.cli import main; main()", "What is 48213 times 977?"]
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    done = subprocess.run(command, cwd=tmp_path, env=offline, input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "calculate(" in done.stderr
    assert "47104101" in done.stdout.replace(",", "")


@pytest.mark.slow
def test_a_new_engine_does_not_read_the_tools_again():
    code = """
import typing, treadle
def paint(colour: typing.Literal["red", "blue"]): "Paint the wall."
usage = treadle.Agent(tools=[paint], approve=True).run("Peins le mur en rouge").usage
print(usage.input_tokens - usage.cached_tokens)
"""
    read = [int(subprocess.check_output([sys.executable, "-c", code])) for _ in range(2)]
    assert read[1] < 300  # The choice takes a quiz, whose prompt must not displace the conversation.


@pytest.mark.slow
def test_a_renamed_stock_is_found_by_searching(monkeypatch, tmp_path):
    for name in ("models", "prompts"):
        (tmp_path / name).symlink_to(cache_folder(name))
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))  # The chart goes there too.
    with Services() as services:
        for name, value in services.environment.items():
            monkeypatch.setenv(name, value)
        result = Agent(tools=toolbox.tool_set("stocks")).run("Show me Facebook's stock")
    steps = [(call.name, call.arguments.get("ticker")) for call in result.calls]
    assert steps == [("get_stock", "FB"), ("search_web", None), ("get_stock", "META")]
    assert result.calls[-1].files
