"""Raw completions on llama.cpp and Ollama, for starting the model's reply and weighing its next token."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from treadle.core.effects import Flow
from treadle.core.errors import Failure
from treadle.core.usage import Usage
from treadle.models.protocols.decoding import count
from treadle.models.server import Server

_CANDIDATES = 20  # the most that Ollama gives
_PARAMETERS = "treadle.parameters"


class Completion(NamedTuple):
    text: str
    cut_off: bool
    likely: dict[str, float]  # first tokens and their probabilities, if they were asked for


def parameter_count(server: Server) -> Flow[int]:
    """The model's size, or 0 if the server does not say or cannot take raw prompts."""
    if server.kind == "other":
        return 0
    if _PARAMETERS not in server.facts:
        try:
            if server.kind == "ollama":
                size = count(server.facts, "model_info", "general.parameter_count")
            else:
                models = (yield from server.fetch("/v1/models")).get("data") or [{}]
                size = count(models[0], "meta", "n_params") if len(models) == 1 else 0
            if size and "?" not in (
                yield from Completer(server, {}).render([("system", "."), ("user", "?")])
            ):
                size = 0
        except Failure as failure:
            if failure.kind == "transient" and getattr(failure, "status", None) != 500:
                raise
            size = 0
        server.facts[_PARAMETERS] = size
    return count(server.facts, _PARAMETERS)


class Completer:
    """The requests that go into one reply."""

    def __init__(self, server: Server, settings: Mapping[str, Any]) -> None:
        self.server = server
        self.settings = {**server.defaults, **settings}
        self._longest = self._read = self._written = 0

    @property
    def size(self) -> int:
        return count(self.server.facts, _PARAMETERS)

    @property
    def usage(self) -> Usage:
        """The prompts mostly repeat each other, and the loop takes the input for the conversation's size."""
        return Usage(self._longest, self._written, max(self._longest - self._read, 0), billed=0.0)

    def spend(self, prompt: int, cached: int, written: int) -> None:
        self._longest = max(self._longest, prompt)
        self._read += prompt - cached
        self._written += written

    def render(self, messages: Sequence[tuple[str, str]]) -> Flow[str]:
        """The messages in the model's own template, up to where its reply starts."""
        body: dict[str, Any] = {"messages": [{"role": role, "content": text} for role, text in messages]}
        if self.server.kind == "llamacpp":
            return str((yield from self.server.fetch("/apply-template", body)).get("prompt", ""))
        rendered = yield from self.server.fetch("/api/chat", body | self._ollama(_debug_render_only=True))
        return str(rendered.get("_debug_info", {}).get("rendered_template", ""))

    def weigh(self, prompt: str) -> Flow[dict[str, float]]:
        """The likeliest next tokens, best first."""
        return (yield from self.complete(prompt, 1, candidates=_CANDIDATES)).likely

    def complete(
        self, prompt: str, limit: int, *, stop: Sequence[str] = (), schema: Any = None, candidates: int = 0
    ) -> Flow[Completion]:
        if self.server.kind == "llamacpp":
            body: dict[str, Any] = {
                "prompt": prompt,
                "n_predict": limit,
                "temperature": 0,
                "stop": stop,
                "n_probs": candidates,
            }
            reply = yield from self.server.fetch(
                "/completion", body | ({"json_schema": schema} if schema else {})
            )
            cached = count(reply, "timings", "cache_n")
            self.spend(count(reply, "tokens_evaluated"), cached, count(reply, "tokens_predicted"))
            text, cut_off = reply.get("content", ""), reply.get("stop_type") == "limit"
            tokens = reply.get("completion_probabilities")
        else:
            body = self._ollama(prompt=prompt, raw=True, format=schema)
            body |= {"logprobs": bool(candidates), "top_logprobs": candidates}
            body["options"] |= {"num_predict": limit, "temperature": 0, "repeat_penalty": 1, "stop": stop}
            reply = yield from self.server.fetch("/api/generate", body)
            cached = count(reply, "prompt_eval_cached_count")
            self.spend(count(reply, "prompt_eval_count"), cached, count(reply, "eval_count"))
            text, cut_off = reply.get("response", ""), reply.get("done_reason") == "length"
            tokens = reply.get("logprobs")
        first = tokens[0].get("top_logprobs", ()) if tokens else ()
        likely = {token["token"]: math.exp(token["logprob"]) for token in first}
        # A server that gives no probabilities has still shown which token it likes best.
        return Completion(text, cut_off, likely or {text: 1.0})

    def _ollama(self, **fields: Any) -> dict[str, Any]:
        # Other options than the chat requests' would make it load the model again.
        options = {"num_ctx": self.server.window, **self.settings.get("options", {}), "num_predict": 1}
        fixed = {"model": self.server.model, "stream": False, "truncate": False, "shift": False}
        return fixed | {"options": options} | fields
