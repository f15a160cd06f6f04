from dataclasses import dataclass

import pytest

from treadle import Agent, Call, Context, Hooks, Toolset, UsageError, tool
from treadle.testing import ScriptedModel, call


@dataclass
class User:
    name: str


def whoami(user: Context[User]):
    return user.name


class Mine(Toolset):
    name = "mine"

    def tools(self, user: Context[User]):
        return [tool(whoami, name=f"for_{user.name}", approval=True)]


def test_instructions_are_asked_for_once_a_run(driver):
    asked = []

    async def instructions(user: Context[User]):
        asked.append(user.name)
        return f"Serve {user.name}, visit {len(asked)}."

    model = ScriptedModel([call("whoami"), "One.", "Two."])
    chat = Agent(model, tools=[whoami], instructions=instructions).replace(max_steps=5).chat()
    driver.run(chat, "Hi.", context=User("ada"))
    driver.run(chat, "Hi.", context=User("bo"))
    sent = [request.instructions for request in model.requests]
    assert sent == ["Serve ada, visit 1.", "Serve ada, visit 1.", "Serve bo, visit 2."]
    assert chat.messages[0] == {"role": "system", "content": sent[-1]}


def test_hooks_approval_and_toolsets_get_the_context(driver):
    seen = []

    def note(what):
        def hook(user: Context[User], subject=None, error=None):
            seen.append((what, user.name))

        return hook

    def approve(asked: Call, user: Context[User]):
        return asked.name == f"for_{user.name}"

    kinds = ["prompt", "on_request", "before", "after", "answer"]
    model = ScriptedModel([call("for_ada"), "Done.", call("for_ada"), "Done."])
    agent = Agent(model, tools=[Mine()], approve=approve, hooks=Hooks(**{kind: note(kind) for kind in kinds}))
    assert driver.run(agent, "Hi.", context=User("ada")).calls[0].result == "ada"
    assert list(dict.fromkeys(seen)) == [(kind, "ada") for kind in kinds]
    assert "no such tool" in driver.run(agent, "Hi.", context=User("bo")).calls[0].error


@pytest.mark.parametrize(("context", "message"), [("ada", r"Context\[User\].*str"), (None, "Pass context=")])
@pytest.mark.parametrize(
    "options",
    [
        {"tools": [whoami]},
        {"tools": [Mine()]},
        {"instructions": whoami},
        {"hooks": Hooks(on_request=whoami)},
        {"tools": [Agent(ScriptedModel([]), tools=[whoami]).as_tool("inner", "Helps.")]},
        {"tools": [Agent(ScriptedModel([]), instructions=whoami).as_handoff("inner", "Helps.")]},
    ],
)
def test_a_wrong_context_is_caught_before_anything_is_sent_or_saved(options, context, message):
    model = ScriptedModel([])
    chat = Agent(model, **options).chat()
    with pytest.raises(UsageError, match=message):
        chat.run("Hi.", context=context)
    assert (model.requests, chat.log) == ([], ())


def test_a_context_parameter_with_no_annotation_is_named():
    with pytest.raises(UsageError, match=r"ctx: Context\[YourType\]"):
        Agent(ScriptedModel([]), instructions=lambda ctx: "Hi.")


@pytest.mark.filterwarnings("error")
def test_toolsets_may_be_async(driver):
    class Mine(Toolset):
        def __init__(self, name):
            self.name = name

        async def tools(self, user: Context[str]):
            return [tool(lambda: user, name=self.name)]

    agent = Agent(ScriptedModel([call("b"), "Done."]), tools=[Mine("a"), Mine("b")])
    assert driver.run(agent, "Hi.", context="ada").calls[0].result == "ada"
    assert [each.name for each in agent.list_tools(context="bo")] == ["a", "b"]
