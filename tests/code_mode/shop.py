"""Tools for scripts, which keep a record of what really ran."""

from dataclasses import dataclass
from datetime import date

from treadle import Agent, Retry, tool
from treadle.code import code_mode
from treadle.testing import ScriptedModel, call


@dataclass
class Order:
    id: int
    total: float
    due: date
    tags: list[str]


class Shop:
    def __init__(self, approval=False):
        self.paid, self.read = [], []
        self.tools = [tool(self.get_order, read_only=True), tool(self.pay, approval=approval)]

    def get_order(self, id: int) -> Order:
        """One order."""
        self.read.append(id)
        if id < 0:
            raise Retry("there is no such order.")
        return Order(id, id * 1.5, date(2027, 1, 2), ["a"])

    def pay(self, id: int, amount: float = 1.0) -> str:
        """Pay an order.

        Args:
            amount: In euros.
        """
        self.paid.append(id)
        return f"receipt {id}"


def agent_for(tools, *scripts, limits=None, **options):
    model = ScriptedModel([*(call("run_code", code=script) for script in scripts), "Done."])
    return Agent(model, tools=[code_mode(tools, **limits or {})], **options)


def outcome(tools, script, **options):
    """The finished call to `run_code`."""
    result = agent_for(tools, script, **options).run("Go.")
    assert result.ok
    return result.calls[0]
