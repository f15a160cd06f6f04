"""`treadle eval`, against a server."""

import json
from pathlib import Path

import pytest
from fakes.provider import FakeProvider, Status, use

from treadle.cli import main

TOOLS = 'def add(a: int, b: int) -> int:\n    """Add."""\n    return a + b\n'
CASES = [
    {"id": "sum", "kind": "math", "prompt": "1 + 2?", "calls": ["add"], "answer": 3},
    {"id": "hello", "kind": "talk", "prompt": "Hello", "calls": [], "answer": "hi"},
]
PASSING = (use("add", a=1, b=2), "3", "Hi")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, provider):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("tools.py").write_text(TOOLS)
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, CASES)))

    def run(*more, model="chat:a", server=provider):
        with pytest.raises(SystemExit) as ended:
            main(["eval", "cases.jsonl", "-t", "tools.py", "-m", model, "--base-url", server.base_url, *more])
        return ended.value.code or 0, *capsys.readouterr()

    return run


def test_two_models_in_one_table_with_their_failures(run, provider):
    provider.script(*PASSING, "It is 4 [red]\x1b[2J", "Hi")
    code, out, _ = run("-m", "chat:b")
    rows = [line.split()[:3] for line in out.splitlines()]
    assert code == 0
    assert ["chat:a", "2/2", "100.0%"] in rows and ["chat:b", "1/2", "50.0%"] in rows
    assert ["math", "0/1", "0.0%"] in rows
    assert (
        "Failed: sum on chat:b\n  missing call add()\n  the answer lacks '3'\n  said: It is 4 [red]\\x1b"
        in out
    )


@pytest.mark.parametrize(("percent", "code"), [("50", 0), ("51", 1)])
def test_fail_under(run, provider, percent, code):
    provider.script("No", "Hi")
    assert run("--fail-under", percent)[0] == code


def test_kind_picks_cases(run, provider):
    provider.script("Hi")
    assert "1/1" in run("--kind", "talk")[1]
    assert run("--kind", "tlak")[0] == 2


def test_it_resumes_after_ctrl_c_and_starts_afresh_once_finished(run, provider):
    Path("tools.py").write_text(TOOLS + "def stop():\n    raise KeyboardInterrupt\n")
    Path("cases.jsonl").write_text(json.dumps(CASES[0]) + '\n{"prompt": "Hello"}')
    provider.script(*PASSING[:2], use("stop"), "Hi", *PASSING)
    assert run()[0] == 130
    _, out, err = run()
    assert "2/2" in out and "1 of the outcomes came from an earlier run" in err
    assert len(provider.requests) == 4
    run()
    assert len(provider.requests) == 7


def test_a_bad_key_stops_it_and_is_not_scored(run, provider):
    provider.script(*PASSING[:2], Status(401, "Bad key"), "Hi")
    code, out, err = run()
    assert (code, out) == (1, "") and "Bad key" in err
    assert "2/2" in run()[1]


def edit(name, old, new):
    Path(name).write_text(Path(name).read_text().replace(old, new))


@pytest.mark.parametrize("change", ["nothing", "model", "server", "code", "cases", "system", "yes", "fresh"])
def test_outcomes_are_reused_only_if_nothing_changed(run, provider, change):
    provider.script(*PASSING, *PASSING)
    run("--out", "out.jsonl")
    if change == "code":
        edit("tools.py", "a + b", "b + a")
    if change == "cases":
        edit("cases.jsonl", '"prompt": "', '"prompt": "So, ')
    more = {"system": ["-s", "Be brief."], "yes": ["--yes"], "fresh": ["--fresh"]}.get(change, [])
    with FakeProvider(*PASSING) as other:
        server = other if change == "server" else provider
        _, out, _ = run(
            "--out", "out.jsonl", *more, model="chat:b" if change == "model" else "chat:a", server=server
        )
    assert "2/2" in out
    assert len(provider.requests) + len(other.requests) == (3 if change == "nothing" else 6)


def test_a_line_cut_short_by_a_crash_is_run_again(run, provider):
    provider.script(*PASSING, "Hi")
    run("--out", "out.jsonl")
    Path("out.jsonl").write_text(Path("out.jsonl").read_text()[:-30])
    run("--out", "out.jsonl")
    assert [json.loads(line)["case"] for line in Path("out.jsonl").read_text().splitlines()] == [
        "sum",
        "hello",
    ]


@pytest.mark.parametrize("other", [("--kind", "talk"), ("-s", "Be brief.")])
def test_another_evaluation_leaves_this_ones_progress(run, provider, other):
    provider.script(*PASSING[:2], Status(401, "Bad key"))
    run()
    provider.default = "Hi"
    run(*other)
    assert "1 of the outcomes came from an earlier run" in run()[2]


def test_a_fresh_run_that_is_cut_short_does_not_go_on_with_old_outcomes(run, provider):
    provider.script(*PASSING, Status(401, "Bad key"), *PASSING[:2], Status(401, "Bad key"), "No")
    run("--out", "out.jsonl")
    before = Path("out.jsonl").read_text()
    run("--out", "out.jsonl", "--fresh")
    assert Path("out.jsonl").read_text() == before
    run("--out", "out.jsonl", "--fresh")
    assert "1/2" in run("--out", "out.jsonl")[1]
    assert len(Path("out.jsonl").read_text().splitlines()) == 2


@pytest.mark.parametrize("name", ["cases.jsonl", "tools.py", "settings.json"])
def test_another_file_is_never_written_to(run, name):
    Path("settings.json").write_text('{"model": "local"}')
    before = Path(name).read_bytes()
    code, _, err = run("--out", name)
    assert code == 2 and "other than outcomes" in err
    assert Path(name).read_bytes() == before


PAY = """
from treadle import OutcomeUnknown

def add(a: int, b: int) -> int:
    with open("ledger", "a") as ledger:
        ledger.write("paid ")
    if not a:
        raise OutcomeUnknown("No answer.")
    return a + b
"""


@pytest.mark.parametrize("options", [[], ["--yes"]])
def test_a_case_that_was_cut_short_does_not_write_again(run, provider, options):
    Path("tools.py").write_text(PAY)
    provider.script(PASSING[0], Status(401), PASSING[0], "Hi", *PASSING)
    assert run(*options)[0] == 1
    assert "may already have had its effect" in run(*options)[1]
    assert Path("ledger").read_text() == "paid "
    assert "100.0%" in run(*options, "--fresh")[1]


def test_yes_does_not_cover_a_repeat_of_unknown_outcome(run, provider):
    Path("tools.py").write_text(PAY)
    Path("cases.jsonl").write_text(json.dumps({"prompt": "Add.", "calls": ["add", "add"]}))
    provider.script(use("add", a=0, b=1), use("add", a=0, b=1))
    assert "may already have had its effect" in run("--yes")[1]
    assert Path("ledger").read_text() == "paid "


def test_cases_with_no_kind_are_of_the_kind_other(run, provider):
    cases = [*CASES, {"prompt": "A"}, {"prompt": "B", "kind": "other"}]
    Path("cases.jsonl").write_text("\n".join(map(json.dumps, cases)))
    provider.default = "Hi"
    assert ["other", "2/2"] in [line.split()[:2] for line in run()[1].splitlines()]
    assert "2/2" in run("--kind", "other")[1]


@pytest.mark.parametrize(
    "options", [("--baseline", "--out"), ("--baseline", "--report"), ("--out", "--report")]
)
def test_one_file_may_not_serve_twice(run, provider, options):
    provider.script(*PASSING)
    run("--out", "o.html")
    before = Path("o.html").read_text()
    code, _, err = run(options[0], "o.html", options[1], str(Path("o.html").absolute()))
    assert code == 2 and "the same file" in err and Path("o.html").read_text() == before


def test_the_setup_has_the_address_without_credentials(treadle, provider):
    provider.script("Hi")
    address = provider.base_url.replace("://", "://ann:pw@") + "?code=xyz"
    arguments = ["-m", "chat:a", "--base-url", address, "--out", "out.jsonl"]
    treadle("eval", "cases.jsonl", *arguments, cases=[{"prompt": "A"}])
    assert json.loads(Path("out.jsonl").read_text())["setup"]["addresses"] == [provider.base_url]
