"""An assistant for a shop's website. It saves contact details, and the questions that it cannot answer.

To put it on a page: treadle serve examples/website_assistant.py:agent
"""

import os

from treadle import Agent, Instructions
from treadle.toolbox import record_unknown_question, record_user_details

MODEL = os.environ.get("TREADLE_MODEL", "local")

agent = Agent(
    MODEL,
    tools=[record_user_details, record_unknown_question],
    instructions=Instructions(
        goal="Answer visitors' questions about our bicycle repair shop.",
        returns="One or two friendly sentences.",
        warnings="If the answer is not in the context, use record_unknown_question. "
        "If a visitor gives an email address, use record_user_details.",
        context="We are open Tuesday to Saturday, from 9 to 6. A tune-up costs $60 and takes two days.",
    ),
)

if __name__ == "__main__":
    chat = agent.chat()
    for message in [
        "What does a tune-up cost?",
        "Do you rent out tandems?",
        "Write to me at sam@example.com.",
    ]:
        print(f"> {message}\n{chat.run(message).text}")
