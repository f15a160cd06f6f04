"""Two ready tools for one question, under a token budget."""

import os

from treadle import Agent
from treadle.toolbox import calculate, get_weather

MODEL = os.environ.get("TREADLE_MODEL", "local")

agent = Agent(MODEL, tools=[calculate, get_weather], token_budget=5_000)

if __name__ == "__main__":
    result = agent.run("What is a 15% tip on $48, and what is the weather in Tokyo?")
    print(result.text)  # If the budget ran out, this says so.
    print(f"{result.stop_reason}: {result.usage.input_tokens + result.usage.output_tokens} tokens")
