"""What a small model is shown. Choosing calls and answering each have a prompt that only grows at its end."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from treadle.core.messages import Call
from treadle.core.request import ToolSpec
from treadle.core.text import estimate_tokens, shorten
from treadle.models.forgery import defuse
from treadle.models.prompted import phrasing, verbs, words
from treadle.models.prompted.turns import Conversation, Turn
from treadle.models.schemas import inlined

Messages = list[tuple[str, str]]

# The parts of the prompt that SmolLM2 was trained on, from its model card (Hugging Face, Apache-2.0). Put any
# other way, the model's odds no longer tell whether a call is wanted. The card has the format last;
# here the tools are, so that all the rest stays cached when they change.
TASK = (
    "You are an expert in composing functions. You are given a question and a set of possible functions. \n"
    "Based on the question, you will need to make one or more function/tool calls to achieve the purpose. \n"
    "If none of the functions can be used, point it out and refuse to answer. \n"
    "If the given question lacks the parameters required by the function, also point it out."
)
FORMAT = (
    "The output MUST strictly adhere to the following format, and NO other text MUST be included.\n"
    "The example format is as follows. Please make sure the parameter type is correct. If no function call "
    "is needed, please make the tool calls an empty list '[]'.\n<tool_call>[\n"
    '{"name": "func_name1", "arguments": {"argument1": "value1", "argument2": "value2"}},\n'
    "... (more tool calls as required)\n]</tool_call>"
)
TOOLS = "You have access to the following tools:\n<tools>%s</tools>"
_ROLE = "You are a helpful assistant. Answer briefly."
_ANSWER = "Answer in one sentence, with the facts above."
_ACCOUNT = 'Report the result in one sentence, starting with "I".'
_TYPES = {"integer": "int", "number": "float", "string": "str", "boolean": "bool", "object": "dict"}
# Every token costs time, and a default that is spelled out tempts the model to write it.
_PADDING = re.compile(
    r"(?i)\b(?:the|an?) (?=\w\w\w)|[.,]? ?\(?(?<=[ (])(?:by )?defaults? (?:is|to|value)\b.*|\.$"
)
_TOOL_TOKENS = 1500
_EXCERPT = 1200  # characters of a result or an attachment that are enough to choose a call


def relevant(tools: Sequence[ToolSpec], request: str) -> list[ToolSpec]:
    """All the tools if they are few, so that the prompt stays cached. Else those nearest the request."""
    topic, room, chosen = words.content(request), _TOOL_TOKENS, set()
    for tool in sorted(
        tools, key=lambda tool: -len(topic & verbs.about(tool)) - len(topic & words.content(tool.name))
    ):
        if room > 0:
            chosen |= {tool.name, tool.recover_with}
            room -= estimate_tokens(describe(tool))
    return [tool for tool in tools if tool.name in chosen]


def describe(tool: ToolSpec) -> str:
    """Its definition in about half the tokens of its schema."""
    if describe not in tool.wire:
        schema, parameters = inlined(tool.parameters), {}
        for name, part in schema.get("properties", {}).items():
            text = _type(part) + ("" if name in schema.get("required", ()) else ", optional")
            note = _PADDING.sub("", part.get("description", "") if isinstance(part, dict) else "")
            if len(words.content(note) - verbs.about(tool) - words.content(name)) > 1:
                text += f": {shorten(note, 300)}"
            parameters[name] = text
        definition = {
            "name": tool.name,
            "description": shorten(tool.description, 600),
            "parameters": parameters,
        }
        tool.wire[describe] = _json(definition)
    return str(tool.wire[describe])


def _type(schema: Any) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "enum" in schema or "const" in schema:
        return "|".join(map(repr, schema.get("enum") or [schema.get("const")]))
    kind = schema.get("type", "any")
    options = [schema | {"type": one} for one in kind] if isinstance(kind, list) else schema.get("anyOf")
    if options := options or schema.get("oneOf"):
        return "|".join(text for text in map(_type, options) if text != "null")
    if kind == "array":
        return f"list[{_type(schema.get('items'))}]"
    if fields := schema.get("properties"):
        return "{" + ", ".join(f"{name}: {_type(part)}" for name, part in fields.items()) + "}"
    return str(schema.get("format") or _TYPES.get(kind, kind))


def written(calls: Iterable[Call]) -> str:
    return ", ".join(_json({"name": call.name, "arguments": call.arguments}) for call in calls)


def for_calls(conversation: Conversation, tools: Sequence[ToolSpec]) -> Messages:
    listed = TOOLS % f"[{', '.join(map(describe, tools))}]"
    system = filter(None, [TASK, FORMAT, defuse(conversation.instructions), listed])
    messages = [("system", "\n\n".join(system))]
    before: list[str] = []  # what leads up to the next request
    for turn in conversation.turns:
        asked = [*(_excerpt(text, turn.request) for text in turn.attached), turn.request, *turn.notes]
        facts = [_fact(call, _excerpt(call.content or "", turn.request)) for call in turn.calls]
        if turn is conversation.now:
            messages.append(("user", defuse("\n".join([*before, *asked, *facts]))))
        elif turn.calls:
            messages.append(("user", defuse("\n".join([*before, *asked]))))
            messages.append(("assistant", f"<tool_call>[{written(turn.done or turn.calls)}]</tool_call>"))
            before = facts
        elif not phrasing.is_small_talk(turn.request) or turn.notes:
            # One reply in prose would make the model shy of calls from then on.
            before.append(f"(Earlier: {' '.join(asked)})")
    return messages


def for_answer(conversation: Conversation) -> Messages:
    """With no word of tools, which would make the model answer with a call or a refusal."""
    messages = [("system", defuse(conversation.instructions) or _ROLE)]
    for turn in conversation.turns:
        text = "\n\n".join([*turn.attached, *turn.notes, turn.request])
        # What only helped to recover from a failure would draw the answer to itself.
        failed = (conversation.tools.get(call.name) for call in turn.calls if call.error is not None)
        detours = {tool.recover_with for tool in failed if tool}
        if calls := turn.calls if conversation.output else [c for c in turn.done if c.name not in detours]:
            facts = "\n".join(_fact(call, call.content or "") for call in calls)
            tool = conversation.tools.get(calls[-1].name)
            if tool and _was_action(tool, turn) and not conversation.output:
                text = f"{facts}\n\nYou did this because I said: {text}\n{_ACCOUNT}"
            elif phrasing.mood(turn.request) == "question" or turn.request.rstrip().endswith("?"):
                text = f"{facts}\n\nQuestion: {text}\n{'' if conversation.output else _ANSWER}"
            else:
                text = f"{facts}\n\nUsing these results, reply to: {text}"
        messages += [("user", defuse(text)), ("assistant", defuse(turn.answer) or "I did not finish that.")]
    return messages[:-1]


def _was_action(tool: ToolSpec, turn: Turn) -> bool:
    ordered = (
        phrasing.all_stems(turn.request) & verbs.own_verbs(tool) and phrasing.mood(turn.request) == "order"
    )
    return verbs.acts(tool) or bool(ordered and not verbs.is_harmless(tool))


def _fact(call: Call, content: str) -> str:
    if call.error is not None:
        return content
    values = (shorten(json.dumps(value, ensure_ascii=False), 100) for value in call.arguments.values())
    return f"{call.name}({', '.join(values)}) returned: {content}"


def _excerpt(text: str, request: str) -> str:
    """The lines or records that share the most words with the request, in their order."""
    if len(text) <= _EXCERPT:
        return text
    topic, pieces = words.content(request), re.split(r"\n|(?<=[}\"],) ?(?=\{)", text)
    room, kept = _EXCERPT, {}
    for index in sorted(range(len(pieces)), key=lambda index: -len(topic & words.content(pieces[index]))):
        if room > 1:
            kept[index] = shorten(pieces[index], room)
            room -= len(kept[index]) + 1
    return "\n".join(kept[index] for index in sorted(kept))


def _json(value: Any) -> str:
    return defuse(json.dumps(value, ensure_ascii=False))
