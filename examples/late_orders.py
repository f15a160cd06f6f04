"""Code mode: the model writes one script for 200 orders, which pauses at its first refund."""

import os
from dataclasses import dataclass

from treadle import Agent, tool
from treadle.code import code_mode

MODEL = os.environ.get("TREADLE_MODEL", "local")


@dataclass
class Order:
    id: int
    total: float
    days_late: int


@tool(read_only=True)
def list_orders() -> list[Order]:
    """All open orders."""
    return [Order(id, total=10.0 + id % 30, days_late=9 if id % 50 == 0 else id % 5) for id in range(1, 201)]


@tool(approval=True)
def refund(order_id: int, amount: float) -> None:
    """Pay an order's money back."""
    print(f"Refunded {amount:.2f} for order {order_id}.")


agent = Agent(MODEL, tools=[code_mode([list_orders, refund])])

if __name__ == "__main__":
    chat = agent.chat()  # With a name it is saved, and another process can approve, days later.
    result = chat.run("Refund every order that is more than a week late.")
    while result.pending:
        call = result.pending[0]
        print(f"Approving {call.name}({call.arguments}), and the rest like it.")
        chat.approve(call, rest=bool(call.script))
        result = chat.resume()
    print(result.text)
