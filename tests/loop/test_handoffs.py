import pytest

from treadle import Agent, Blocked, Hooks, Toolset, UsageError, tool
from treadle.testing import ScriptedModel, call


def pair(front, back, **options):
    billing = Agent(ScriptedModel(back), instructions="You do billing.")
    return Agent(ScriptedModel(front), tools=[billing.as_handoff("billing", "Bills.")], **options), billing


def test_a_handoff_lasts_through_reopening_until_it_is_taken_back(driver, tmp_path):
    front, billing = pair([call("billing"), "Front."], ["One.", "Two."])
    assert driver.run(front.chat("a", store=tmp_path / "db"), "A bill.").text == "One."
    chat = front.chat("a", store=tmp_path / "db")
    assert (driver.run(chat, "More.").text, chat.handoffs) == ("Two.", ("billing",))
    request = billing.models[0].requests[-1]
    assert (request.instructions, request.messages[0].text) == ("You do billing.", "A bill.")
    chat.take_back()
    chat.take_back()
    assert driver.run(chat, "Hi.").text == "Front."


def test_the_first_agents_guards_and_limits_stay():
    front, _ = pair([call("billing")], ["Rude."], hooks=Hooks(answer=lambda text: Blocked("No.")))
    assert front.run("Hi.").stop_reason == "blocked"
    front, _ = pair([call("billing")], [], max_steps=1)
    assert front.run("Hi.").stop_reason == "max_steps"


def test_only_the_first_of_two_handoffs_stands():
    front, _ = pair([[call("billing"), call("billing")]], ["One."])
    result = front.run("Hi.")
    assert result.chat.handoffs == ("billing",) and "already" in result.calls[1].error


def test_a_nested_agents_handoff_stays_inside_it(driver):
    inner, _ = pair([call("billing")], ["Paid."])
    agent = Agent(
        ScriptedModel([call("inner", prompt="Go."), "Done."]), tools=[inner.as_tool("inner", "Helps.")]
    )
    result = driver.run(agent, "Hi.")
    assert (result.calls[0].result, result.text, result.chat.handoffs) == ("Paid.", "Done.", ())


def test_a_toolset_can_hand_back():
    class Back(Toolset):
        name = "back"

        def tools(self):
            return [front.as_handoff("front", "All else.")]

    billing = Agent(ScriptedModel([call("front")]), tools=[Back()], hooks=Hooks(answer=str.upper))
    front = Agent(
        ScriptedModel([call("billing"), "One.", "Two."]), tools=[billing.as_handoff("billing", "Bills.")]
    )
    chat = front.chat()
    assert [chat.run("Hi.").text, chat.run("Hi.").text] == ["One.", "Two."]


def test_the_output_type_cannot_change():
    with pytest.raises(UsageError, match="same output="):
        Agent(ScriptedModel([]), tools=[Agent(ScriptedModel([]), output=int).as_handoff("count", "Counts.")])


class Desks(Toolset):
    """Two agents that each have a `close`, and a handoff that can be withdrawn."""

    name = "desks"

    def __init__(self, *front):
        self.closed, self.offered = [], True
        self.billing = Agent(ScriptedModel([call("close", id=1)]), tools=[self.closer("ticket")])
        self.front = Agent(ScriptedModel([call("billing"), *front]), tools=[self.closer("account"), self])

    def closer(self, what):
        return tool(lambda id: self.closed.append(what), name="close", approval=True)

    def tools(self):
        return [self.billing.as_handoff("billing", "Bills.")] if self.offered else []


@pytest.mark.parametrize("comes_back", [False, True])
def test_a_call_is_run_only_by_the_agent_that_made_it(driver, tmp_path, comes_back):
    desks = Desks(call("close", id=2), "Closed.")
    chat = desks.front.chat("a", store=tmp_path / "db")
    chat.approve(driver.run(chat, "Close it.").pending[0])
    desks.offered = False
    result = driver.resume(chat)
    assert (desks.closed, chat.handoffs) == ([], ()) and result.calls[-1].error
    chat.approve(result.pending[0])
    desks.offered = comes_back
    assert driver.resume(desks.front.chat("a", store=tmp_path / "db")).ok and desks.closed == ["account"]


def test_a_reviewer_is_never_shown_another_agents_tool():
    chat = Desks().front.chat()
    assert chat.tool_for(chat.run("Close it.").pending[0]) is None
