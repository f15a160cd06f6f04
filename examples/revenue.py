"""Questions about a spreadsheet, answered with SQL and a chart. It needs the data extra."""

import contextlib
import os
from pathlib import Path

from treadle import Agent, toolbox

MODEL = os.environ.get("TREADLE_MODEL", "local")
QUESTIONS = ["What was the total revenue in sales.csv?", "Draw a bar chart of it by region."]

agent = Agent(MODEL, tools=toolbox.tool_set("data"))

if __name__ == "__main__":
    chat = agent.chat()
    with contextlib.chdir(Path(__file__).parent):  # The tools read only the working directory.
        for question in QUESTIONS:
            result = chat.run(question)
            print(result.text, *(path for call in result.calls for path in call.files), sep="\n")
