"""Running a batch again repeats no effect, and loses no work, whatever has changed or was cut short."""

import itertools
import multiprocessing
import os
import random
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest
from batch import clerk
from batch.clerk import make_agent, noted, wait_until
from fakes.provider import use
from store.postgres_server import server

from treadle import UsageError
from treadle.batch import queue, run_batch  # noqa: F401  (so that a fork need not import DBOS)
from treadle.cli import main
from treadle.folders import config_folder
from treadle.secrets import MASK
from treadle.store import open_store
from treadle.store.sqlite import SQLite

OUT = Path("out.jsonl")
INVOICES = [{"n": number} for number in range(6)]


def run(rows, agent=None, **options):
    return run_batch(agent or make_agent(), rows, OUT, **options)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def database(request):
    return server().new_database() if request.param == "postgres" else None


@pytest.fixture
def command(provider, monkeypatch):
    """Runs `treadle batch` on rows.csv in this process, and gives its exit code."""
    monkeypatch.setattr(signal, "signal", lambda number, handler: None)

    def run(*options):
        model = ["-m", "chat:fake", "--base-url", provider.base_url]
        with pytest.raises(SystemExit) as stop:
            main(["batch", "rows.csv", "-o", str(OUT), *model, *options])
        return stop.value.code

    return run


def test_rows_that_paid_and_then_failed_do_not_pay_again_for_a_new_template(database, results):
    assert run(INVOICES, template="botch {n}", database=database).counts == {"error": 6}
    options = {"template": "pay {n}", "database": database}
    with pytest.raises(UsageError, match="input has changed"):
        run(INVOICES, **options)
    summary = run(INVOICES[::-1], make_agent(approve=True), accept_changes=True, **options)
    assert summary.counts == {"approval": 6}
    assert "already" in summary.pending[1][0]["warning"]
    run(INVOICES[::-1], approve=[1], **options)
    assert Counter(noted("effects")) == {f"pay {number}": 1 for number in range(5)} | {"pay 5": 2}


def test_a_row_that_is_corrected_in_place_remembers_its_effects():
    run(["say a", "botch 1"])
    assert run(["say a", "pay 1"], accept_changes=True).counts == {"done": 1, "approval": 1}
    assert noted("effects") == ["pay 1"]


@pytest.mark.parametrize("inputs", [[["say z", "say a", "insist 2"]], [["say a"], ["say a", "insist 2"]]])
def test_a_row_that_moves_or_comes_back_under_other_words_does_not_pay_again(inputs):
    run(["say a", "pay 2"])
    for rows in inputs:
        summary = run(rows, make_agent(approve=True), accept_changes=True)
    assert (summary.counts["approval"], noted("effects")) == (1, ["pay 2"])


def test_going_back_to_an_earlier_template_keeps_its_answers_and_forgets_no_effect(results):
    for template in ("rejected {n}", "pay {n}", "say {n}", "pay {n}"):
        run(INVOICES[:1], template=template, accept_changes=True)
    assert (results()[0]["text"], noted("requests").count("pay 0")) == ("paid 0", 2)
    for template in ("rejected {n}", "insist {n}"):
        summary = run(INVOICES[:1], template=template, accept_changes=True)
    assert (summary.counts, noted("effects")) == ({"approval": 1}, ["pay 0"])


def test_other_limits_or_instructions_take_up_the_rows_with_no_answer(database):
    rows, options = ["say a", "pay 1", "sulk b"], {"database": database}
    for _ in range(2):
        assert run(rows, make_agent(max_steps=1), **options).counts == {"done": 1, "max_steps": 2}
    assert len(noted("requests")) == 3
    assert run(rows, **options).counts == {"done": 2, "stuck": 1}
    assert run(rows, make_agent(instructions="Cheer up."), accept_changes=True, **options).ok
    assert (noted("effects"), noted("requests").count("say a")) == (["pay 1"], 1)


def test_waiting_for_the_rate_does_not_count_against_a_rows_timeout(monkeypatch):
    from treadle.batch.ledger import Ledger
    from treadle.drivers import control

    hours = []
    monotonic = control.time.monotonic
    clock = type("Clock", (), {"monotonic": lambda: monotonic() + 3600 * len(hours)})
    monkeypatch.setattr(control, "time", clock)
    monkeypatch.setattr(Ledger, "book_request", lambda self, run: hours.append(1) or 0.0)
    assert run(["pay 1"], make_agent(timeout=600), rate=1).ok
    assert len(hours) == 2


def test_a_restart_erases_the_old_chats_and_no_others(database):
    run(["say secret", "sulk secret"], database=database)
    store = open_store(database or f"{OUT}.state/batch.db")
    make_agent().chat("batch-mine", store=store).run("say hi")
    run(["say new"], database=database, restart=True)
    assert sorted(chat.title for chat in store.chats()) == ["say hi", "say new"]


def test_rows_get_only_the_tools_that_the_command_names(command, provider):
    Path("rows.csv").write_text("prompt\nRead notes.txt\n")
    config_folder().mkdir(parents=True, exist_ok=True)
    provider.default = "Ok."
    assert command() == 0
    (config_folder() / "config.toml").write_text('tools = ["files"]\nmcp = ["no-such-server"]')
    assert command("--restart") == command("--restart", "--tools", "math") == 0
    assert [len(seen.body.get("tools", ())) for seen in provider.requests] == [0, 0, 1]


def test_tools_that_rows_have_used_are_not_dropped_unasked(command, provider, capfd):
    Path("rows.csv").write_text("prompt\nAdd\n")
    provider.script(use("calculate", expression="1+1"), "2")
    assert (command("--tools", "default"), command()) == (0, 2)
    assert "give --tools default" in capfd.readouterr().err


def unpack(name, prompts):
    """A batch that version 0.1.0 was running when it was killed."""
    released = Path(__file__).with_name("released")
    Path(f"{OUT}.state").mkdir()
    shutil.copy(released / f"{name}.db", f"{OUT}.state/batch.db")
    shutil.copy(released / f"{name}.jsonl", OUT)
    Path("rows.csv").write_text("\n".join(["prompt", *prompts]))


def test_an_unfinished_batch_of_the_first_release_goes_on(results):
    unpack("clerk", ["pay 1", "refund 2", "sulk 3", "insist 4", "pay 5", "pay 6"])
    first = results()[0]
    summary = run("rows.csv", approve=[2])
    assert [line["stop_reason"] for line in results()] == [
        "done",
        "done",
        "stuck",
        "approval",
        "done",
        "done",
    ]
    assert results()[0] == first
    assert "already" in summary.pending[4][0]["warning"]
    assert sorted(noted("effects")) == ["pay 5", "pay 6", "refund 2"]


def test_so_does_one_whose_rows_had_the_default_tools_and_no_use_for_them(command, provider, results):
    unpack("options", ["One", "Two", "Three"])
    provider.default = "After."
    assert command() == 0
    assert [line["text"] for line in results()] == ["Before.", "After.", "After."]


def killed_in_payment(treadle, *options):
    stall, stalled = Path("stall-tool-1"), len(noted("stalled"))
    stall.touch()
    batch = treadle("batch", "rows.csv", "-o", OUT, *options)
    wait_until(lambda: len(noted("stalled")) > stalled)
    batch.kill()
    batch.wait()
    stall.unlink()


@pytest.mark.slow
def test_after_a_kill_the_same_command_approves_no_repeat(treadle):
    Path("rows.csv").write_text("prompt\ninsist 1\n")
    for payments, answer in enumerate([["--yes"], ["--approve", "1"]], 1):
        killed_in_payment(treadle, *answer)
        again = treadle("batch", "rows.csv", "-o", OUT, *answer)
        assert "may already have had its effect" in again.communicate()[1]
        assert (again.returncode, len(noted("effects"))) == (3, payments)


def run_until_killed(steps, rows, agent, options):
    """In a fork, which dies with no warning after so many SQL statements and payments."""
    taken = itertools.count(1)

    def fatal(function):
        def step(*arguments, **keywords):
            value = function(*arguments, **keywords)
            if next(taken) == steps[function.__name__]:
                os.kill(os.getpid(), signal.SIGKILL)
            return value

        return step

    if "execute" in steps:
        SQLite.execute = fatal(SQLite.execute)
    else:
        clerk.stall = fatal(clerk.stall)
    run(rows, agent, accept_changes=True, concurrency=2, **options)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("seed", range(4))
def test_no_invoice_is_paid_twice_whatever_the_kills_and_changes(seed, results):
    chance = random.Random(seed)
    for _ in range(7):
        steps = chance.choice([{"execute": chance.randint(1, 130)}, {"stall": chance.randint(1, 6)}])
        rows = chance.sample(INVOICES, 6)
        agent = make_agent(approve=True, max_steps=chance.choice([1, 25]), instructions=chance.choice("AB"))
        options = {"template": chance.choice(["insist {n}", "botch {n}", "pay {n}"])}
        process = multiprocessing.get_context("fork").Process(
            target=run_until_killed, args=(steps, rows, agent, options)
        )
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        assert len(noted("effects")) == len(set(noted("effects")))
    summary = run(INVOICES, template="insist {n}", accept_changes=True)
    assert run(INVOICES, template="insist {n}", deny=list(summary.pending)).ok
    paid = Counter(noted("effects"))
    assert set(paid.values()) == {1}
    assert [line["n"] for line in results()] == list(range(6))
    # Each was paid, or a person was asked because it may have been.
    assert all(paid[f"pay {line['n']}"] or "denied" in line["text"] for line in results())


def test_a_key_in_a_row_reaches_neither_the_state_nor_the_results(results):
    key = "sk-proj-" + "Ab3dEf9hIj" * 4
    for _ in range(2):
        assert run([{"prompt": f"say {key}", "n": 1}]).counts == {"done": 1}
    assert [(line["prompt"], line["n"]) for line in results()] == [(f"say {MASK}", 1)]
    assert not [path for path in Path().rglob("*") if path.is_file() and key.encode() in path.read_bytes()]
