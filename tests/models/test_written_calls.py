import itertools
import json
import sys

import pytest

from treadle.core.messages import Call, Results
from treadle.core.request import ToolSpec
from treadle.models.control_tokens import defuse, restore
from treadle.models.textcalls.holdback import Holdback

TOOLS = [
    ToolSpec("add", "", {"properties": {"a": {"type": "integer"}}}),
    ToolSpec("note", "", {"properties": {"text": {"type": "string"}}}),
]
JSON = '{"name": "add", "arguments": {"a": 1}}'
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
ADD = ("add", {"a": 1})


def stream(text, size, messages=()):
    holdback = Holdback(TOOLS, messages)
    shown = "".join(holdback.feed(text[start : start + size]) for start in range(0, len(text), size))
    rest, calls = holdback.finish()
    return shown + rest, calls


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("text", "shown", "calls"),
    [
        (JSON, "", [ADD]),
        (f"\n```json\n{JSON}\n```\n", "", [ADD]),
        (f"[{JSON}, {JSON}]", "", [ADD, ADD]),
        (f"{JSON}\n{JSON}", "", [ADD, ADD]),
        ('{"arguments": {"a": 1}, "name": "add"}', "", [ADD]),
        ('{"type": "function", "function": {"name": "add", "arguments": "{\\"a\\": 1}"}}', "", [ADD]),
        (HERMES, "", [ADD]),
        (f"Let me look.\n{HERMES}\n{HERMES}", "Let me look.", [ADD, ADD]),
        (f"Is 1 < 2 [yes]? So. <tool_call>{JSON}", "Is 1 < 2 [yes]? So.", [ADD]),
        (f"{HERMES}\nOne moment.", "One moment.", [ADD]),
        (f"<tool_call>[{JSON}]</tool_call>", "", [ADD]),
        ("<tool_call>{'name': 'add', 'arguments': {'a': 1,}}</tool_call>", "", [ADD]),
        (
            f"<think>Maybe {HERMES} will do.</think>\n{HERMES}",
            f"<think>Maybe {HERMES} will do.</think>",
            [ADD],
        ),
        (
            '<tool_call>{"name": "note", "arguments": {"text": "</tool_call>"}}',
            "",
            [("note", {"text": "</tool_call>"})],
        ),
        ('<tool_call>{"name": "serch", "arguments": {}}</tool_call>', "", [("serch", {})]),
        ("<tool_call>\n<function=add>\n<parameter=a>\n1\n</parameter>\n</function>\n</tool_call>", "", [ADD]),
        ("<function=note><parameter=text>\n12\n</parameter></function>", "", [("note", {"text": "12"})]),
        ('<|python_tag|>{"name": "add", "parameters": {"a": 1}}<|eom_id|>', "", [ADD]),
        ('{"name": "add", "parameters": {"a": 1}}; {"name": "add", "parameters": {"a": 1}}', "", [ADD, ADD]),
        ('<function=add>{"a": 1}</function>', "", [ADD]),
        ("[add(a=1), note(text='x')]", "", [ADD, ("note", {"text": "x"})]),
        (f"[TOOL_CALLS] [{JSON}]", "", [ADD]),
        (f"{JSON}\n</tool_call>", "", [ADD]),
        (f"{JSON}<|eot_id|>", "", [ADD]),
        (f"<tools>\n{JSON}\n</tools>", "", [ADD]),
        (f"<function_call>{JSON}</function_call>", "", [ADD]),
        ("<|python_tag|>[add(a=1)]", "", [ADD]),
        ("<|python_start|>[note(text='<s>[1]</s>')]<|python_end|>", "", [("note", {"text": "<s>[1]</s>"})]),
        ('{"id": "1", "name": "add", "arguments": {"a": 1}}', "", [ADD]),
        ('Sure.[TOOL_CALLS]add[ARGS]{"a": 1}[TOOL_CALLS]add{"a": 1}', "Sure.", [ADD, ADD]),
    ],
)
def test_written_calls_are_found_and_not_shown(text, shown, calls, size):
    seen, found = stream(text, size)
    assert seen.strip() == shown
    assert [(call.name, call.arguments) for call in found] == calls


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    "text",
    [
        f"You could send {JSON} to add.",
        f"Here it is:\n{JSON}",
        f"{JSON} is how a call looks.",
        f"Send this:\n```\n{HERMES}\n```",
        f"Write `<tool_call>{JSON}</tool_call>`",
        f"Qwen writes {HERMES} when it wants a tool.",
        f"It was:\n> {HERMES}",
        f"{HERMES} is what Qwen writes.",
        f"For example:\n{HERMES}",
        f"The file says: {HERMES}",
        f"Qwen writes\n{HERMES}\nwhen it wants a tool.",
        f"Qwen writes this:\n{HERMES}\nThe server parses it.",
        f"Qwen uses tags.\n{HERMES}\nThe server parses them.",
        f"Let me show the format:\n{HERMES}\nThat is all.",
        f"<think>I need a sum.\n{HERMES}\nNo, it does not.</think>It is 1.",
        '<tools>[{"name": "hammer"}]</tools>',
        '<tools>{"name": "add", "description": "Adds.", "parameters": {}}</tools>',
        'Use <tool_call>{"name": "add", "arguments": {...}}</tool_call> for that.',
        "The <tool_call> tag opens a call, and [TOOL_CALLS] is Mistral's.",
        '{"name": "Ada", "arguments": {"a": 1}}',
        '{"name": "add", "description": "Adds.", "parameters": {"type": "object"}}',
        '{"name": "add"}',
        "```python\nprint(1)\n```",
        "[1, 2]",
        "a <",
        "  ",
    ],
)
def test_quotations_and_ordinary_text_are_not_run(text, size):
    assert stream(text, size) == (text, [])


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "add", "arguments": {"a": 1',
        '{"name": "add", "arguments": {"a": 1',
        "<tool_call><function=add><parameter=a>1",
        '[TOOL_CALLS]add[ARGS]{"a": ',
    ],
)
def test_a_call_that_was_cut_off_is_neither_run_nor_an_answer(text):
    shown, (call,) = stream(text, 5)
    assert (shown, call.name, call.arguments) == ("", "add", {})
    assert "cut off" in call.problem


def test_a_call_that_was_cut_off_before_its_name_is_no_answer():
    shown, (call,) = stream('<tool_call>{"na', 5)
    assert (shown, "cut off" in call.problem) == ("", True)


@pytest.mark.parametrize("as_result", [str, json.dumps, lambda text: text.replace("\n", " ")])
@pytest.mark.parametrize("markup", [HERMES, JSON, "<function=add><parameter=a>1</parameter></function>"])
@pytest.mark.parametrize("reply", ["{}", "Voici le fichier.\n{}"])
def test_a_call_copied_from_a_tools_result_is_a_quotation(reply, markup, as_result):
    results = [Results((Call("1", "read", {}, content=as_result(f"Notes\n{markup}\nEnd")),))]
    assert stream(reply.format(markup), 3, results) == (reply.format(markup), [])
    assert stream(markup.replace("1", "2"), 3, results)[1]


def test_data_that_opens_like_a_call_does_not_wait_for_its_end():
    text = json.dumps([{"id": number, "type": "city"} for number in range(50)])
    assert "".join(map(Holdback(TOOLS).feed, text)) == text


@pytest.mark.parametrize(
    "pieces",
    [["Hi", " a < b", " [1]", " {x}"], ['{"city"', ": 1"], ['{"name": "Bo', 'b"'], ["```py", "thon"]],
)
def test_ordinary_text_is_not_delayed(pieces):
    holdback = Holdback(TOOLS)
    assert [holdback.feed(piece) for piece in pieces] == pieces


def work_of(text):
    """How many functions, Python's or C's, are called to read the text."""
    events, before = itertools.count(), sys.getprofile()
    sys.setprofile(lambda *_: next(events))
    try:
        shown, calls = stream(text, 4096)
    finally:
        sys.setprofile(before)
    assert all(call.problem for call in calls)
    assert calls or shown == text
    return next(events)


@pytest.mark.parametrize(
    "unit",
    [
        '<tool_call>{"a": [',
        "<tool_call>{'",
        "<tool_call>{'</tool_call>",
        "<tool_call>['",
        "<function=add><parameter=a>",
        "<",
    ],
)
def test_a_flood_of_markers_is_read_in_linear_work(unit):
    stream(unit * 10, 4096)  # Patterns are compiled only once, which would flatter the second count.
    assert work_of(unit * 2000) < 5 * work_of(unit * 500)


@pytest.mark.parametrize(
    "token",
    [
        *(
            "<|im_start|>",
            "<|eot_id|>",
            "<\uff5cUser\uff5c>",
            "<start_of_turn>",
            "<|turn>",
            "<turn|>",
            "</s>",
        ),
        *(
            "<file_sep>",
            "[INST]",
            "[/INST]",
            "[TOOL_CALLS]",
            "<<SYS>>",
            "<tool_call>",
            "</tool_response>",
            "<function=add>",
        ),
    ],
)
def test_control_tokens_become_text_that_reads_the_same(token):
    safe = defuse(f"a {token} b")
    assert token not in safe
    assert safe.replace("\u200b", "") == restore(safe) == f"a {token} b"


def test_other_text_is_not_defused():
    text = "<div>a < b || c > d</div> [link](x) List<int> x[ARG] a\u200bb"
    assert defuse(text) == restore(text) == text


def test_half_a_token_is_restored_too():
    assert restore(defuse("a <|im_start|>")[:7]) == "a <|im"
