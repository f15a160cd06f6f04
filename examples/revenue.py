"""A tool of your own: the model answers from your figures."""

import os
from typing import Literal

from treadle import Agent

MODEL = os.environ.get("TREADLE_MODEL", "local")
REVENUE = {"this quarter": 412_000, "last quarter": 1_250_000, "last year": 4_380_000}


def get_revenue(period: Literal["this quarter", "last quarter", "last year"]) -> str:
    """Get how much the company earned."""
    return f"Revenue {period}: ${REVENUE[period]:,}"


agent = Agent(MODEL, tools=[get_revenue])

if __name__ == "__main__":
    print(agent.run("How much did we earn last quarter?").text)
