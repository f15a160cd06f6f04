"""An MCP server's question pauses a script as an approval does."""

import pytest
from code_mode.shop import agent_for
from mcp_client.servers import OFFICE

from treadle.mcp import MCP


@pytest.mark.parametrize("protocol", [[], ["old"]], ids=["new", "old"])
def test_a_script_waits_for_the_answer_to_each_form(protocol):
    script = "[str(book(day)) for day in ('Friday', 'Monday')]"
    with agent_for([MCP([*OFFICE, *protocol], trusted=True)], script) as agent:
        chat = agent.chat()
        chat.approve(chat.run("Go.").pending[0], answer={"guests": 3})
        [second] = chat.resume().pending
        assert second.form.message == "Which table on Monday?"
        chat.deny(second)
        friday, monday = chat.resume().calls[0].result
    assert "Friday: 3 inside" in friday and "decline" in monday
