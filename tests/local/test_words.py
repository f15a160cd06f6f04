import pytest

from treadle.core.request import ToolSpec
from treadle.models.prompted import phrasing, prompts, verbs
from treadle.models.prompted.grounding import mentions


@pytest.mark.parametrize("text", ["Hey there!", "Thanks, that's all", "How are you?", "Good night"])
def test_small_talk(text):
    assert phrasing.is_small_talk(text)


@pytest.mark.parametrize("text", ["what day is it", "Do it", "Thanks, now 2+2", "yes", "Quelle heure est-il"])
def test_not_small_talk(text):
    assert not phrasing.is_small_talk(text)


@pytest.mark.parametrize(
    ("name", "description", "harmless"),
    [
        ("getUser", "", True),
        ("get_order", "", True),
        ("order_status", "Look up an order.", True),
        ("send_email", "", False),
        ("delete_list", "Delete a list.", False),
        ("list_add", "Add to the list.", False),
        ("todo_list_clear", "", False),
        ("mark_read", "Flag a message as read.", False),
        ("find_and_replace", "", False),
        ("check_out", "", False),
        ("now_playing", "Say which song is playing.", True),
        ("balance", "Returns the balance.", True),
        ("deposit_cash", "Returns the new balance.", False),
        ("return_book", "Return a book.", False),
        ("say", "Say something aloud.", False),
        ("frobnicate", "", False),
    ],
)
def test_only_a_tool_that_looks_is_called_unasked(name, description, harmless):
    assert verbs.is_harmless(ToolSpec(name, description, {})) == harmless


@pytest.mark.parametrize(
    ("value", "found"), [("a-104", False), ("1042", False), ("a-1042", True), ("notes", False)]
)
def test_part_of_a_name_is_not_a_mention(value, found):
    assert mentions("See A-1042. And notes.txt", value) == found


def test_of_many_tools_the_relevant_ones_are_offered():
    tools = [ToolSpec(f"tool_{n}", "Do one of a great many dull things.", {}) for n in range(300)]
    tools.append(ToolSpec("get_tide", "Get the time of high tide.", {}))
    offered = prompts.relevant(tools, "When is the tide in?")
    assert tools[-1] in offered
    assert len(offered) < 100
    assert prompts.relevant(tools[:10], "Anything") == tools[:10]


@pytest.mark.parametrize(
    ("message", "mood"),
    [
        ("Volume down to 15", "order"),
        ("I lost my card, please freeze it.", "order"),
        ("It keeps ringing. Block it.", "order"),
        ("I'd like the blue one", "order"),
        ("What's the time and turn off the lamp", "order"),
        ("Éteins la lampe", "order"),
        ("yes", "order"),
        ("OK, do it", "order"),
        ("Did you send it?", "question"),
        ("I forgot when it starts.", "question"),
        ("What if I cancel, say, tomorrow?", "question"),
        ("How far can I drive before I need to charge?", "question"),
        ("I want to know if it shipped", "question"),
        ("Show completed tasks", "order"),
        ("Have it delivered on Friday", "order"),
        ("Some idiot honked at me", "remark"),
        ("Phew. That was tough.", "remark"),
        ("Pricing up an outing: how much are 19 tickets?", "question"),
        ("How much is it? Buy two.", "order"),
        ("Sam sent me an email", "remark"),
        ("Maybe I need to delete it at some point", "remark"),
        ("Thanks, that was quick", "remark"),
    ],
)
def test_the_mood_of_a_message(message, mood):
    assert phrasing.mood(message) == mood
