"""A provider's own tools, its citations, and the turns that it pauses."""

import json

import pytest
from fakes.offline import ask, model_for, play
from fakes.provider import Raw, Status
from models.histories import PICTURE, TOOLS

from treadle import Agent, Citation, Hooks, ModelError, Text, ToolFinished, ToolStarted, UsageError
from treadle.store import to_json
from treadle.timeline import CallRecord, Timeline, conversation

URL, TITLE, ANSWER = "https://example.com/tides", "Tides", "High tide is at six."
USE = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "tide"}}
PAGE = {"type": "web_search_result", "url": URL, "title": TITLE, "encrypted_content": "sealed"}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": [PAGE]}
PLACE = {
    "type": "web_search_result_location",
    "url": URL,
    "title": TITLE,
    "encrypted_index": "i",
    "cited_text": "6:00",
}
CITED = {"type": "text", "text": ANSWER, "citations": [PLACE]}
MARK = {"url": URL, "title": TITLE, "start_index": 0, "end_index": len(ANSWER)}


def events(*documents):
    return Raw(
        b"".join(b"data: %b\n\n" % json.dumps(each).encode() for each in documents), "text/event-stream"
    )


def claude(*blocks, stop="end_turn", **rest):
    """Streamed as Anthropic does it: inputs, texts and citations come in deltas."""
    stream = [{"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 100}}}]
    for index, block in enumerate(blocks):
        start, deltas = (
            dict(block),
            [{"type": "citations_delta", "citation": c} for c in block.get("citations", ())],
        )
        if "input" in block:
            start["input"], written = {}, json.dumps(block["input"])
            deltas = [
                {"type": "input_json_delta", "partial_json": piece} for piece in (written[:4], written[4:])
            ]
        elif "text" in block:
            start = {"type": "text", "text": ""}
            deltas.append({"type": "text_delta", "text": block["text"]})
        stream.append({"type": "content_block_start", "index": index, "content_block": start})
        stream += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        stream.append({"type": "content_block_stop", "index": index})
    end = {"type": "message_delta", "delta": {"stop_reason": stop, **rest}, "usage": {"output_tokens": 10}}
    return events(*stream, end, {"type": "message_stop"})


def gemini(*parts, stop="STOP", **rest):
    chunks = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    return events(*chunks, {"candidates": [{"finishReason": stop, **rest}]})


def openai(*items):
    done = [
        {"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)
    ]
    return events(*done, {"type": "response.completed", "response": {"output": items}})


def message(*annotations):
    content = [{"type": "output_text", "text": ANSWER, "annotations": annotations}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "content": content}


def completion(delta, **rest):
    return events({"choices": [{"delta": {"content": ANSWER, **delta}, "finish_reason": "stop"}], **rest})


GROUNDS = {
    "webSearchQueries": ["tide"],
    "groundingChunks": [{"web": {"uri": URL, "title": TITLE}}],
    "groundingSupports": [{"segment": {"text": ANSWER}, "groundingChunkIndices": [0]}],
}
ACTION = {"type": "search", "query": "tide", "sources": [{"type": "url", "url": URL}]}
SEARCHES = {
    "anthropic": claude(USE, FOUND, CITED),
    "gemini": gemini({"text": ANSWER}, groundingMetadata=GROUNDS),
    "responses": openai(
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": ACTION},
        message({"type": "url_citation", **MARK}),
    ),
    "chat": completion(
        {
            "executed_tools": [{"type": "search", "arguments": '{"query": "tide"}', "output": URL}],
            "annotations": [{"type": "url_citation", "url_citation": MARK}],
        }
    ),
}
PAUSE = claude({"type": "text", "text": "Looking. "}, USE, stop="pause_turn", container={"id": "box_1"})


def tool_events(stream):
    return [event for event in stream if isinstance(event, ToolStarted | ToolFinished)]


@pytest.mark.parametrize("protocol", SEARCHES)
def test_a_search_is_shown_cited_and_saved(provider, protocol, tmp_path):
    provider.script(SEARCHES[protocol])
    agent = Agent(provider.model(protocol))
    *stream, result = agent.chat("a", store=tmp_path / "chats.db").stream("When is high tide?")
    started, finished = tool_events(stream)
    assert (type(started), started.call.id, started.call.hosted) == (ToolStarted, finished.call.id, True)
    assert "tide" in str(started.call.arguments) and URL in finished.call.content
    assert "sealed" not in finished.call.content
    assert (result.text, result.calls) == (ANSWER, [])
    assert [(each.url, each.title, each.claim) for each in result.citations] == [(URL, TITLE, ANSWER)]

    saved = agent.chat("a", store=tmp_path / "chats.db")
    assert saved.last_result.citations == result.citations
    records = [moment.what for moment in Timeline(saved.log).moments if isinstance(moment.what, CallRecord)]
    assert (
        [each.call for each in records]
        == [each.call for each in list(conversation(saved))[1].calls]
        == [finished.call]
    )


@pytest.mark.parametrize("first", SEARCHES)
@pytest.mark.parametrize("second", SEARCHES)
def test_a_search_goes_back_only_to_its_provider(provider, first, second):
    provider.script(SEARCHES[first], "Yes.")
    chat = Agent(provider.model(first)).chat()
    chat.run("When is high tide?")
    chat.agent = Agent(provider.model(second))
    assert chat.run("Sure?").ok and provider.requests[1].turns[1].text == ANSWER
    assert (URL.encode() in provider.requests[1].raw) == (
        first == second and first in ("anthropic", "responses")
    )


RAN = {"type": "bash_code_execution_result", "stdout": "", "stderr": "Boom", "return_code": 1, "content": []}


@pytest.mark.parametrize(
    ("protocol", "reply", "failed"),
    [
        ("anthropic", claude(USE | {"input": {"command": "go()"}}, FOUND | {"content": RAN}, CITED), True),
        (
            "gemini",
            gemini(
                {"executableCode": {"code": "go()"}},
                {"codeExecutionResult": {"outcome": "OUTCOME_FAILED", "output": "Boom"}},
                {"text": ANSWER},
            ),
            True,
        ),
        (
            "responses",
            openai(
                {
                    "type": "code_interpreter_call",
                    "id": "c",
                    "code": "go()",
                    "outputs": [{"type": "logs", "logs": "Boom"}],
                },
                message(),
            ),
            False,
        ),
    ],
)
def test_code_is_shown_with_its_output(provider, protocol, reply, failed):
    provider.script(reply)
    _, finished = tool_events(Agent(provider.model(protocol)).stream("Work it out."))
    assert [*finished.call.arguments.values()] == ["go()"] and "Boom" in finished.call.content
    assert (finished.call.error is not None) == failed


def test_a_list_of_addresses_is_cited_and_an_odd_source_is_passed_over(provider):
    provider.script(completion({"annotations": [3, {"url_citation": {"url": 4}}]}, citations=[URL, None]))
    assert Agent(provider.model("chat")).run("When?").citations == [Citation(URL)]


def test_a_secret_in_a_step_is_not_saved(provider):
    key = "fake-key-0123456789"
    provider.script(
        claude(
            USE | {"input": {"query": key}},
            FOUND | {"content": key},
            CITED | {"citations": [PLACE | {"cited_text": key}]},
        )
    )
    result = Agent(provider.model("anthropic", api_key=key)).run("When?")
    saved = json.dumps([to_json(entry) for entry in result.chat.log])
    assert "web_search" in saved and result.citations and key not in saved


def test_claude_s_paused_turn_goes_on_as_one_message(provider, driver):
    provider.script(PAUSE, claude(FOUND, CITED), "Yes.")
    chat = Agent(provider.model("anthropic")).chat()
    result = driver.run(chat, "When is high tide?")
    assert (result.ok, result.text, result.usage.input_tokens) == (True, f"Looking. {ANSWER}", 200)
    assert [call.name for call in chat.transcript[1].hosted_calls] == ["web_search"] and len(
        chat.transcript
    ) == 2
    driver.run(chat, "Sure?")
    _, resumed, later = provider.requests
    start = [{"type": "text", "text": "Looking. "}, USE]
    assert (resumed.history[1:], resumed.body["container"]) == (
        [{"role": "assistant", "content": start}],
        "box_1",
    )
    assert later.history[1]["content"] == [*start, FOUND, CITED] and len(later.history) == 3


def test_gemini_is_sent_the_same_request_with_its_token(provider):
    pauses = [
        gemini({"text": text}, stop="CONTINUATION", continuationToken=text[:3]) for text in ("One, ", "two,")
    ]
    provider.script(*pauses, gemini({"text": " three."}), "Yes.")
    chat = Agent(provider.model("gemini")).chat()
    *stream, result = chat.stream("Count.")
    assert (
        result.text
        == "".join(event.text for event in stream if isinstance(event, Text))
        == "One, two, three."
    )
    first, second, third = (seen.body for seen in provider.requests)
    assert (second, third) == (first | {"continuationToken": "One"}, first | {"continuationToken": "two"})
    chat.run("Sure?")
    assert [turn.text for turn in provider.requests[3].turns] == ["Count.", result.text, "Sure?"]


def test_without_a_token_the_rest_is_asked_for(provider):
    provider.script(gemini({"text": "One, "}, stop="CONTINUATION"), "two.")
    assert Agent(provider.model("gemini")).run("Count.").text == "One, two."


@pytest.mark.parametrize(
    ("limit", "reason"), [({"max_steps": 2}, "max_steps"), ({"token_budget": 200}, "token_budget")]
)
def test_pauses_end_at_the_limits_and_go_on_after_reopening(provider, tmp_path, limit, reason):
    again = claude(FOUND, USE | {"id": "srv_2"}, stop="pause_turn")
    provider.script(PAUSE, again, claude(FOUND | {"tool_use_id": "srv_2"}, CITED))
    agent = Agent(provider.model("anthropic"), **limit)
    stopped = agent.chat("a", store=tmp_path / "chats.db").run("When?")
    assert (stopped.stop_reason, stopped.partial, len(provider.requests)) == (reason, "Looking. ", 2)
    chat = agent.chat("a", store=tmp_path / "chats.db")
    assert chat.resume().text == f"Looking. {ANSWER}" and len(chat.transcript[1].hosted_calls) == 2
    assert provider.requests[2].history[-1]["content"][-1]["id"] == "srv_2"


def test_a_new_message_after_a_pause_leaves_no_call_open(provider):
    provider.script(PAUSE, "Fine.")
    chat = Agent(provider.model("anthropic"), max_steps=1).chat()
    chat.run("When?")
    assert chat.run("Never mind.").text == "Fine." and b"srv_1" not in provider.requests[1].raw


def test_another_model_takes_over_a_paused_turn(provider):
    provider.script(PAUSE, Status(402, "No credit."), "At six.")
    result = Agent([provider.model("anthropic"), provider.model("responses")]).run("When?")
    assert result.text == "Looking. At six." and provider.requests[2].turns[-1].role == "user"


def test_an_answer_hook_gets_a_paused_answer_whole(provider):
    pauses = [gemini({"text": text}, stop="CONTINUATION", continuationToken="t") for text in ("At s", "i")]
    provider.script(*pauses, gemini({"text": "x."}), *pauses)
    agent = Agent(provider.model("gemini"), hooks=Hooks(answer=lambda text: text.replace("six", "…")))
    result = agent.run("When?")
    assert (result.text, len(result.usage.requests)) == ("At ….", 3)
    assert provider.requests[2].body["continuationToken"] == "t"
    assert "At s" not in json.dumps([to_json(entry) for entry in result.chat.log])
    assert agent.replace(max_steps=2).run("When?").stop_reason == "truncated"


def test_an_answer_hook_sees_all_the_text_that_is_kept(provider):
    provider.script(PAUSE, claude(FOUND, CITED))
    agent = Agent(provider.model("anthropic"), hooks=Hooks(answer=lambda text: text.replace("six", "…")))
    *stream, result = agent.stream("When?")
    assert result.text == "High tide is at …." and len(tool_events(stream)) == 2
    saved = json.dumps([to_json(entry) for entry in result.chat.log])
    assert "web_search" in saved and "Looking" not in saved and "six" not in saved


@pytest.mark.parametrize(
    ("protocol", "own"),
    [
        ("anthropic", {"type": "web_search_20250305", "name": "web_search"}),
        ("responses", {"type": "web_search"}),
        ("gemini", {"googleSearch": {}}),
    ],
)
def test_a_provider_s_tool_is_sent_beside_ours(protocol, own):
    model = model_for(protocol, settings={"tools": [own]})
    ours, theirs = json.loads(play(model, [b""], ask(TOOLS[:1])).sent[0].body)["tools"]
    assert TOOLS[0].name in str(ours) and theirs == own


@pytest.mark.parametrize("protocol", ["responses", "gemini"])
def test_a_picture_alone_is_an_answer(provider, protocol):
    drawn = {"type": "image_generation_call", "id": "ig_1", "status": "completed", "result": PICTURE.base64}
    inline = {"inlineData": {"mimeType": PICTURE.media_type, "data": PICTURE.base64}}
    provider.script(openai(drawn) if protocol == "responses" else gemini(inline))
    result = Agent(provider.model(protocol)).run("Draw it.")
    (made,) = result.chat.transcript[-1].hosted_calls
    assert (result.text, made.attachments[0].data, len(provider.requests)) == ("(file.png)", PICTURE.data, 1)


def test_a_providers_request_for_approval_names_the_fix(provider):
    provider.script(openai({"type": "mcp_approval_request", "id": "a", "name": "roll", "arguments": "{}"}))
    with pytest.raises(ModelError, match="require_approval"):
        Agent(provider.model("responses")).run("Roll.")


@pytest.mark.parametrize(
    ("options", "fix"),
    [
        ({"settings": {"tools": {"type": "web_search"}}}, "list of dicts"),
        ({"settings": {"tools": ["web_search"]}}, "list of dicts"),
        ({"tools": [{"type": "web_search"}]}, "settings="),
    ],
)
def test_a_tool_in_the_wrong_form_or_place_is_refused(provider, options, fix):
    with pytest.raises(UsageError, match=fix):
        Agent(provider.model("responses"), **options).run("?")
    assert not provider.requests
