"""What may or may not be a call is neither run nor an answer, in any language, until the model says."""

import pytest
from pydantic import BaseModel

from treadle import Agent, Retrying
from treadle.testing import ScriptedModel, call

JSON = '{"name": "note", "arguments": {"text": "hi"}}'
TAGGED = f"<tool_call>{JSON}</tool_call>"
SHOWN = f"So sieht es aus:\n```\n{TAGGED}\n```"
MARKED = [
    f"Zum Beispiel:\n{TAGGED}",
    f"Let me look:\n{TAGGED}",
    f"Shall I run this?\n{TAGGED}",
    f"Das würde ich nie ausführen: {TAGGED}",
    f"Ich speichere das.\n{TAGGED}\nEinen Moment.",
    f"Eins:\n{TAGGED}\nUnd noch eins.\n{TAGGED}",
    f"```xml\n{TAGGED}\n```",
    'Bon.\n<tool_call>{"name": "serch", "arguments": {}}</tool_call>',
    "Voilà :\n<note><text>hi</text></note>",
]
FAINT = [
    f"好的。{TAGGED}已保存。",
    f"Sure.\n```json\n{JSON}\n```",
    f"Sure. {JSON}",
    f"{JSON}\nDone!",
    '{"note": {"text": "hi"}}',
    '{"thought": "x", "action": "note", "action_input": "hi"}',
    '{"gedanke": "x", "aktion": "now"}',
    '{"name": "serch", "arguments": {"q": 1}}',
    "Thought: save it\nAction: note\nAction Input: hi",
    "Aktion: note\nAktionseingabe: hi",
    "Action: note[hi]",
    'note("hi")',
    "now()",
    "<now/>",
    "<note>hi</note>",
    "[Tool call: now]",
]


@pytest.fixture
def noted():
    return []


@pytest.fixture
def tools(noted):
    def note(text: str) -> None:
        noted.append(text)

    def now() -> None:
        noted.append("now")

    return [note, now]


@pytest.mark.parametrize("text", MARKED + FAINT)
def test_the_model_is_asked_and_its_call_runs_once(provider, tools, noted, text):
    provider.script(text, TAGGED.replace("hi", "meant"), "Done.")
    *events, result = Agent(provider.model(), tools=tools).stream("Note it.")
    assert (result.text, noted, len(result.calls)) == ("Done.", ["meant"], 1)
    assert b"looks like a tool call" in provider.requests[1].raw
    assert sum(isinstance(event, Retrying) for event in events) == 1


@pytest.mark.parametrize("text", MARKED + FAINT)
def test_only_a_faint_likeness_passes_when_it_is_repeated(tools, text):
    result = Agent(ScriptedModel([text] * 4), tools=tools).run("?")
    assert result.stop_reason == ("done" if text in FAINT else "stuck")


@pytest.mark.parametrize("prompted", [False, True])
def test_an_example_comes_through_in_a_code_block(provider, tools, noted, prompted):
    provider.script(MARKED[0], SHOWN)
    result = Agent(provider.model(prompted=prompted), tools=tools).run("Wie sieht ein Aufruf aus?")
    assert (result.text, noted, len(result.chat.transcript)) == (SHOWN, [], 2)


@pytest.mark.parametrize(
    "text",
    [
        SHOWN,
        f"It was:\n> {TAGGED}",
        f"Write `{JSON}` for that.",
        'Like so:\n```python\nnote("hi")\n```',
        "I have these:\nnote(text: str)\n- now()",
        "Please note: the text is fine for now.",
        "Tool: note\nPurpose: saves text",
        '{"name": "Bob", "note": "text me", "when": ["now"]}',
        '{"name": "note", "description": "Saves.", "parameters": {"text": {}}}',
        "The <tool_call> tag opens a call.",
    ],
)
def test_other_answers_cost_no_question(tools, text):
    assert Agent(ScriptedModel([text]), tools=tools).run("?").text == text


@pytest.mark.parametrize("markup", [TAGGED, JSON])
def test_nor_does_what_a_tool_returned(tools, markup):
    def read() -> str:
        return f"Notes\n{markup}"

    model = ScriptedModel([call("read"), f"Il dit :\n{markup}"])
    assert Agent(model, tools=[*tools, read]).run("?").ok


def test_a_call_after_prose_does_not_pass_for_a_typed_answer(tools):
    class Loose(BaseModel):
        name: str

    model = ScriptedModel([f"Erst das:\n{TAGGED}", '{"name": "Ada"}'])
    assert Agent(model, tools=tools, output=Loose).run("?").output.name == "Ada"
