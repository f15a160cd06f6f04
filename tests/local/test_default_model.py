"""The first things that anyone tries, on the real default model."""

import json
import os
import re
import subprocess
import sys

import pytest
from toolbox.stand_ins import Services

from treadle import Agent, toolbox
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


def test_the_time(ask):
    result = ask("What time is it?")
    assert names(result) == ["get_current_time"]
    assert re.search(r":\d\d", result.calls[0].content)[0] in result.text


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


def test_a_missing_file(ask):
    result = ask("Read notes.txt")
    assert names(result) == ["read_file"]
    assert result.text.startswith("I could not do that.")


def test_small_talk(ask):
    result = ask("Hey there!")
    assert result.ok
    assert result.calls == []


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
    code = (
        "import treadle.toolbox as t, treadle; u = treadle.Agent(tools=t.DEFAULT).chat().step('1 + 2').usage"
    )
    code += "; print(u.input_tokens - u.cached_tokens)"
    read = [int(subprocess.check_output([sys.executable, "-c", code])) for _ in range(2)]
    assert read[1] < 100


@pytest.mark.slow
def test_a_renamed_stock_is_found_by_searching(monkeypatch, tmp_path):
    (tmp_path / "models").symlink_to(find_weights().parent.parent)
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(tmp_path))  # The chart goes there too.
    with Services() as services:
        for name, value in services.environment.items():
            monkeypatch.setenv(name, value)
        result = Agent(tools=toolbox.tool_set("stocks")).run("Show me Facebook's stock")
    steps = [(call.name, call.arguments.get("ticker")) for call in result.calls]
    assert steps == [("get_stock", "FB"), ("search_web", None), ("get_stock", "META")]
    assert "612.5" in result.text
    assert result.calls[-1].files
