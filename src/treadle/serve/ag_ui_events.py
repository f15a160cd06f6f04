"""Turns a run's events into AG-UI's, and says how a chat stands when no run is going.

The protocol cannot take back what it has sent. So whenever the chat differs from what the events so
far have told, as after a retry, a snapshot of its messages puts the client right.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from treadle import (
    Call,
    Chat,
    Compacted,
    Event,
    Reasoning,
    Reply,
    Result,
    Retrying,
    Said,
    StopReason,
    Text,
    ToolFinished,
    ToolStarted,
)
from treadle.serve import ag_ui_messages, approvals
from treadle.serve.ag_ui_messages import Json
from treadle.timeline import Timeline


class EventTranslator:
    def __init__(self, chat: Chat[Any], prompt: Said | None) -> None:
        self.log_has_grown = True  # Whoever saves an entry sets this, so that no token has to look.
        self._chat = chat
        self._prompt = prompt
        self._timeline = Timeline(chat.log)
        self._told: dict[str, str] = {}  # the arguments of each call that the client knows of
        # A run clears up after an unfinished one with no event: it closes calls and drops what was rejected.
        self._stale = bool(chat.log) and not (chat.last_result and chat.last_result.ok)
        self._reply = ""  # the id of the one that is streaming
        self._text: list[str] = []
        self._thought = ""  # the id of its reasoning, once it has some
        self._thinking = False

    def tell(self, event: Event) -> Iterator[Json]:
        if self.log_has_grown and self._has_unseen_message():
            self._stale = True
            yield from self._close()
        if self._stale:
            self._stale = False
            yield self._snapshot()
        match event:
            case Text(text, None) if text:
                yield from self._write(text)
            case Reasoning(text, None) if text:
                yield from self._think(text)
            case ToolStarted(call) | ToolFinished(call) if call.hosted:
                pass  # It is part of a reply, and comes in the snapshot that follows that.
            case ToolStarted(call, parent):
                if self._reply:
                    yield from self._settle()
                yield from self._announce(call, parent)
            case ToolFinished(call, parent):
                yield from self._announce(call, parent)
                record = replace(self._timeline.calls[call.id], call=call)
                result = ag_ui_messages.tool_message(record, self._last_reply()[0])
                yield {"type": "TOOL_CALL_RESULT", "messageId": result.pop("id"), **result}
                yield usage(self._chat)
            case Retrying(reason, delay, parent):
                if parent is None:
                    yield from self.void()
                yield custom("retrying", reason=reason, delay=delay)
            case Compacted(before, after, _):
                yield custom("compacted", tokensBefore=before, tokensAfter=after)
            case Result():
                yield from self._conclude(event)

    def _has_unseen_message(self) -> bool:
        """Whether the log has gained one that was sent from elsewhere, or that a hook rewrote."""
        self.log_has_grown = False
        new = [moment.what for moment in self._timeline.catch_up(self._chat.log) if not moment.depth]
        seen = self._prompt.parts if self._prompt else None
        return any(
            isinstance(said, Said) and said.by == "user" and (said.sent or said.parts != seen) for said in new
        )

    def void(self) -> Iterator[Json]:
        """Take back the reply that was streaming."""
        event = self._snapshot()
        if self._thought:  # A client keeps reasoning that a snapshot leaves out, so it is emptied instead.
            event["messages"].append({"id": self._thought, "role": "reasoning", "content": ""})
        yield from self._close()
        yield event

    def _conclude(self, result: Result[Any]) -> Iterator[Json]:
        if result.ok:
            yield from self._settle()
        else:
            yield from self._close()
            for call in self._chat.open_calls:
                yield from self._announce(call, None)
            yield self._snapshot()

    def _open(self) -> str:
        self._reply = self._reply or ag_ui_messages.message_id(self._chat, len(self._chat.transcript))
        return self._reply

    def _write(self, text: str) -> Iterator[Json]:
        yield from self._stop_thinking()
        if not self._text:
            yield {"type": "TEXT_MESSAGE_START", "messageId": self._open(), "role": "assistant"}
        self._text.append(text)
        yield {"type": "TEXT_MESSAGE_CONTENT", "messageId": self._reply, "delta": text}

    def _think(self, text: str) -> Iterator[Json]:
        id = self._thought = ag_ui_messages.thought_id(self._open())
        if not self._thinking:
            self._thinking = True
            yield {"type": "REASONING_START", "messageId": id}
            yield {"type": "REASONING_MESSAGE_START", "messageId": id, "role": "reasoning"}
        yield {"type": "REASONING_MESSAGE_CONTENT", "messageId": id, "delta": text}

    def _stop_thinking(self) -> Iterator[Json]:
        if self._thinking:
            self._thinking = False
            yield {"type": "REASONING_MESSAGE_END", "messageId": self._thought}
            yield {"type": "REASONING_END", "messageId": self._thought}

    def _close(self) -> Iterator[Json]:
        yield from self._stop_thinking()
        if self._text:
            yield {"type": "TEXT_MESSAGE_END", "messageId": self._reply}
        self._reply, self._thought, self._text = "", "", []

    def _settle(self) -> Iterator[Json]:
        """The reply is whole. Check that it is what was streamed."""
        id, reply = self._last_reply()
        as_streamed = (id, reply.text) == (self._reply, "".join(self._text)) and not reply.hosted_calls
        yield from self._close()
        if not as_streamed:
            yield self._snapshot()

    def _announce(self, call: Call, parent: str | None) -> Iterator[Json]:
        arguments = ag_ui_messages.arguments(call)
        if call.id not in self._told:
            about = {"toolCallName": call.name, "parentMessageId": self._last_reply()[0]}
            yield {
                "type": "TOOL_CALL_START",
                "toolCallId": call.id,
                **about,
                **ag_ui_messages.nesting(parent),
            }
            yield {"type": "TOOL_CALL_ARGS", "toolCallId": call.id, "delta": arguments}
            yield {"type": "TOOL_CALL_END", "toolCallId": call.id}
        elif self._told[call.id] != arguments:  # A hook changed them.
            yield self._snapshot()
        self._told[call.id] = arguments

    def _last_reply(self) -> tuple[str, Reply]:
        transcript = self._chat.transcript
        for position in reversed(range(len(transcript))):
            if isinstance(reply := transcript[position], Reply):
                return ag_ui_messages.message_id(self._chat, position), reply
        return "", Reply(())

    def _snapshot(self) -> Json:
        event = snapshot(self._chat)
        calls = (call for message in event["messages"] for call in message.get("toolCalls", ()))
        self._told = {call["id"]: call["function"]["arguments"] for call in calls}
        return event


def custom(name: str, **value: object) -> Json:
    return {"type": "CUSTOM", "name": name, "value": value}


def snapshot(chat: Chat[Any]) -> Json:
    return {"type": "MESSAGES_SNAPSHOT", "messages": ag_ui_messages.snapshot(chat)}


def usage(chat: Chat[Any]) -> Json:
    spent = chat.usage
    return custom("usage", inputTokens=spent.input_tokens, outputTokens=spent.output_tokens, cost=spent.cost)


def is_unfinished(chat: Chat[Any]) -> bool:
    """Whether an error or a crash cut the last run short, so that it neither ended nor waits for anyone."""
    result = chat.last_result
    under_way = result is None or result.stop_reason is StopReason.APPROVAL
    return under_way and bool(chat.transcript) and not chat.pending


def failure(chat: Chat[Any], code: str, message: str) -> Json:
    return {"type": "RUN_ERROR", "code": code, "message": message, "metadata": {"position": len(chat.log)}}


def ending(chat: Chat[Any]) -> Json:
    """The event that ends a stream. It may block."""
    result = chat.last_result
    outcome: Json
    if is_unfinished(chat):
        return failure(chat, "unfinished", "This run was cut short. The work so far is kept.")
    if result and result.stop_reason is StopReason.CANCELLED:
        outcome = {"type": "cancelled"}
    elif chat.pending:
        outcome = {"type": "interrupt", "interrupts": approvals.interrupts(chat)}
    elif result and not result.ok:
        return failure(chat, result.stop_reason, result.text)
    else:
        outcome = {"type": "success"}
    return {"type": "RUN_FINISHED", "outcome": outcome, "metadata": {"position": len(chat.log)}}
