"""Recovering from a failure: if get_stock does not know a ticker, the model is steered to search_web.

This needs the "tools" extra.
"""

import os

from treadle import Agent, Result, ToolFinished
from treadle.toolbox import get_stock, search_web

MODEL = os.environ.get("TREADLE_MODEL", "local")

agent = Agent(MODEL, tools=[get_stock, search_web])

if __name__ == "__main__":
    for event in agent.stream("Show me Facebook's stock"):
        match event:
            case ToolFinished(call=call):
                print(f"{call.name}({call.arguments}): {'failed' if call.error else 'ok'}")
                for path in call.files:
                    print(f"Chart: {path}")
            case Result(text=text):
                print(text)
