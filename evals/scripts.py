"""Whether writing a script helps a model with sums and lists.

    python evals/scripts.py --out scripts.jsonl

Each task runs with plain calls, and with code mode. It passes if the answer has the right number.
"""

import re
import time
from functools import partial
from typing import TypedDict

import harness

from treadle import Agent, tool, toolbox
from treadle.code import code_mode


class Expense(TypedDict):
    category: str
    amount: float


class Order(TypedDict):
    id: int
    days_late: int


EXPENSES: list[Expense] = [
    {"category": ("food", "travel", "books")[n * n % 5 % 3], "amount": (n * 3701 % 9000 + 125) / 100}
    for n in range(1, 25)
]
ORDERS: list[Order] = [{"id": 7000 + n, "days_late": n * 5 % 13} for n in range(60)]
STOCK = {"bolts": 412, "nuts": 1378, "washers": 96, "screws": 2741, "nails": 655, "hinges": 83}


@tool(read_only=True)
def list_expenses() -> list[Expense]:
    """This month's expenses."""
    return EXPENSES


@tool(read_only=True)
def list_orders() -> list[Order]:
    """All open orders."""
    return ORDERS


@tool(read_only=True)
def list_parts() -> list[str]:
    """The names of the parts that we sell."""
    return list(STOCK)


@tool(read_only=True)
def count_in_stock(part: str) -> int:
    """How many of one part are in stock."""
    return STOCK[part]


TOOLS = [list_expenses, list_orders, list_parts, count_in_stock]
AMOUNTS = sorted(expense["amount"] for expense in EXPENSES)
TASKS = {
    "sums": [
        ("What is 18.40 + 7.25 + 132.10 + 56.80 + 9.99?", 224.54),
        ("I buy 3 teas at 2.85 and 4 buns at 1.65, and pay with 20. What is my change?", 4.85),
        ("A bill of 184 gets a 15% tip and is split between 4 people. What does each pay?", 52.9),
        ("What is the average of 71, 88, 94, 63 and 79.5?", 79.1),
        ("What do 2,500 euros come to after 3 years at 4% a year, compounded yearly?", 2812.16),
        ("What is the sum of the whole numbers from 17 to 140?", sum(range(17, 141))),
    ],
    "lists": [
        ("What do this month's expenses come to?", sum(AMOUNTS)),
        ("How much did I spend on travel?", sum(e["amount"] for e in EXPENSES if e["category"] == "travel")),
        ("What do my three largest expenses come to together?", sum(AMOUNTS[-3:])),
        ("How many orders are more than 7 days late?", sum(order["days_late"] > 7 for order in ORDERS)),
        ("Add up the days late of all open orders.", sum(order["days_late"] for order in ORDERS)),
        ("How many parts are in stock in all, over every kind that we sell?", sum(STOCK.values())),
    ],
}


def trial(agent, kind, question, expected):
    began = time.monotonic()
    result = agent.run(question)
    numbers = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", result.text))
    return {
        "kind": kind,
        "passed": result.ok and any(abs(float(number) - expected) < 0.006 for number in numbers),
        "seconds": time.monotonic() - began,
        "expected": round(expected, 2),
        "answer": result.text,
        "calls": [[call.name, call.arguments, call.content[:300]] for call in result.calls],
    }


def main():
    options = harness.parser(__doc__).parse_args()
    # Every tool only reads, so a doubt about a call is no reason to stop.
    with Agent(options.model, max_steps=10, approve=True) as base:
        agents = {
            "calls": base.replace(tools=[*TOOLS, toolbox.calculate]),
            "script": base.replace(tools=[code_mode(TOOLS)]),
        }
        trials = {
            f"{way}-{kind}-{number}": partial(trial, agent, f"{kind}, by {way}", *task)
            for way, agent in agents.items()
            for kind, tasks in TASKS.items()
            for number, task in enumerate(tasks, 1)
        }
        harness.report(harness.run(trials, options))


if __name__ == "__main__":
    main()
