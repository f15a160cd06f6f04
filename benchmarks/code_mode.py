"""What code mode saves, and what it costs.

python benchmarks/code_mode.py [--calls 5000]

The model is scripted, and makes no mistakes. Tokens are estimated from the text, tool definitions included.
"""

import argparse
import asyncio
import json
import resource
import tempfile
import time
from itertools import count
from pathlib import Path
from typing import TypedDict

from treadle import Agent, tool
from treadle.code import code_mode
from treadle.core.text import estimate_tokens
from treadle.testing import ScriptedModel, call

ORDERS, BATCH = range(1000, 1500), 10
LATE = list(ORDERS[::12][:40])
REFUNDS = """
refunded = []
for order_id in list_orders():
    order = get_order(order_id)
    if order["days_late"] > 7:
        refund(order_id, order["total"])
        refunded.append(order_id)
refunded
"""


class Order(TypedDict):
    id: int
    customer: str
    total: float
    days_late: int


@tool(read_only=True)
def list_orders() -> list[int]:
    """The ids of all open orders."""
    return list(ORDERS)


@tool(read_only=True)
def get_order(id: int) -> Order:
    """One order."""
    return {"id": id, "customer": f"customer {id}", "total": 19.5, "days_late": 9 if id in LATE else id % 7}


def refunds(wrap, replies):
    """Requests, all tokens, and tokens if each counted only once, as under a free and perfect cache."""
    refunded = []

    def refund(id: int, amount: float) -> str:
        """Refund an order."""
        refunded.append(id)
        return "refunded"

    model = ScriptedModel([*replies, "I refunded 40 orders."])
    agent = Agent(model, tools=wrap([list_orders, get_order, refund]), max_steps=100)
    result = agent.run("Refund every order that is more than a week late.")
    assert result.ok and refunded == LATE
    specs = [[spec.name, spec.description, spec.parameters] for spec in model.requests[0].tools]
    definitions, requests = estimate_tokens(json.dumps(specs)), len(model.requests)
    last = result.chat.transcript[-1].usage
    return requests, result.usage.total_tokens + definitions * requests, last.total_tokens + definitions


def in_batches(calls):
    return [calls[start : start + BATCH] for start in range(0, len(calls), BATCH)]


def savings():
    reads = in_batches([call("get_order", id=id) for id in ORDERS])
    writes = in_batches([call("refund", id=id, amount=19.5) for id in LATE])
    plain = refunds(list, [call("list_orders"), *reads, *writes])
    script = refunds(lambda tools: [code_mode(tools)], [call("run_code", code=REFUNDS)])
    print("| 500 orders, 40 to refund | Calls in tens | One script | Ratio |\n|---|---:|---:|---:|")
    for label, a, b in zip(("Requests", "Tokens", "Tokens, each counted once"), plain, script, strict=True):
        print(f"| {label} | {a:,} | {b:,} | {a / b:.0f}x |")


def cpu():
    """Ours, and that of the sandboxes that have ended."""
    workers = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + workers.ru_utime + workers.ru_stime


def costs(calls, folder):
    names = map(str, count())

    def timed(label, function, saved, run):
        note = tool(lambda id: None, name="note")
        finish = tool(lambda: "finished", name="finish", approval=True)
        script = f"for n in range({calls}):\n    {function}(n)\nfinish()"
        model = ScriptedModel([call("run_code", code=script), "Done."])
        agent, name = Agent(model, tools=[code_mode([get_order, note, finish])]), next(names)
        chat = agent.chat(name, store=folder / "chats.db") if saved else agent.chat()
        began = cpu()
        [waiting] = run(chat).pending
        each = (cpu() - began) / calls * 1000
        chat.approve(waiting)
        began, began_cpu = time.perf_counter(), cpu()
        result = (agent.chat(name, store=folder / "chats.db") if saved else chat).resume()
        assert result.calls[0].result == "finished"
        print(f"| {label} | {each:.2f} | {time.perf_counter() - began:.2f} | {cpu() - began_cpu:.2f} |")

    print(f"\n| {calls:,} inner calls | CPU a call (ms) | Reopening and resuming (s) | Its CPU (s) |")
    print("|---|---:|---:|---:|")
    timed("Reads, unsaved", "get_order", False, lambda chat: chat.run("Go."))
    timed("Reads, SQLite", "get_order", True, lambda chat: chat.run("Go."))
    timed("Writes, SQLite", "note", True, lambda chat: chat.run("Go."))
    timed("Reads, SQLite, async", "get_order", True, lambda chat: asyncio.run(chat.arun("Go.")))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--calls", type=int, default=5000)
    calls = parser.parse_args().calls
    savings()
    with tempfile.TemporaryDirectory() as folder:
        costs(calls, Path(folder))


if __name__ == "__main__":
    main()
