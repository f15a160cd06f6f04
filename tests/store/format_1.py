"""The runs in format-1-runs.db. Release 0.1.0 wrote it with this file, and noted how each chat read."""

import sys

from treadle import Agent, OutcomeUnknown, Passage, Reply, tool, toolbox
from treadle.store import open_store
from treadle.testing import ScriptedModel, call

CHATS = {
    "paused": [[call("pay", amount=1), call("pay", amount=2)]],
    "nested": [call("clerk", prompt="Pay.")],
    "repeat": [call("wire"), call("wire")],
    "new file": [call("write_file", path="new.txt", content="Hello.")],
    "cut": [Reply((Passage("Half"),), finish="length")],
    "rewound": ["First.", "Second."],
    "summarised": ["word " * 1500] * 20,
}


def agent(*script, inner=(), paid=None, window=None):
    @tool(approval=True)
    def pay(amount: int):
        paid.append(amount)

    def wire():
        raise OutcomeUnknown("The line dropped.")

    clerk = Agent(ScriptedModel(inner), tools=[pay]).as_tool("clerk", "Pays.")
    return Agent(ScriptedModel(script, window=window), tools=[pay, wire, clerk, toolbox.write_file])


def seen(chat):
    return {
        "messages": chat.messages,
        "pending": [[each.id, each.name, each.arguments, each.may_have_run] for each in chat.pending],
        "stop_reason": chat.last_result.stop_reason,
        "tokens": chat.usage.total_tokens,
    }


if __name__ == "__main__":
    store = open_store(sys.argv[1])
    for name, script in CHATS.items():
        chat = agent(*script, inner=[call("pay", amount=3)], window=4000).chat(name, store=store)
        for _ in range(3 if name == "summarised" else 1):
            chat.run("Go.")
        if name == "rewound":
            chat.rewind()
            chat.resume()
        store.describe(name, settings=seen(chat))
    store.database.execute("VACUUM")
    store.close()
