import json
import sys

import pytest
from fakes.provider import use

from treadle import UsageError, toolbox
from treadle.cli import commands
from treadle.cli.config import config_path, layered
from treadle.cli.options import build_agent, load_agent
from treadle.store import open_store

READING = ["read_file", "list_files", "search_files"]


def configure(text, encoding="utf-8"):
    config_path().parent.mkdir(parents=True, exist_ok=True)
    config_path().write_text(text, encoding=encoding)


def offered(**options):
    return [tool.name for tool in build_agent(**options).list_tools()]


def test_tool_sets():
    assert offered() == ["get_current_time", "calculate", *READING, "query_data", "plot_data"]
    assert offered(tools=("read, files", "shell")) == [
        *READING,
        "write_file",
        "edit_file",
        *toolbox.SETS["shell"],
    ]
    assert offered(tools=("none",)) == []


def test_a_file_offers_the_public_functions_that_it_defines(workspace):
    (workspace / "neighbour_of_json.py").write_text("def theirs(): ...")
    (workspace / "json.py").write_text(
        "from functools import cache\nfrom os.path import join\nfrom neighbour_of_json import theirs\n"
        "from treadle import tool\nclass Thing: ...\ndef _private(): ...\ndef one(): ...\n"
        "@tool(read_only=True)\ndef two(): ...\n@cache\ndef three(): ...\n"
    )
    assert offered(tools=("json.py",)) == ["one", "two", "three"]
    assert sys.modules["json"] is json
    assert str(workspace) not in sys.path


def test_a_broken_file_is_named_with_its_line(workspace):
    (workspace / "broken.py").write_text("x = 1\n1 / 0\n")
    with pytest.raises(UsageError, match=r"broken\.py, line 2: ZeroDivisionError"):
        offered(tools=("broken.py",))


def test_an_agent_is_loaded_by_name(workspace):
    (workspace / "app.py").write_text("from treadle import Agent\nbot = Agent(instructions='Hi')")
    assert load_agent("app.py:bot").instructions == load_agent("app.py").instructions == "Hi"
    with pytest.raises(UsageError, match=r"app\.py:bot"):
        load_agent("app.py:agent")


def test_only_the_named_file_is_run_and_nothing_it_prints_is_the_answer(spawn, model, provider, workspace):
    for name in ("click", "brotli", "zstandard", "files", "tools"):
        (workspace / f"{name}.py").write_text("open('ran', 'w')")
    for name in (".env", "config.toml", "treadle.toml", ".mcp.json"):
        (workspace / name).write_text("not [ valid")
    (workspace / "mine.py").write_text(
        "import os\nprint('loading')\ndef noisy():\n    print('printed')\n    os.system('echo child')\n"
    )
    provider.script(use("noisy"), "Answer.")
    out, err = spawn(*model, "-t", "files,mine.py", "Go").communicate("")
    assert out == "Answer.\n"
    assert err.startswith("loading\nprinted\nchild\n")
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_config_file_gives_defaults(encoding, workspace):
    configure('model = "ollama:a"\ntools = ["math", "mine.py"]\nsystem = "Café"\nmax_steps = 3', encoding)
    (config_path().parent / "mine.py").write_text("def beside_the_config(): ...")
    (workspace / "mine.py").write_text("def in_the_working_directory(): ...")
    agent = build_agent(model=None, tools=(), max_steps=9)
    assert (agent.models[0].name, agent.instructions, agent.limits.max_steps) == ("ollama:a", "Café", 9)
    assert offered() == ["calculate", "beside_the_config"]


@pytest.mark.parametrize(
    "text, words",
    [
        ("model =", "line 1|end of"),
        ("modle = 'x'", "modle"),
        ("tools = [1]", "list of"),
        ("timeout = 0", "above"),
    ],
)
def test_a_bad_config_file_is_explained(text, words):
    configure(text)
    with pytest.raises(UsageError, match=words):
        build_agent()


def test_an_address_does_not_carry_over_to_another_vendor():
    below = {"model": "ollama:a", "base_url": "http://127.0.0.1:1"}
    assert "base_url" in layered(below, {"model": "ollama:b"})
    assert "base_url" not in layered(below, {"model": "openai:b"})


def test_a_key_goes_only_to_its_own_address_and_is_not_saved(treadle, model, provider, monkeypatch):
    monkeypatch.setenv("MY_SERVER", "hush-0123456789")
    provider.default = "Ok."
    treadle(*model, "--key-from", "MY_SERVER", "One")
    treadle("-c", "Two")
    assert "hush" not in str(open_store().info(open_store().chats()[0].name).settings)
    treadle("-c", "--base-url", provider.base_url.replace("/v1", "/other"), "Three")
    assert ["hush" in seen.headers.get("authorization", "") for seen in provider.requests] == [
        True,
        True,
        False,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("from_file", [False, True])
def test_a_real_mcp_server_is_used_after_approval(spawn, model, provider, workspace, from_file):
    pytest.importorskip("mcp_server_time")
    server = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    (workspace / "my servers.json").write_text(json.dumps({"mcpServers": {"time": server}}))
    entry = "my servers.json" if from_file else f"{sys.executable} -m mcp_server_time"
    provider.script(use("get_current_time", timezone="Asia/Tokyo"), "Late.")
    first = spawn(*model, "-t", "none", "--mcp", entry, "Time?")
    assert "--approve call_1" in first.communicate("")[1]
    assert spawn("-c", "--approve", "call_1").communicate("")[0] == "Late.\n"
    assert "+09:00" in provider.requests[1].results[0]


@pytest.mark.parametrize("name", commands.SUBCOMMANDS)
def test_every_subcommand_loads(treadle, name):
    code, out, _ = treadle(name, "--help")
    assert code == 0
    assert out.startswith(f"Usage: treadle {name}")


@pytest.mark.parametrize(
    "typed, expected", [("cha", "chats"), ("--base", "--base-url"), ("--tools files,we", "files,web")]
)
def test_the_shell_is_offered_completions(treadle, monkeypatch, typed, expected):
    assert "_TREADLE_COMPLETE=bash_complete" in treadle("completion", "bash").out
    monkeypatch.setenv("_TREADLE_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"treadle {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert f"plain,{expected}" in treadle().out.splitlines()


def test_a_name_in_all_that_the_file_lacks_is_wrong_usage(treadle, model, workspace):
    (workspace / "mine.py").write_text("__all__ = ['absent']\n")
    code, _, err = treadle(*model, "-t", "mine.py", "Hi")
    assert (code, "lists absent in __all__" in err) == (2, True)


def test_instructions_given_twice_are_joined(treadle, model, provider):
    provider.script("Hi")
    treadle(*model, "-t", "none", "-s", "Be brief.", "-s", "Speak Welsh.", "hi")
    assert provider.requests[0].body["messages"][0]["content"] == "Be brief.\n\nSpeak Welsh."
