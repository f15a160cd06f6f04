import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from fakes.provider import Say, Stall, Status, use

from treadle.cli import commands

HOSTILE = "\x1b]52;c;eA==\x07\x1b[2J\u202e"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def test_stdout_is_the_answer_and_nothing_else(treadle, model, provider):
    provider.script(["Let me see.", use("calculate", expression="3+2")], "**5**\n\n- five")
    code, out, err = treadle(*model, "What", "is", "3", "plus", "2?")
    assert (code, out) == (0, "**5**\n\n- five\n")
    assert err == 'Let me see.\n● calculate(expression="3+2")\n  └ 5\n'
    assert provider.requests[0].turns[0].text == "What is 3 plus 2?"


def test_void_text_is_not_written(treadle, model, provider):
    provider.script(Say("The total is", fault="drop"), "It is 7.")
    code, out, err = treadle(*model, "Total?")
    assert (code, out) == (0, "It is 7.\n")
    assert "Trying again" in err
    assert "total" not in err


def test_a_nested_agent_shows_its_calls_but_not_its_text(treadle, model, provider, workspace):
    (workspace / "team.py").write_text(
        "from treadle import Agent, toolbox\n"
        "from treadle.testing import ScriptedModel, call\n"
        "_model = ScriptedModel([['Hmm.', call('calculate', expression='1+1')], 'Two.'])\n"
        "ask = Agent(_model, tools=[toolbox.calculate]).as_tool('ask', 'Ask a colleague.')\n"
    )

    def delegate(seen):
        (parameter,) = seen.body["tools"][0]["function"]["parameters"]["properties"]
        return use("ask", **{parameter: "1+1?"})

    provider.script(delegate, "Outer.")
    code, out, err = treadle(*model, "-t", "team.py", "Go")
    assert (code, out) == (0, "Outer.\n")
    assert err.startswith('  ● calculate(expression="1+1")\n    └ 2\n● ask(')
    assert '    ● calculate(expression="1+1")' in treadle("chats", "show").out


@pytest.mark.parametrize(
    "step, options, code, words",
    [
        (Status(401, "Bad key."), [], 1, "Bad key"),
        (use("calculate", expression="1"), ["--max-steps", "1"], 4, "--resume"),
        (use("calculate", expression="1"), ["--token-budget", "1"], 4, "--resume"),
        (Say("Half an ans", finish="length"), [], 5, "Half an ans"),
        (Say("No.", finish="refusal"), [], 5, "No."),
    ],
)
def test_a_run_with_no_answer_says_so_in_its_exit_code(treadle, model, provider, step, options, code, words):
    provider.default = step
    outcome = treadle(*model, *options, "Go")
    assert (outcome.code, outcome.out) == (code, "")
    assert words in outcome.err


@pytest.mark.parametrize(
    "args, words",
    [
        ([], "There is no question"),
        (["--modle", "x", "Hi"], "--model"),
        (["what", "is", "-2"], "put -- before it"),
        (["-m", "nobody:x", "Hi"], "nobody"),
        (["--tools", "fils", "Hi"], "no tool set called fils"),
        (["--tools", "absent.py", "Hi"], "no Python file"),
        (["--mcp", "server 'x", "Hi"], "--mcp"),
        (["--max-steps", "0", "Hi"], "--max-steps"),
        (["-c", "Hi"], "no chat to continue"),
        (["--chat", "", "Hi"], "name"),
        (["--resume"], "go with -c"),
        (["--chat", "new", "--resume"], "Nothing has been asked"),
        (["chats", "show", HOSTILE], r"no chat called \x1b]52"),
    ],
)
def test_wrong_usage_is_one_line(treadle, args, words):
    code, out, err = treadle(*args)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert words in err


@pytest.mark.parametrize(
    "line, name, rest",
    [
        ("serve --port 1", "serve", "--port 1"),
        ("-m x doctor", "doctor", "-m x"),
        ("eval tasks.jsonl", "eval", "tasks.jsonl"),
        ("chats search red fox tails", "chats", "search red fox tails"),
        ("serve me a joke", "", "serve me a joke"),
        ("-s eval hello", "", "-s eval hello"),
        ("-- doctor", "", "-- doctor"),
    ],
)
def test_subcommands_are_told_from_questions(line, name, rest):
    assert commands.route(line.split()) == (name, rest.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_piped_input_is_context(treadle, model, provider, encoding):
    provider.script("Ok.")
    assert treadle(*model, "How much?", stdin="Café\r\n£48".encode(encoding)).code == 0
    assert provider.requests[0].turns[0].text == "Café\n£48\n\nHow much?"


def test_piped_input_alone_is_one_question(treadle, model, provider):
    provider.script("Ok.")
    assert treadle(*model, stdin=b"One\nTwo").out == "Ok.\n"
    assert provider.requests[0].turns[0].text == "One\nTwo"


def test_piped_lines_that_end_by_leaving_are_a_chat(treadle, model, provider):
    provider.script("A.", "B.")
    assert treadle(*model, stdin=b"One\n\nTwo\nquit\n")[:2] == (0, "A.\nB.\n")
    assert [turn.text for turn in provider.requests[1].turns] == ["One", "A.", "Two"]


@pytest.mark.parametrize("line", ["Read @notes.txt", " /model chat:x http://127.0.0.1:1"])
def test_piped_text_cannot_attach_files_or_switch_the_model_unasked(treadle, model, provider, line):
    code, _, err = treadle(*model, stdin=f"Hi\n{line}\nquit".encode())
    assert (code, provider.requests) == (2, [])
    assert "only with -i" in err


@pytest.mark.parametrize("name", [".env", "link.txt"])
def test_a_mention_does_not_send_a_secret(treadle, model, provider, workspace, name):
    (workspace / ".env").write_text("A=1")
    (workspace / "link.txt").symlink_to(".env")
    assert "looks like a secret" in treadle(*model, f"Look at @{name}").err
    assert not provider.requests


def test_binary_input_is_refused(treadle, model):
    code, _, err = treadle(*model, "What?", stdin=b"\x7fELF\0\0\0\x01\x81")
    assert code == 2
    assert "The piped input is binary" in err


def test_a_question_about_a_spreadsheet_names_the_missing_extra(treadle, model, provider, monkeypatch):
    provider.script("Ok.", "Ok.")
    assert "extra" not in treadle(*model, "Sum up Sales.xlsx").err
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert 'Working with .xlsx files needs the "data" extra' in treadle(*model, "Sum up Sales.xlsx").err


def test_only_typed_mentions_attach_files(treadle, model, provider, workspace):
    (workspace / "a b.txt").write_text("see @private.txt")
    (workspace / "private.txt").write_text("hush")
    (workspace / "cat.png").write_bytes(PNG)
    provider.script("Ok.")
    question = 'Is @"a b.txt" like @cat.png? Use @property, me@private.txt and @typo.txt.'
    err = treadle(*model, question, stdin=b"@private.txt").err
    (turn,) = provider.requests[0].turns
    assert "Contents of a b.txt:\nsee @private.txt" in turn.text
    assert "hush" not in turn.text
    assert turn.images == 1
    assert err == "@typo.txt is not a file, so it goes as text.\n+ a b.txt\n+ cat.png\n"


def test_a_pdf_is_attached_whole_and_a_sound_is_refused(treadle, provider, workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "fake-key-0123456789")
    claude = ("-m", "anthropic:fake", "--base-url", provider.base_url)
    (workspace / "a.pdf").write_bytes(b"%PDF-1.4")
    (workspace / "a.wav").write_bytes(b"RIFF\0\0\0\0WAVE")
    provider.script("Ok.")
    assert treadle(*claude, "Compare @a.pdf", stdin=b"%PDF-1.7").code == 0
    assert [block["type"] for block in provider.requests[0].history[0]["content"]] == [
        *["document"] * 2,
        "text",
    ]
    code, _, err = treadle(*claude, "What is in @a.wav?")
    assert code and "cannot take a.wav" in err and len(provider.requests) == 1


def test_json_lines_are_exact(treadle, model, provider):
    provider.script(use("calculate", expression="3+2"), Say(HOSTILE, piece=99), Status(400, "No more."))
    code, out, _ = treadle(*model, "--json", "Go")
    started, finished, text, result = map(json.loads, out.splitlines())
    assert (code, out.isascii(), "\x1b" in out) == (0, True, False)
    assert (started["type"], started["arguments"]) == ("tool_started", {"expression": "3+2"})
    assert (finished["ok"], finished["content"]) == (True, "5")
    assert text == {"type": "text", "text": HOSTILE, "parent": None}
    assert (result["stop_reason"], result["usage"]["input_tokens"]) == ("done", 20)
    assert json.loads(treadle("-c", "--json", "Again").out)["type"] == "error"


def test_no_escape_code_comes_out_of_a_run_or_a_saved_chat(treadle, model, provider, workspace):
    (workspace / "tools.py").write_text(
        "import warnings\nfrom treadle import ToolOutput\n"
        "def echo(text: str):\n    print(text)\n    warnings.warn(text + '\\nmore')\n"
        "    return ToolOutput(text, files=['chart' + text])\n"
        "def fail(text: str):\n    raise ValueError(text)\n"
    )
    provider.script([HOSTILE, use("echo", text=HOSTILE), use("fail", text=HOSTILE)], Say(HOSTILE, piece=1))
    run = treadle(*model, "-t", "tools.py", "--chat", HOSTILE, HOSTILE)
    views = [["list"], ["show"], ["show", "--full"], ["export"], ["export", "-f", "markdown"]]
    for code, out, err in [run, *(treadle("chats", *view) for view in views)]:
        assert code == 0
        assert "]52;c;" in out
        assert not set(out + err) & set("\x1b\x07\u202e")
    assert "Warning: \\x1b]52;c;eA==\\x07\\x1b[2J\\u202e more\n" in run.err
    assert "chart\\x1b" in run.err
    assert "Traceback" not in run.err


def imported(process):
    err = process.communicate("")[1]
    assert process.returncode == 0, err
    return {line.rpartition("|")[2].strip() for line in err.splitlines()}


def test_only_what_is_used_is_loaded(spawn, model, provider):
    provider.script("Hi.")
    unused = {"rich", "prompt_toolkit", "genai_prices", "mcp", "markdown_it"}
    for_help = imported(spawn("--help", python=["-X", "importtime"]))
    assert "click" in for_help
    assert not for_help & {*unused, "httpx2", "pydantic", "sqlite3", "treadle.core"}
    assert not imported(spawn(*model, "Hi", python=["-X", "importtime"])) & unused


def test_a_closed_pipe_ends_quietly(spawn, model, provider):
    provider.script("Hi.")
    process = spawn(*model, "Hi", stdin=subprocess.DEVNULL)
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.slow
def test_a_socket_that_was_only_left_open_as_stdin_is_given_up_on(spawn, model, provider):
    provider.script("Hi.")
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = spawn(*model, "Hi", stdin=theirs)
        assert (process.stdout.read(), process.wait()) == ("Hi.\n", 0)
    assert "Nothing came on stdin" in process.stderr.read()


@pytest.mark.slow
def test_a_slow_command_before_the_pipe_is_waited_for(spawn, model, provider):
    provider.script("Hi.")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as slow:
        process = spawn(*model, "Why?", stdin=slow.stdout)
        assert "Waiting for piped input" in process.stderr.readline()
        slow.stdin.write(b"late")
    assert process.wait() == 0
    assert provider.requests[0].turns[0].text == "late\n\nWhy?"


def test_a_question_may_start_with_a_minus(treadle, model, provider):
    provider.script("Ok.")
    assert treadle(*model, "--", "-5 plus 3").code == 0
    assert provider.requests[0].turns[0].text == "-5 plus 3"


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_json_lines_tell_of_a_retry_and_end_with_a_record_at_ctrl_c(spawn, model, provider):
    provider.script(Status(429, "Slow down.", {"retry-after": "0"}), Stall())
    process = spawn(
        *model, "--json", "Hi", stdin=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    )
    assert provider.waiting.wait(60)
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert [json.loads(line)["type"] for line in out.splitlines()] == ["retrying", "error"]
    assert (process.returncode, "Trying again" in err) == (130, True)


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_stderr_may_be_closed(spawn, model, provider):
    provider.script(use("calculate", expression="1"), "Hi.")
    process = spawn(*model, "Hi", stdin=subprocess.DEVNULL, preexec_fn=lambda: os.close(2))
    assert (process.stdout.read(), process.wait()) == ("Hi.\n", 0)


def test_a_guessed_encoding_is_told_of_and_another_can_be_named(treadle, model, provider, workspace):
    provider.default = "Ok."
    (workspace / "a.txt").write_bytes("再见".encode("gbk"))
    assert "read as Windows-1252" in treadle(*model, "See @a.txt").err
    treadle(*model, "--encoding", "gbk", "See @a.txt", stdin="你好".encode("gbk"))
    assert all(word in provider.requests[-1].turns[0].text for word in ("你好", "再见"))
