"""Spans by OpenTelemetry's GenAI conventions.

Messages, arguments, results and error texts are recorded only on request, by the usual variable.
Parents are explicit: a span made current in a flow would leak to the consumer at every event.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from contextvars import Context
from typing import TYPE_CHECKING, Any

from opentelemetry import context as otel_context
from opentelemetry import trace

from treadle.core.entries import Finished, Stopped, StopReason
from treadle.core.errors import Failure
from treadle.core.messages import Call, Message, Reply, Results, Said
from treadle.core.secrets import mask
from treadle.core.usage import Usage
from treadle.loop.tracing import Span

if TYPE_CHECKING:
    from treadle.core.request import Request
    from treadle.models.base import LanguageModel

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PROVIDERS = {"google": "gcp.gemini", "azure": "azure.ai.openai", "mistral": "mistral_ai", "xai": "x_ai"}
_SETTINGS = ("temperature", "top_p", "max_tokens", "seed")


class OtelSpan(Span):
    def __init__(self, span: trace.Span, siblings: set[OtelSpan] | None = None) -> None:
        self._span = span
        self._open_children: set[OtelSpan] = set()
        self._siblings = set() if siblings is None else siblings
        self._siblings.add(self)
        self._spent: list[Usage] = []  # a request's, which fills as it goes

    def agent(self, model: LanguageModel) -> Span:
        return self._child("invoke_agent", "", _model_attributes(model))

    def request(self, model: LanguageModel, request: Request) -> Span:
        attributes = _model_attributes(model)
        attributes |= {
            f"gen_ai.request.{name}": request.settings[name] for name in _SETTINGS if name in request.settings
        }
        if request.output:
            attributes["gen_ai.output.type"] = "json"
        child = self._child("chat", attributes["gen_ai.request.model"], attributes, trace.SpanKind.CLIENT)
        child._spent = request.spent
        child._content("gen_ai.input.messages", lambda: list(map(_message, request.messages)))
        if request.instructions:
            child._content(
                "gen_ai.system_instructions", lambda: [{"type": "text", "content": request.instructions}]
            )
        return child

    def tool(self, call: Call) -> Span:
        attributes = {
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
        }
        child = self._child("execute_tool", call.name, attributes)
        child._content("gen_ai.tool.call.arguments", lambda: call.arguments)
        return child

    def enter(self, context: Context) -> None:
        context.run(otel_context.attach, trace.set_span_in_context(self._span))

    def end(self, outcome: Stopped | Reply | Finished | BaseException | None) -> None:
        for child in list(self._open_children):
            child._fail("interrupted")
            child.end(None)
        self._count(self._spent or ([outcome.usage] if isinstance(outcome, Reply) else []))
        match outcome:
            case Reply():
                self._replied(outcome)
            case Finished():
                self._span.set_attribute("gen_ai.tool.call.id", outcome.call_id)
                self._content("gen_ai.tool.call.result", lambda: outcome.content)
                if outcome.error is not None:
                    self._fail("tool_error")
            case Stopped(reason):
                self._span.set_attribute("treadle.stop_reason", reason.value)
                if reason not in (StopReason.DONE, StopReason.APPROVAL):
                    self._fail(reason.value)
            case Failure():
                self._fail(outcome.kind)
            case BaseException():
                self._fail(type(outcome).__name__ if isinstance(outcome, Exception) else "cancelled")
        self._siblings.discard(self)
        self._span.end()

    def _child(
        self,
        operation: str,
        subject: str,
        attributes: dict[str, Any],
        kind: trace.SpanKind = trace.SpanKind.INTERNAL,
    ) -> OtelSpan:
        span = trace.get_tracer("treadle").start_span(
            f"{operation} {subject}".strip(),
            trace.set_span_in_context(self._span),
            kind,
            {"gen_ai.operation.name": operation, **attributes},
        )
        return OtelSpan(span, self._open_children)

    def _replied(self, reply: Reply) -> None:
        finish = "tool_call" if reply.calls else {"refusal": "content_filter"}.get(reply.finish, reply.finish)
        self._span.set_attribute("gen_ai.response.finish_reasons", [finish])
        self._content("gen_ai.output.messages", lambda: [_message(reply) | {"finish_reason": finish}])

    def _count(self, usages: list[Usage]) -> None:
        if (usage := Usage.total(usages)).total_tokens:
            self._span.set_attributes(
                {
                    "gen_ai.usage.input_tokens": usage.input_tokens,
                    "gen_ai.usage.output_tokens": usage.output_tokens,
                    "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
                    "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
                }
            )

    def _fail(self, kind: str) -> None:
        self._span.set_attribute("error.type", kind)
        self._span.set_status(trace.StatusCode.ERROR)

    def _content(self, name: str, make: Callable[[], Any]) -> None:
        if self._span.is_recording() and os.environ.get(_CAPTURE, "").lower() in (
            "true",
            "span_only",
            "span_and_event",
        ):
            value = make()
            self._span.set_attribute(name, mask(value if isinstance(value, str) else json.dumps(value)))


def _model_attributes(model: LanguageModel) -> dict[str, Any]:
    vendor, _, name = model.name.partition(":")
    return {"gen_ai.provider.name": _PROVIDERS.get(vendor, vendor), "gen_ai.request.model": name or vendor}


def _message(message: Message) -> dict[str, Any]:
    role = {Said: "user", Reply: "assistant", Results: "tool"}[type(message)]
    return {"role": role, "parts": list(_parts(message))}


def _parts(message: Message) -> Iterator[dict[str, Any]]:
    if isinstance(message, Results):
        yield from (
            {"type": "tool_call_response", "id": call.id, "response": call.content} for call in message.calls
        )
    elif isinstance(message, Said):
        yield {"type": "text", "content": message.text}
    else:
        for part in message.parts:
            if isinstance(part, Call):
                yield {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
            else:
                yield {"type": "reasoning" if part.reasoning else "text", "content": part.text}
