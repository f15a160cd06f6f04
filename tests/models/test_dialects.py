"""Every family's written calls run, no other markup for a call is an answer, and thoughts are no answer."""

import pytest
from fakes.provider import PROTOCOLS, Say
from pydantic import BaseModel

from treadle import Agent, Reasoning, Text
from treadle.core.request import ToolSpec
from treadle.models.textcalls.holdback import Holdback
from treadle.models.textcalls.thoughts import Thoughts

PROPERTIES = {
    "text": {"type": "string"},
    "n": {"type": "integer"},
    "level": {"$ref": "#/$defs/Level"},
    "tags": {"type": "array", "items": {"type": "string"}},
}
TOOLS = [
    ToolSpec("note", "", {"properties": PROPERTIES, "$defs": {"Level": {"enum": ["1", "2"]}}}),
    ToolSpec("search", "", {"properties": {"query": {"type": "string"}}}),
    ToolSpec("now", "", {"properties": {}}),
]
JSON = '{"text": "007", "n": 2}'
CALL = f'{{"name": "note", "arguments": {JSON}}}'
PARAMETERS = '<parameter name="text">007</parameter>\n<parameter name="n">2</parameter>'
INVOKE = f'<invoke name="note">\n{PARAMETERS}\n</invoke>'
PAIRS = "<arg_key>text</arg_key><arg_value>007</arg_value>\n<arg_key>n</arg_key>\n<arg_value>2</arg_value>"
QWEN = "<function=note>\n<parameter=text>\n007\n</parameter>\n<parameter=n>\n2\n</parameter>\n</function>"
DSML = f"<tool_calls>\n{INVOKE}\n</tool_calls>".replace('"n">', '"n" string="false">')
BAR = "\uff5c"


def prefixed(markup, prefix):
    return markup.replace("<", f"<{prefix}").replace(f"<{prefix}/", f"</{prefix}")


def deepseek(inside):
    markup = f"<|tool_calls_begin|><|tool_call_begin|>{inside}<|tool_call_end|><|tool_calls_end|>"
    return markup.replace("|", BAR).replace("_", "\u2581")


FAMILIES = {
    "qwen": f"<tool_call>\n{QWEN}\n</tool_call>",
    "seed": f"<seed:tool_call>\n{QWEN}\n</seed:tool_call>",
    "glm": f"<tool_call>note\n{PAIRS}\n</tool_call>",
    "hunyuan": f"<tool_calls>\n<tool_call>note<tool_sep>\n{PAIRS}\n</tool_call>\n</tool_calls>",
    "hunyuan 4": f"<tool_call>note<tool_sep>{PAIRS}</tool_call>".replace(">", ":6124c78e>"),
    "k2": prefixed(f"<tool_calls><tool_call>note{PAIRS}</tool_call></tool_calls>", "ifm|"),
    "dsml": prefixed(DSML, f"{BAR}DSML{BAR}"),
    "dsml, doubled": prefixed(DSML, f"{BAR}{BAR}DSML{BAR}{BAR} "),
    "deepseek 3": deepseek(f"function<|tool_sep|>note\n```json\n{JSON}\n```"),
    "deepseek 3.1": deepseek(f"note<|tool_sep|>{JSON}"),
    "invoke": INVOKE,
    "minimax 2": f"<minimax:tool_call>\n{INVOKE}\n</minimax:tool_call>",
    "minimax 3": '<tool_call>\n<invoke name="note"><text>007</text><n>2</n></invoke>\n</tool_call>'.replace(
        "<", "]<]minimax[>[<"
    ),
    "muse": prefixed(f"<function_calls>\n{INVOKE}\n</function_calls>", "atem:"),
    "minicpm": '<function name="note"><param name="text"><![CDATA[007]]></param>'
    '<param name="n">2</param></function>',
    "gpt-oss": f"<|channel|>commentary to=functions.note <|constrain|>json<|message|>{JSON}<|call|>",
    "gpt-oss, role first": f"<|start|>assistant to=functions.note<|channel|>commentary json<|message|>{JSON}",
    "gpt-oss, no tokens": f"assistantcommentary to=functions.note json{JSON}",
    "gpt-oss, recipient": f"to=functions.note {JSON}",
    "muse, addressed": "<|start|>assistant to=note<|message|>"
    + prefixed(f"<function_calls>{INVOKE}</function_calls>", "atem:"),
    "internlm": f"<|action_start|><|plugin|>{CALL}<|action_end|>",
    "kimi 2": "<|tool_calls_section_begin|><|tool_call_begin|>functions.note:0<|tool_call_argument_begin|>"
    f"{JSON}<|tool_call_end|><|tool_calls_section_end|>",
    "kimi 3": '<|open|>tools<|sep|><|open|>call tool="note" index="1"<|sep|>'
    '<|open|>argument key="text" type="string"<|sep|>007<|close|>argument<|sep|>'
    '<|open|>argument key="n" type="number"<|sep|>2<|close|>argument<|sep|>'
    "<|close|>call<|sep|><|close|>tools<|sep|><|close|>message<|sep|>",
    "gemma 4": '<|tool_call>call:note{text:<|"|>007<|"|>,n:2}<tool_call|>',
    "functiongemma": "<start_function_call>call:note{text:<escape>007<escape>,n:2}<end_function_call>",
    "lfm": '<|tool_call_start|>[note(text="007", n=2)]<|tool_call_end|>',
    "olmo": '<function_calls>note(text="007", n=2)</function_calls>',
    "granite": f"<|tool_call|>[{CALL}]",
    "nemotron": f"<TOOLCALL>[{CALL}]</TOOLCALL>",
    "longcat": f"<longcat_tool_call>{CALL}</longcat_tool_call>",
    "command": f'<|START_ACTION|>[{{"tool_call_id": "0", "tool_name": "note", '
    f'"parameters": {JSON}}}]<|END_ACTION|>',
    "apertus": f'<|tools_prefix|>[{{"note": {JSON}}}]<|tools_suffix|>',
    "inkling": f"<|message_model|>note<|content_invoke_tool_json|>{CALL}<|end_message|>",
    "phi": f"functools[{CALL}]",
    "mistral": f"[TOOL_CALLS]note[CALL_ID]a1b2c3d4e[ARGS]{JSON}",
}
UNLISTED = [
    '<run name="note"><with key="text">hi</with></run>',
    "<note><text>hi</text></note>",
    '<note text="hi"/>',
    "[note(text=__import__('os'))]",
    "<use_tool><tool>note</tool><text>hi</text></use_tool>",
    "<tool_use>\n<name>note</name>\n<input>text: hi</input>\n</tool_use>",
    "<tool_call>\nnote | text -> hi\n</tool_call>",
    '<|act|>note<|with|>{"text": "hi"}<|done|>',
    '<<call:note text="hi">>',
    '[[call note text="hi"]]',
    '[Calling tool: note with {"text": "hi"}]',
    '[TOOL_REQUEST]\n{"name": "note", "arguments": {"text": "hi"}}\n[END_TOOL_REQUEST]',
    '\u27e6note text="hi"\u27e7',
    '@@note {"text": "hi"}',
    '>>>note\n{"text": "hi"}',
    'TOOL_CALL: note(text="hi")',
    'Action: note\nAction Input: {"text": "hi"}',
    "tool: note\narguments:\n  text: hi",
    '<action name="now"/>',
    '<function_call name="note" text="hi"></function_call>',
    "<function_calls>\n<invoke>\n<tool_name>note</tool_name>\n<parameters>\n<text>hi",
]
sizes = pytest.mark.parametrize("size", [1, 4, 1000])


def stream(text, size=3):
    holdback = Holdback(TOOLS)
    shown = "".join(holdback.feed(text[start : start + size]) for start in range(0, len(text), size))
    rest, calls = holdback.finish()
    return shown + rest, calls


@sizes
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("lead", "count"), [("", 1), ("Je le note.\n", 2)])
def test_each_familys_call_is_run(family, lead, count, size):
    shown, calls = stream(lead + "\n".join([FAMILIES[family]] * count), size)
    assert shown.strip() == lead.strip()
    assert [(call.name, call.arguments) for call in calls] == [("note", {"text": "007", "n": 2})] * count


@pytest.mark.parametrize("family", FAMILIES)
def test_a_call_that_is_cut_anywhere_never_runs_in_part(family):
    markup = FAMILIES[family]
    for end in range(markup.index("007"), len(markup)):
        shown, (call,) = stream(markup[:end], 1000)
        assert call.problem or call.arguments == {"text": "007", "n": 2}, markup[:end]
        assert "007" not in shown


@sizes
@pytest.mark.parametrize("markup", UNLISTED)
@pytest.mark.parametrize("lead", ["", "Einen Moment.\n"])
def test_an_unknown_dialect_is_neither_run_nor_an_answer(markup, lead, size):
    shown, (call,) = stream(lead + markup, size)
    assert (shown.strip(), call.arguments) == (lead.strip(), {})
    assert call.problem


@pytest.mark.parametrize("markup", [*FAMILIES.values(), *UNLISTED])
@pytest.mark.parametrize(
    "frame",
    [
        "Like so:\n```xml\n{}\n```",
        "```\n{}\n```\nThat is all.",
        "It writes\n{}\nand then waits.",
        "For example:\n{}",
    ],
)
def test_markup_that_is_quoted_comes_through(markup, frame):
    assert stream(frame.format(markup)) == (frame.format(markup), [])


@sizes
@pytest.mark.parametrize(
    "text",
    [
        '<form name="search"><input name="query"></form>',
        "<search>\n<form><input name=q></form>\n</search>",
        "<note><to>Tove</to><body>Hello</body></note>",
        '<tool name="note"><description>Notes.</description><param name="text"/></tool>',
        '<function name="note"><description>Notes.</description></function>',
        "<function>printf</function>",
        "<tooltip>Search the query</tooltip>",
        "My tools:\n- note(text: str)\n- search(query: str)",
        "note(text: str, n: int)",
        'note(text="hi") saves it.',
        'Write:\nnote(text="hi")',
        '```python\nnote(text="hi")\n```',
        "Call note with text=hi",
        "note: text is saved",
        "[note](https://example.com/?text=1)",
        "The <invoke> tag and <arg_key> are used by some models, and <|tool_call|> by others",
        "<invoke> opens a call",
        "<tool_call>{...}</tool_call> is the format.",
        "[WARNING] search failed: query=x",
        "Use List<String> or a[I] here",
    ],
)
def test_other_markup_and_talk_of_tools_come_through(text, size):
    assert stream(text, size) == (text, [])


@pytest.mark.parametrize(
    ("inside", "arguments"),
    [
        ("<parameter=text>\nhi\n<parameter=n>\n2\n</parameter>", {"text": "hi", "n": 2}),
        (
            "<parameter=text>\nEnd with </parameter> always\n</parameter>",
            {"text": "End with </parameter> always"},
        ),
        (
            "<parameter=text>\n</parameter>\n</parameter>\n<parameter=n>2</parameter>",
            {"text": "</parameter>", "n": 2},
        ),
        (f"<parameter=text>\n{QWEN}\n</parameter>", {"text": QWEN}),
        ("<parameter=text>\n  <b>a</b>\n\n</parameter>", {"text": "  <b>a</b>\n"}),
        ("<parameter=level>\n1\n</parameter>", {"level": "1"}),
        ("<parameter=tags>['a']</parameter>", {"tags": ["a"]}),
        ("<tags><item>1</item><item>b</item></tags>", {"tags": ["1", "b"]}),
        ("<parameter=text>\nhi\n<parameter=other>\n2\n</parameter>", None),
        ("<parameter=text>Write <parameter=n> first</parameter>", None),
        ("<parameter=text>a</parameter><parameter=text>b</parameter>", None),
        ("<parameter=text>\nhi\n</function>\n<function=note>\n<parameter=n>2</parameter>", None),
    ],
)
def test_a_value_is_whole_and_typed_or_the_call_does_not_run(inside, arguments):
    _, (call,) = stream(f"<tool_call>\n<function=note>\n{inside}\n</function>\n</tool_call>")
    assert (None if call.problem else call.arguments) == arguments


@pytest.mark.parametrize(
    "markup", ["<tool_call>now</tool_call>", '<invoke name="now"/>', "```tool_code\nprint(now())\n```"]
)
def test_a_call_with_no_arguments(markup):
    assert [(call.name, call.problem) for call in stream(markup)[1]] == [("now", None)]


@sizes
@pytest.mark.parametrize(
    ("text", "runs"),
    [
        (f"analysisWe need a note.assistantcommentary to=functions.note json{JSON}", True),
        (f"A note, then.\n</think>\n\n{CALL}", True),
        ('Sure!\n```tool_code\nprint(note(text="007", n=2))\n```', True),
        ("Sure. <note><text>007</text></note>", False),
        ('{"action": "note", "action_input": {"text": "007"}}', False),
        ('note(text="007")', False),
        (' name="note"> name="text">007', False),
        ('<|channel|>commentary to=browser.search code<|message|>{"query": "007"}', False),
        ('<|odd_call|>frobnicate<|args|>{"a": "007"}', False),
        ("<tool_call>007, please</tool_call>", False),
    ],
)
def test_calls_with_little_or_odd_framing(text, runs, size):
    shown, (call,) = stream(text, size)
    assert "007" not in shown
    assert (call.name == "note" and not call.problem) == runs


def test_a_typed_answer_may_name_a_tool(provider):
    class Route(BaseModel):
        action: str
        query: str

    def search(query: str) -> None: ...

    provider.script('{"action": "search", "query": "tea"}')
    assert Agent(provider.model(), tools=[search], output=Route).run("?").output.query == "tea"


@pytest.mark.parametrize("prompted", [False, True])
def test_the_model_is_told_of_a_call_that_could_not_be_read(provider, prompted):
    noted = []

    def note(text: str, n: int = 0) -> None:
        noted.append(text)

    provider.script(UNLISTED[0], "<think>Again.</think>" + FAMILIES["glm"], "Done.")
    assert Agent(provider.model(prompted=prompted), tools=[note]).run("Note it.").text == "Done."
    assert noted == ["007"]
    assert b"cannot be read" in provider.requests[1].raw
    assert prompted or b"<think>Again.</think>" in provider.requests[2].raw


@sizes
@pytest.mark.parametrize(
    ("text", "thoughts", "answer"),
    [
        ("\n<think>1 < 2</think>\n\nIt is 4.", "1 < 2", "It is 4."),
        ("[THINK]Hmm.[/THINK]It is </think>.", "Hmm.", "It is </think>."),
        ("<|channel>thought\nHmm.<channel|>4", "\nHmm.", "4"),
        (
            "<|channel|>analysis<|message|>Hmm.<|end|><|start|>assistant<|channel|>final<|message|>4",
            "Hmm.",
            "4",
        ),
        ("<think>Cut </thi", "Cut </thi", ""),
        *[(text, "", text) for text in ("<think> is a tag.", "Use <think>a</think>.", " <thin", "[1]")],
    ],
)
def test_thoughts_are_parted_from_the_answer(text, thoughts, answer, size):
    reader, pieces = Thoughts(), []
    for piece in [*(text[start : start + size] for start in range(0, len(text), size)), ""]:
        pieces.append(reader.feed(piece, last=not piece) if reader.active else ("", piece))
    assert ["".join(kind) for kind in zip(*pieces, strict=True)] == [thoughts, answer]


class Sum(BaseModel):
    total: int


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_thoughts_stream_as_reasoning_and_spoil_no_typed_answer(provider, driver, protocol):
    provider.script('<think>Two and two.</think>\n{"total": 4}')
    *events, result = driver.stream(Agent(provider.model(protocol), output=Sum), "2 + 2?")
    streamed = [
        "".join(event.text for event in events if isinstance(event, kind)) for kind in (Reasoning, Text)
    ]
    assert (result.output, streamed) == (Sum(total=4), ["Two and two.", '{"total": 4}'])


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Two and two.\n</think>\n\nIt is 4.", "It is 4."),
        ("analysisTwo and two.assistantfinalIt is 4.", "It is 4."),
        ("<|channel|>final<|message|>It is 4.<|return|>", "It is 4."),
        *[(text, text) for text in ("It ends with </think> there.", "So:\n```\nHmm.\n</think>\n```", "<th")],
    ],
)
def test_what_only_the_end_of_a_reply_can_show(provider, text, answer):
    assert Agent(provider.script(Say(text)).model()).run("?").text == answer
