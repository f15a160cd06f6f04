"""The commands as real processes, which are interrupted, killed and frozen."""

import signal
from collections import Counter
from pathlib import Path

import pytest
from batch.clerk import make_agent, noted, wait_until
from store.postgres_server import server

from treadle.batch import run_batch

BATCH = ("batch", "rows.csv", "-o", "out.jsonl", "--template", "{verb} {n}")


def write_rows(verb, count):
    Path("rows.csv").write_text("verb,n\n" + "".join(f"{verb},{number}\n" for number in range(count)))


def finished(process):
    said = process.communicate()[1]
    return process.returncode, said


def stalled(process):
    """The numbers of the invoices at which this process is waiting."""
    return [line.split()[1] for line in noted("stalled") if line.endswith(f" {process.pid}")]


def ready_worker(treadle, url):
    worker = treadle("worker", "--database", url, "--dead-after", "4")
    assert "ready" in worker.stderr.readline()
    return worker


@pytest.mark.slow
def test_the_summary_says_what_waits_and_how_to_go_on(treadle, results):
    write_rows("refund", 2)
    code, said = finished(treadle(*BATCH))
    assert code == 3
    assert 'Row 2 waits to run refund({"number": 1})' in said
    code, said = finished(treadle(*BATCH, "--approve", "1,2"))
    assert (code, said.splitlines()[0]) == (0, "2 rows: 2 done.")
    assert [line["text"] for line in results()] == ["refunded 0", "refunded 1"]


def test_the_same_command_goes_on_after_a_kill(treadle, results):
    write_rows("pay", 30)
    stalls = [Path("stall-tool-5"), Path("stall-model-9")]
    for stall in stalls:
        stall.touch()
    batch = treadle(*BATCH)
    wait_until(lambda: len(noted("requests")) == 58 and len(results()) == 5)
    batch.kill()
    batch.wait()
    for stall in stalls:
        stall.unlink()
    assert finished(treadle(*BATCH))[0] == 0
    assert sorted(noted("effects")) == sorted(f"pay {number}" for number in range(30))
    assert [line["n"] for line in results()] == [str(number) for number in range(30)]
    assert "unknown" in results()[5]["text"]
    assert not {f"pay {number}" for number in range(5)} & set(noted("requests")[58:])


@pytest.mark.slow
@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_cleanly(treadle, results, interrupt):
    write_rows("pay", 30)
    batch = treadle(*BATCH, "--rate", "1")
    wait_until(lambda: noted("effects"))
    batch.send_signal(interrupt)
    code, said = finished(batch)
    assert (code, said.splitlines()[-1]) == (130, "Stopped. Run the same command to go on.")
    assert finished(treadle(*BATCH))[0] == 0
    assert len(noted("effects")) == len(results()) == 30


@pytest.mark.slow
@pytest.mark.parametrize("frozen_in", ["model", "tool"])
def test_three_workers_with_one_killed_and_one_frozen(treadle, results, frozen_in):
    url = server().new_database()
    write_rows("pay", 150)
    killed, frozen, steady = (ready_worker(treadle, url) for _ in range(3))
    stalls = [
        Path(f"stall-{place}-{worker.pid}")
        for place, worker in (("tool", killed), (frozen_in, frozen), ("model", steady))
    ]
    for stall in stalls:
        stall.touch()
    batch = treadle(*BATCH, "--database", url, "--no-work", "-j", "4")
    wait_until(lambda: len(noted("stalled")) == 12)
    killed.kill()
    frozen.send_signal(signal.SIGSTOP)

    # The batch is kept going by its last row until the frozen worker has lost its rows, and is back.
    last = Path("stall-model-149")
    last.touch()
    stalls[2].unlink()
    wait_until(lambda: len(results()) == 149)
    stalls[1].unlink()
    frozen.send_signal(signal.SIGCONT)
    steady.terminate()
    last.unlink()
    assert finished(batch)[0] == 0
    assert finished(steady)[0] == 130

    assert [line["n"] for line in results()] == [str(number) for number in range(150)]
    cut_off = stalled(killed) + (stalled(frozen) if frozen_in == "tool" else [])
    assert {line["n"] for line in results() if line["text"] != f"paid {line['n']}"} == set(cut_off)
    # The thawed worker is as good as new, and has done nothing more with the rows that it lost.
    assert (
        finished(treadle(*BATCH, "--database", url, "--no-work", "--template", "say {n}", "--restart"))[0]
        == 0
    )
    frozen.terminate()
    assert finished(frozen)[0] == 130
    assert Counter(noted("effects")) == {f"pay {number}": 1 for number in range(150)}


@pytest.mark.slow
def test_a_batch_outlasts_a_crash_of_postgres(treadle, results):
    url = server().new_database()
    write_rows("pay", 200)
    ready_worker(treadle, url)
    batch = treadle(*BATCH, "--database", url, "--rate", "6000")
    wait_until(lambda: len(noted("effects")) > 40)
    server().crash()
    server().start()
    assert finished(batch)[0] == 0
    assert [line["n"] for line in results()] == [str(number) for number in range(200)]
    assert set(Counter(noted("effects")).values()) == {1}


@pytest.mark.slow
def test_workers_share_the_budget_and_leave_other_agents_rows_alone(treadle):
    url = server().new_database()
    write_rows("say", 100)
    worker = ready_worker(treadle, url)
    code, said = finished(treadle(*BATCH, "--database", url, "-j", "1", "--total-tokens", "200"))
    assert (code, "budget of 200 tokens" in said) == (4, True)
    assert len(noted("requests")) in (20, 21)

    def told(progress):
        raise KeyboardInterrupt(worker.stderr.readline())

    with pytest.raises(KeyboardInterrupt, match=r"Not helping with .*other\.jsonl"):
        run_batch(
            make_agent(instructions="Other."),
            ["pay 1"],
            "other.jsonl",
            database=url,
            work=False,
            on_progress=told,
        )
    assert not noted("effects")
