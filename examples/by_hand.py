"""The loop, stepped by hand: ask the model, run what it asks for, and tell it the results."""

import os

from treadle import Agent

MODEL = os.environ.get("TREADLE_MODEL", "local")


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def subtract(a: int, b: int) -> int:
    """Subtract b from a."""
    return a - b


agent = Agent(MODEL, tools=[add, subtract])

if __name__ == "__main__":
    functions = {"add": add, "subtract": subtract}
    for question in ["What is 3 plus 2?", "What is 1 minus 2?"]:
        chat = agent.chat()
        reply = chat.step(question)
        while reply.calls:
            for call in reply.calls:
                result = functions[call.name](**call.arguments)
                print(f"{call.name}({call.arguments}) = {result}")
                chat.answer(call, result)
            reply = chat.step()
        print(reply.text)
