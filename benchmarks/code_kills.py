"""Kills and pauses one script of payments at random, and checks a ledger of what was really paid.

python benchmarks/code_kills.py [--stops 200] [--seed 1]

Each life of the run is a new process, which approves what waits and goes on. It ends at the next approval, or
by SIGKILL: while it starts, replays, saves, or is in the middle of a payment.
"""

import argparse
import os
import random
import signal
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import pydantic_monty  # noqa: F401  Loaded once, and not in every life.

from treadle import Agent, CustomModel, Results, tool
from treadle.code import code_mode
from treadle.testing import call

SCRIPT = """
for invoice in invoices():
    while True:
        try:
            pay(invoice)
            break
        except RuntimeError:  # It was cut short, so only the bank knows.
            if is_paid(invoice):
                break
"all paid"
"""
DONE, PAUSED, BROKE = 0, 3, 1


def ledger(folder):
    return [int(line) for line in (folder / "ledger").read_text().split()]


def cashier(folder, count):
    @tool(read_only=True)
    def invoices() -> list[int]:
        return list(range(count))

    @tool(read_only=True)
    def is_paid(invoice: int) -> bool:
        return invoice in ledger(folder)

    @tool(approval=lambda invoice: invoice % 3 == 0)
    def pay(invoice: int) -> None:
        time.sleep(0.001)
        with (folder / "ledger").open("a") as file:
            file.write(f"{invoice}\n")
        time.sleep(0.001)

    def reply(request):
        last = request.messages[-1]
        return last.calls[0].content if isinstance(last, Results) else call("run_code", code=SCRIPT)

    return Agent(CustomModel("cashier", reply), tools=[code_mode([invoices, is_paid, pay])])


def live(agent, folder, progress, rest):
    chat = agent.chat("payments", store=folder / "chats.db")
    for waiting in chat.pending:
        chat.approve(waiting, rest=rest)
    for event in chat.stream(None if chat.transcript else "Pay the invoices."):  # noqa: B007
        os.write(progress, b".")
    if event.pending:
        return PAUSED
    assert event.ok and sum(not made.script for made in event.calls) == 1, event.text
    (folder / "answer").write_text(event.text)
    return DONE


def one_life(agent, folder, dice, last):
    """Gives its exit code. The last lives are left alone, and approve all that remains."""
    watch, progress = os.pipe()
    if not (pid := os.fork()):
        try:
            os._exit(live(agent, folder, progress, rest=last))
        except BaseException:
            traceback.print_exc()
            os._exit(BROKE)
    os.close(progress)
    if not last and dice.random() < 0.75:
        events = dice.randrange(7)
        for _ in range(events):
            os.read(watch, 1)
        time.sleep(dice.uniform(0, 0.003 if events else 0.03))
        os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    os.close(watch)
    return code


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stops", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    dice, count, ends = random.Random(options.seed), 3 * options.stops + 3, Counter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ledger").touch()
        agent = cashier(folder, count)
        while not (ends[DONE] or ends[BROKE]):
            ends[one_life(agent, folder, dice, last=ends.total() >= options.stops)] += 1
        assert ends[DONE] and ends.total() > options.stops, ends
        assert (folder / "answer").read_text().startswith("all paid"), (folder / "answer").read_text()
        assert ledger(folder) == list(range(count)), "A payment was repeated, missed, or out of order."
        log = agent.chat("payments", store=folder / "chats.db").log
    cut_short = sum(getattr(getattr(entry, "entry", None), "unknown", False) for entry in log)
    print(
        f"{ends[-signal.SIGKILL]} kills ({cut_short} in the middle of a payment) and {ends[PAUSED]} pauses: "
        f"each of {count} invoices was paid exactly once."
    )


if __name__ == "__main__":
    main()
