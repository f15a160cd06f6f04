"""Kills runs of saved chats at random moments and checks what is left. Usage: kills.py STORE FOLDER KILLS

A program of its own, so that each victim is forked from a warm parent that has no other threads.
"""

import os
import random
import signal
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

from treadle import Agent, ChatBusy, Reply, Results, ToolFinished, tool
from treadle.core.entries import Finished, Started
from treadle.store import open_store
from treadle.testing import ScriptedModel, call

STEPS = 8
where, folder, wanted = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3])
effects, seen = folder / "effects", folder / "seen"


def note(path, line):
    with path.open("a") as file:
        file.write(f"{line}\n")


def pay(invoice: int) -> str:
    """Pay an invoice."""
    note(effects, invoice)
    time.sleep(0.001)
    return "paid"


@tool(read_only=True)
def look(invoice: int) -> str:
    """Look at an invoice."""
    return f"invoice {invoice}"


def model(request):
    """Pays each invoice, and stubbornly tries again whenever it is not told that one was paid."""
    last = request.messages[-1]
    if isinstance(last, Results) and len(last.calls) == 2 and last.calls[1].content != "paid":
        return call("pay", **last.calls[1].arguments)
    step = sum(isinstance(message, Reply) and len(message.calls) == 2 for message in request.messages)
    return [call("look", invoice=step), call("pay", invoice=step)] if step < STEPS else "All paid."


def finish(name, ready):
    agent = Agent(ScriptedModel([model] * 99), tools=[look, pay], approve=lambda call: False)
    ready()
    chat = agent.chat(name, store=where)
    for event in chat.stream(None if chat.transcript else "Pay them."):
        if isinstance(event, ToolFinished):
            note(seen, event.call.id)


def killed_after(name, seconds):
    """Whether the run was still going."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            finish(name, lambda: os.close(writer))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    os.close(writer)
    os.read(reader, 1)
    os.close(reader)
    time.sleep(seconds)
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def left_of(name):
    while True:  # Postgres takes a moment to see that a client has gone.
        try:
            with open_store(where).hold(name):
                return open_store(where).read(name)
        except ChatBusy:
            assert "://" in where


def check_the_end(name):
    chat = Agent(ScriptedModel([])).chat(name, store=where)
    assert chat.last_result.text == "All paid."
    asked = [call.id for message in chat.transcript if isinstance(message, Reply) for call in message.calls]
    calls = [call for message in chat.transcript if isinstance(message, Results) for call in message.calls]
    assert [call.id for call in calls] == asked
    paid = [int(invoice) for invoice in effects.read_text().split()]
    assert len(paid) == len(set(paid))
    known = {call.arguments["invoice"] for call in calls if call.content == "paid"}
    unknown = {call.arguments["invoice"] for call in calls if "unknown" in call.content}
    assert known <= set(paid)
    assert known | unknown == set(range(STEPS))


def main():
    chance, tally = random.Random(4), Counter()
    finish("warm-up", lambda: None)
    reach = 0.02  # seconds; it adapts to the machine, so that most kills land in the middle of a run
    while tally["kills"] < wanted or not tally["in a tool"]:
        tally["chats"] += 1
        name, before = f"chat {tally['chats']}", []
        effects.write_text(""), seen.write_text("")
        while killed_after(name, chance.uniform(0, reach)):
            log = left_of(name)
            assert log[: len(before)] == before
            assert set(seen.read_text().split()) <= {
                item.call_id for item in log if isinstance(item, Finished)
            }
            tally["kills"] += len(log) > len(before)
            tally["in a tool"] += len(log) > len(before) and isinstance(log[-1], Started)
            reach *= 0.98 if len(log) > len(before) else 1.05
            before = log
        reach *= 0.98
        check_the_end(name)
    print(tally["kills"], dict(tally))


if __name__ == "__main__":
    main()
