"""A scripted reply in each protocol: its content events, its closing events, and its plain form."""

import json
from typing import NamedTuple


class Rendered(NamedTuple):
    content: list
    ending: list
    plain: dict
    error: dict


def frame(protocol, event):
    text = event if isinstance(event, str) else json.dumps(event)
    if protocol == "ollama":
        return f"{text}\n".encode()
    if protocol in ("anthropic", "responses"):
        return f"event: {event['type']}\ndata: {text}\n\n".encode()
    return f"data: {text}{chr(13) + chr(10) if protocol == 'gemini' else chr(10)}\n".encode()


def _pieces(say, text):
    return [text[start : start + say.piece] for start in range(0, len(text), say.piece)]


def _parsed(call):
    try:
        return json.loads(call.text)
    except ValueError:
        return call.text


def chat(say, signature):
    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}

    message = {"role": "assistant", "content": say.text or None}
    content = [chunk({"role": "assistant", "content": ""})]
    if say.thought:
        details = [{"type": "reasoning.encrypted", "data": signature, "index": 0}]
        message |= {"reasoning": say.thought, "reasoning_details": details}
        content += [chunk({"reasoning": piece}) for piece in _pieces(say, say.thought)]
        content.append(chunk({"reasoning_details": details}))
    content += [chunk({"content": piece}) for piece in _pieces(say, say.text)]
    for index, call in enumerate(say.calls):
        whole = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}
        message.setdefault("tool_calls", []).append(whole)
        fragments = [{**whole, "function": {"name": call.name, "arguments": ""}}]
        fragments += [{"function": {"arguments": piece}} for piece in _pieces(say, call.text)]
        content += [chunk({"tool_calls": [{"index": index, **fragment}]}) for fragment in fragments]
    reasons = {"stop": "tool_calls" if say.calls else "stop", "length": "length", "refusal": "content_filter"}
    usage = say.usage and {
        "prompt_tokens": say.usage[0],
        "completion_tokens": say.usage[1],
        "total_tokens": sum(say.usage),
    }
    choice = {"index": 0, "message": message, "finish_reason": reasons[say.finish]}
    return Rendered(
        content,
        [chunk({}, reasons[say.finish]), {**chunk({}), "choices": [], "usage": usage}, "[DONE]"],
        {**chunk({}), "object": "chat.completion", "choices": [choice], "usage": usage},
        {"error": {"message": "The server had an error.", "type": "server_error"}},
    )


def responses(say, signature):
    items = []
    if say.thought:
        summary = [{"type": "summary_text", "text": say.thought}]
        item = {"type": "reasoning", "summary": summary, "encrypted_content": signature}
        items.append(
            (item, {"summary": [], "encrypted_content": None}, "reasoning_summary_text", say.thought)
        )
    if say.text:
        text = [{"type": "output_text", "text": say.text, "annotations": []}]
        item = {"type": "message", "role": "assistant", "status": "completed", "content": text}
        items.append((item, {"content": []}, "output_text", say.text))
    for call in say.calls:
        status = "incomplete" if say.finish == "length" and call is say.calls[-1] else "completed"
        item = {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.text}
        items.append(({**item, "status": status}, {"arguments": ""}, "function_call_arguments", call.text))
    content = [{"type": "response.created", "response": {"id": "r", "status": "in_progress", "output": []}}]
    for index, (item, empty, stream, text) in enumerate(items):
        item["id"] = f"{item['type']}_{signature[-8:]}{index}"
        place = {"output_index": index, "item_id": item["id"]}
        content.append({"type": "response.output_item.added", **place, "item": item | empty})
        content += [{"type": f"response.{stream}.delta", **place, "delta": p} for p in _pieces(say, text)]
        content.append({"type": "response.output_item.done", **place, "item": item})
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(say.finish)
    response = {
        "id": "r",
        "object": "response",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "output": [item for item, *_ in items],
        "usage": say.usage and {"input_tokens": say.usage[0], "output_tokens": say.usage[1]},
    }
    return Rendered(
        content,
        [{"type": f"response.{response['status']}", "response": response}],
        response,
        {"type": "error", "code": "server_error", "message": "The server had an error."},
    )


def anthropic(say, signature):
    blocks = []
    if say.thought:
        deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(say, say.thought)]
        deltas.append({"type": "signature_delta", "signature": signature})
        block = {"type": "thinking", "thinking": say.thought, "signature": signature}
        blocks.append((block, {"thinking": "", "signature": ""}, deltas))
    if say.text:
        deltas = [{"type": "text_delta", "text": piece} for piece in _pieces(say, say.text)]
        blocks.append(({"type": "text", "text": say.text}, {"text": ""}, deltas))
    for call in say.calls:
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in _pieces(say, call.text)]
        block = {"type": "tool_use", "id": call.id, "name": call.name, "input": _parsed(call)}
        blocks.append((block, {"input": {}}, deltas))
    read, written = say.usage or (0, 0)
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    content = [{"type": "message_start", "message": {**message, "usage": {"input_tokens": read}}}]
    for index, (block, empty, deltas) in enumerate(blocks):
        content.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        content += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        content.append({"type": "content_block_stop", "index": index})
    reasons = {"stop": "tool_use" if say.calls else "end_turn", "length": "max_tokens", "refusal": "refusal"}
    stop = {"stop_reason": reasons[say.finish]}
    usage = {"input_tokens": read, "output_tokens": written}
    return Rendered(
        content,
        [
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": written}},
            {"type": "message_stop"},
        ],
        {**message, **stop, "content": [block for block, *_ in blocks], "usage": usage},
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    )


def gemini(say, signature):
    def chunk(parts, **fields):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **fields}]}

    parts = [{"text": piece, "thought": True} for piece in _pieces(say, say.thought)]
    parts += [{"text": piece} for piece in _pieces(say, say.text)]
    calls = [
        {"functionCall": {"id": call.id, "name": call.name, "args": _parsed(call)}} for call in say.calls
    ]
    if calls:
        calls[0]["thoughtSignature"] = signature
    elif say.thought:
        parts.append({"text": "", "thoughtSignature": signature})
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}[say.finish]
    usage = {"promptTokenCount": say.usage[0], "candidatesTokenCount": say.usage[1]} if say.usage else {}
    return Rendered(
        [chunk([part]) for part in parts + calls],
        [chunk([{"text": ""}], finishReason=reason) | {"usageMetadata": usage}],
        chunk(parts + calls, finishReason=reason) | {"usageMetadata": usage},
        {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}},
    )


def ollama(say, signature):
    def line(**message):
        return {"model": "m", "message": {"role": "assistant", "content": "", **message}, "done": False}

    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": _parsed(call)}} for call in say.calls
    ]
    content = [line(thinking=piece) for piece in _pieces(say, say.thought)]
    content += [line(content=piece) for piece in _pieces(say, say.text)]
    content += [line(tool_calls=[call]) for call in calls]
    done = {"done": True, "done_reason": "length" if say.finish == "length" else "stop"}
    if say.usage:
        done |= {"prompt_eval_count": say.usage[0], "eval_count": say.usage[1]}
    return Rendered(
        content,
        [line() | done],
        line(content=say.text, thinking=say.thought, tool_calls=calls) | done,
        {"error": "an error was encountered while running the model"},
    )
