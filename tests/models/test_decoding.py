"""Replies in every shape, from bytes to a `Reply`."""

import itertools
import json
import tracemalloc

import pytest
from fakes import wire
from fakes.offline import ask, model_for, play, split
from fakes.provider import PROTOCOLS, Say, Use
from hypothesis import given, settings
from hypothesis import strategies as st

from treadle.core.effects import TransportError
from treadle.core.events import Reasoning
from treadle.core.messages import Said
from treadle.core.request import Request, ToolSpec

TOOLS = [ToolSpec("add", "", {}), ToolSpec("now", "", {})]
FULL = Say("Voilà 😀\u2028.", [Use("add", {"a": "}"}, "c1"), Use("now", {}, "c2")], thought="Hmm, so.")
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


def events(protocol, say, *, ending=True):
    rendered = getattr(wire, protocol)(say, "signature")
    return [wire.frame(protocol, one) for one in rendered.content + (rendered.ending if ending else [])]


def decode(protocol, pieces, **fields):
    return play(model_for(protocol), pieces, ask(TOOLS, **fields))


def chat_stream(*deltas, reason="stop"):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"delta": {}, "finish_reason": reason}]})
    return [wire.frame("chat", chunk) for chunk in [*chunks, "[DONE]"]]


def fragment(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@each_protocol
def test_a_reply_is_the_same_streamed_in_pieces_or_plain(protocol):
    body = b"".join(events(protocol, FULL))
    plain = getattr(wire, protocol)(FULL, "signature").plain
    outcome = decode(protocol, [body])
    assert outcome.reply.text == outcome.streamed == FULL.text
    assert "".join(event.text for event in outcome.events if isinstance(event, Reasoning)) == FULL.thought
    assert [Use(call.name, call.arguments, call.id) for call in outcome.reply.calls] == FULL.calls
    assert (outcome.reply.usage.input_tokens, outcome.reply.usage.output_tokens) == (10, 5)
    assert outcome.released or protocol == "gemini"
    for other in (
        body,
        b"\xef\xbb\xbf\n" + body.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
        body.replace(b"\r\n", b"\n").replace(b"\n", b"\r"),
        body.replace(b"data: ", b": alive\ndata:"),
        json.dumps(plain).encode(),
        json.dumps(plain, indent=2, ensure_ascii=False).encode(),
    ):
        for size in (1, 50):
            assert decode(protocol, split(other, size)).reply == outcome.reply


def test_an_event_may_span_lines_and_keep_alives_are_skipped():
    body = b'data: ping\n\ndata: {"choices": [{"delta":\ndata: {"content": "Hi"}}]}\n\ndata: [DONE]'
    assert decode("chat", [body]).reply.text == "Hi"


def test_gemini_may_stream_one_json_list():
    rendered = wire.gemini(FULL, "signature")
    body = json.dumps(rendered.content + rendered.ending, indent=1).encode()
    assert decode("gemini", split(body, 9)).reply.text == FULL.text


@each_protocol
def test_no_start_of_a_stream_passes_for_a_reply(protocol):
    content = b"".join(events(protocol, Say("The total is"), ending=False))
    for end in range(0, len(content) + 1, 7):
        assert decode(protocol, [content[:end]]).failure.kind == "transient"
    assert decode(protocol, [content]).failure.kind == "transient"


@pytest.mark.parametrize("kept", [0, 1, 2], ids=["finish reason", "usage", "end marker"])
def test_any_one_sign_of_the_end_is_enough(kept):
    *content, reason, usage, done = events("chat", Say("Five."))
    pieces = [*content, (reason, usage, done)[kept]]
    assert decode("chat", pieces).reply.text == "Five."


@each_protocol
def test_a_connection_lost_after_the_finish_reason_loses_nothing(protocol):
    pieces = events(protocol, Say("Five."))[: len(events(protocol, Say("Five."), ending=False)) + 1]
    assert decode(protocol, [*pieces, TransportError("dropped", "reset")]).reply.text == "Five."


def test_a_garbled_chunk_voids_the_reply():
    first, *rest = chat_stream({"content": "It is "}, {"content": "safe."})
    assert decode("chat", [first, b'data: {"choices": [{"delta": {"content": "not \n\n', *rest]).failure


@each_protocol
@pytest.mark.parametrize("finish", ["length", "refusal"])
def test_finish_reasons(protocol, finish):
    expected = "stop" if (protocol, finish) == ("ollama", "refusal") else finish
    assert decode(protocol, events(protocol, Say("So", finish=finish))).reply.finish == expected


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize("written", ["", '{"a": "b'])
def test_a_call_cut_by_the_limit_has_a_problem_and_never_starts_early(protocol, written):
    early = []
    say = Say(calls=[Use("add", {"a": 1}, "c1"), Use("add", written, "c2")], finish="length")
    outcome = decode(protocol, events(protocol, say), on_call=lambda call: early.append(call) or ())
    whole, cut = outcome.reply.calls
    assert (whole.arguments, whole.problem) == ({"a": 1}, None)
    assert "cut off" in cut.problem
    assert [call.id for call in early if not call.problem] == ["c1"]


@each_protocol
def test_a_call_is_announced_as_soon_as_it_is_whole(protocol):
    early = []
    pieces = events(protocol, Say(calls=[Use("add", {"a": {"b": "}"}}, "c1")], piece=1), ending=False)
    decode(protocol, pieces, on_call=lambda call: early.append(call) or ())
    assert [(call.id, call.arguments) for call in early] == [("c1", {"a": {"b": "}"}})]


A, B = '{"a": 1}', '{"a": 2}'
TWO = [("add", {"a": 1}), ("add", {"a": 2})]
FRAGMENTS = {
    "one index": ([fragment("add", A, index=0, id="x"), fragment("add", B, index=0, id="y")], TWO),
    "one id": ([fragment("add", A, index=0, id="x"), fragment("add", B, index=1, id="x")], TWO),
    "one id and index": ([fragment("add", A, index=0, id="x"), fragment("add", B, index=0, id="x")], TWO),
    "no id or index": ([fragment("add", A), fragment("add", B)], TWO),
    "no id or index, split": (
        [
            fragment("add", ""),
            fragment(None, A),
            fragment("add", ""),
            fragment(None, B[:3]),
            fragment(None, B[3:]),
        ],
        TWO,
    ),
    "interleaved": (
        [
            fragment("add", "", index=0),
            fragment("add", "", index=1),
            fragment(None, B, index=1),
            fragment(None, A, index=0),
        ],
        TWO,
    ),
    "interleaved by id": (
        [
            fragment("add", "", id="x"),
            fragment("add", "", id="y"),
            fragment(None, A, id="x"),
            fragment(None, B, id="y"),
        ],
        TWO,
    ),
    "index only at first": ([fragment("add", A[:3], index=1, id="x"), fragment(None, A[3:])], TWO[:1]),
    "name throughout": (
        [fragment("add", piece, index=0, id="x") for piece in ("", A[:3], A[3:], "")],
        TWO[:1],
    ),
    "a fresh id each time": (
        [fragment("add", A[:3], index=0, id="x"), fragment("", A[3:], index=0, id="y")],
        TWO[:1],
    ),
    "sent again whole": ([fragment("add", A, index=0, id="x"), fragment("add", A, index=0, id="x")], TWO[:1]),
    "name in pieces": ([fragment("ad", index=0, id="x"), fragment("d", A, index=0)], TWO[:1]),
    "name last": ([fragment(None, A, index=0, id="x"), fragment("add", index=0)], TWO[:1]),
    "parsed arguments": ([fragment("add", {"a": 1}), fragment("add", {"a": 2})], TWO),
    "none, then another": ([fragment("now"), fragment("add", A)], [("now", {}), TWO[0]]),
    "the old form": ([{"function_call": {"name": "add"}}, {"function_call": {"arguments": A}}], TWO[:1]),
    "also as text": (
        [{"content": f'<tool_call>{{"name": "add", "arguments": {A}}}'}, fragment("add", A)],
        TWO[:1],
    ),
}


@pytest.mark.parametrize(("deltas", "calls"), FRAGMENTS.values(), ids=FRAGMENTS)
def test_chat_fragments_find_their_calls(deltas, calls):
    early = []
    outcome = decode("chat", chat_stream(*deltas), on_call=lambda call: early.append(call) or ())
    assert [(call.name, call.arguments) for call in outcome.reply.calls] == calls
    assert [(call.name, call.arguments) for call in early] == calls[: len(early)]
    assert outcome.streamed == ""


def test_a_server_that_sends_both_message_and_delta_is_read_once():
    def choice(delta, so_far):
        return {"choices": [{"delta": delta, "message": {"content": so_far}}]}

    chunks = [choice({"content": "A"}, "A"), choice({"content": "B"}, "AB"), choice({}, "AB"), "[DONE]"]
    assert decode("chat", [wire.frame("chat", chunk) for chunk in chunks]).streamed == "AB"
    assert decode("chat", [json.dumps(choice({"content": ""}, "AB")).encode()]).reply.text == "AB"


def test_broken_unicode_is_mended():
    outcome = decode("chat", chat_stream({"content": "a\ud83d"}, {"content": "\ude00 \udc00"}))
    assert outcome.streamed == outcome.reply.text == "a😀 \ufffd"
    assert (
        decode("chat", [piece.replace(b"X", b"\xff") for piece in chat_stream({"content": "X"})]).streamed
        == "\ufffd"
    )


@pytest.mark.parametrize(
    ("protocol", "document", "kind"),
    [
        ("gemini", {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}, "slip"),
        ("gemini", {"candidates": [{"finishReason": "OTHER"}]}, "transient"),
        (
            "anthropic",
            {"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}},
            "slip",
        ),
        ("anthropic", {"type": "error", "error": {"type": "invalid_request_error"}}, "rejected"),
        ("chat", {"choices": [{"delta": {}, "finish_reason": "error"}]}, "transient"),
        (
            "responses",
            {"type": "response.failed", "response": {"error": {"code": "server_error"}}},
            "transient",
        ),
        ("responses", {"type": "error", "code": "context_length_exceeded", "message": "Long."}, "overflow"),
        ("ollama", {"error": "error parsing tool call: raw='{', err=unexpected end"}, "slip"),
    ],
)
def test_failures_within_a_stream(protocol, document, kind):
    assert decode(protocol, [wire.frame(protocol, document)]).failure.kind == kind


def test_a_blocked_prompt_is_a_refusal():
    assert decode("gemini", [b'{"promptFeedback": {"blockReason": "SAFETY"}}']).reply.finish == "refusal"


ENDLESS = {
    "line": [b"x" * 2**16],
    "document": [b'data: {"a":\n' + (b"data: " + b"1" * 1000 + b"\n") * 64],
    "text": chat_stream({"content": "x" * 2**16})[:1],
    "arguments": chat_stream(fragment(None, "x" * 2**16, index=0))[:1],
    "calls": chat_stream(fragment("add", "{}"))[:1],
    "comments": [b": alive\n\n" * 2**12],
}


@pytest.mark.parametrize("pieces", ENDLESS.values(), ids=ENDLESS)
def test_an_endless_reply_is_refused_in_bounded_memory(pieces):
    model = model_for("chat")
    if pieces is not ENDLESS["comments"]:  # Tracing two million lines is slow.
        tracemalloc.start()
    try:
        failure = play(model, itertools.cycle(pieces)).failure
        assert tracemalloc.get_traced_memory()[1] < 40 * 2**20
    finally:
        tracemalloc.stop()
    assert failure.kind == "rejected"


@pytest.mark.parametrize("start", [b'{"a":', b'{"\\ud800":'])
@pytest.mark.parametrize("depth", [300, 100_000])
def test_deep_nesting_is_refused(start, depth):
    assert (
        "nested"
        in decode("chat", [b"data: " + start + b"[" * depth + b"]" * depth + b"}\n\n"]).failure.message
    )


def test_a_large_argument_full_of_braces_is_read_in_linear_time():
    code = "{ } " * 100_000
    pieces = events("chat", Say(calls=[Use("add", {"abc": code}, "c1")], piece=12))
    assert decode("chat", pieces, on_call=lambda call: ()).reply.calls[0].arguments == {"abc": code}


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@each_protocol
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from([None, 5, True, "x", "\ud800", [], [1], {}, {"a": None}]),
    st.booleans(),
)
def test_a_field_of_the_wrong_type_gives_a_failure_or_a_reply_that_can_be_sent_back(
    protocol, place, junk, plain
):
    rendered = getattr(wire, protocol)(FULL, "signature")
    documents = json.loads(json.dumps([rendered.plain] if plain else rendered.content + rendered.ending))
    places = [one for document in documents for one in _places(document)]
    holder, key = places[place % len(places)]
    holder[key] = junk
    outcome = decode(protocol, [b"data: %b\n\n" % json.dumps(document).encode() for document in documents])
    if outcome.failure is None:
        request = ask()
        request.messages = [*request.messages, outcome.reply]
        assert json.loads(play(model_for(protocol), [], request).sent[0].body)
        assert isinstance(outcome.reply.text, str)


@pytest.mark.parametrize(
    "trouble",
    [
        b"data: Internal Server Error\n\n",
        {"code": 500, "message": "The engine died."},
        {"detail": "The engine died."},
        {"choices": [{"delta": {}}], "x_groq": {"error": "over_capacity"}},
        {"choices": [{"delta": {}, "finish_reason": "timeout"}]},
        {"choices": [{"delta": {}, "finish_reason": "cancelled"}]},
    ],
)
@pytest.mark.parametrize("ending", [[b"data: [DONE]\n\n"], []])
def test_trouble_in_any_form_is_not_the_end_of_an_answer(trouble, ending):
    start = {"choices": [{"delta": {"content": "The total"}}], "usage": {"completion_tokens": 2}}
    trouble = trouble if isinstance(trouble, bytes) else wire.frame("chat", trouble)
    assert decode("chat", [wire.frame("chat", start), trouble, *ending]).failure.kind == "transient"


def test_gemini_lines_need_a_finish_reason():
    line = b'{"candidates": [{"content": {"parts": [{"text": "The "}]}}]}\n'
    assert decode("gemini", [line, line]).failure.kind == "transient"


def test_another_protocols_stream_is_not_an_empty_reply():
    assert "prefix" in decode("responses", chat_stream({"content": "Hi."})).failure.message


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("server_error", "transient"),
        ("vector_store_timeout", "transient"),
        ("bio_policy", "rejected"),
        ("image_too_large", "rejected"),
        ("not_found_error", "setup"),
        ("billing_error", "setup"),
    ],
)
def test_an_error_in_a_stream_is_retried_only_if_waiting_may_help(code, kind):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}
    assert decode("responses", [wire.frame("responses", failed)]).failure.kind == kind


@pytest.mark.parametrize(
    "deltas",
    [
        [fragment("add", '{"a": ', index=0, id="x"), fragment("add", "1}", index=0, id="y")],
        [fragment("add<|channel|>commentary", '{"a": 1}')],
        [fragment("add", '{"a": 1}\n</tool_call>')],
        [{"tool_calls": [{"name": "add", "arguments": {"a": 1}}]}],
    ],
)
def test_a_call_is_read_through_a_servers_sloppiness(deltas):
    (call,) = decode("chat", chat_stream(*deltas)).reply.calls
    assert (call.name, call.arguments) == ("add", {"a": 1})


def sent_back(protocol, document):
    model = model_for(protocol)
    reply = play(model, [json.dumps(document).encode()]).reply
    request = Request("", [Said(("Hi",)), reply, Said(("More",))])
    return json.loads(play(model, [], request).sent[0].body)


def test_a_hosted_tools_items_go_back_whole_or_not_at_all():
    run = {"type": "code_interpreter_call", "id": "ci", "status": "completed", "outputs": None}
    message = {"type": "message", "content": [{"type": "output_text", "text": "Two."}]}
    assert sent_back("responses", {"output": [run, message | {"id": "m"}]})["input"][1] == run
    assert sent_back("responses", {"output": [run, message]})["input"][1]["content"] == "Two."


def test_gemini_parts_of_any_kind_go_back_with_their_signatures():
    parts = [{"executableCode": {"code": "1"}, "thoughtSignature": "one"}, {"text": "Two."}]
    reply = {"candidates": [{"content": {"parts": [*parts, {"thoughtSignature": "two"}]}}]}
    signed_end = {"text": "", "thoughtSignature": "two"}
    assert sent_back("gemini", reply)["contents"][1]["parts"] == [*parts, signed_end]


def test_a_cut_turn_leaves_no_hosted_call_without_a_result():
    text = {"type": "text", "text": "Searching."}
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    reply = {"content": [text, search], "stop_reason": "max_tokens"}
    assert sent_back("anthropic", reply)["messages"][1]["content"] == [text]


@pytest.mark.parametrize(
    ("protocol", "say", "tools", "limit"),
    [
        *[(protocol, Say("The total"), (), 45) for protocol in PROTOCOLS],
        *[(protocol, Say(thought="Hmm."), (), None) for protocol in ("chat", "responses", "anthropic")],
        ("chat", FULL, TOOLS, 45),
        ("anthropic", FULL, TOOLS, None),
        ("ollama", Say("Writing."), TOOLS, None),
    ],
)
def test_silence_is_cut_short_only_where_a_healthy_server_keeps_talking(protocol, say, tools, limit):
    assert play(model_for(protocol), events(protocol, say, ending=False), ask(tools)).stall == limit


def test_the_short_limit_yields_to_the_users_own_and_is_not_tried_twice():
    dying = [*events("chat", Say("The total"), ending=False), TransportError("stalled", "")]
    model, request = model_for("chat"), ask()
    assert [play(model, dying, one).stall for one in (request, request, ask())] == [45, None, 45]
    assert play(model_for("chat", stall=600), dying).stall is None


def test_a_finished_reply_waits_only_briefly_for_its_end_marker():
    outcome = decode("chat", [*chat_stream({"content": "Five."})[:-1], TransportError("stalled", "")])
    assert (outcome.reply.text, outcome.stall) == ("Five.", 10)
