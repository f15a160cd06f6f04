"""llama.cpp's server: what it says of its model, and its raw completions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar
from urllib.parse import quote

from treadle.core.effects import Flow
from treadle.models.protocols.decoding import count
from treadle.models.schemas import Schema
from treadle.models.selfhosted.base import SelfHostedServer
from treadle.models.selfhosted.completion import Completer, Ending


class LlamaCppCompleter(Completer):
    no_thinking: ClassVar = {"chat_template_kwargs": {"enable_thinking": False}}
    sets_aside = True

    @property
    def sees_images(self) -> bool:
        return bool(self.server.facts.get("modalities", {}).get("vision"))

    def parameter_count(self) -> Flow[int]:
        models = (yield from self.server.fetch("/v1/models")).get("data") or [{}]
        own = [model for model in models if len(models) == 1 or model.get("id") == self.server.model]
        return count(own[0], "meta", "n_params") if own else 0

    def _render(self, messages: list[dict[str, str]]) -> Flow[str]:
        body = {"model": self.server.model, "messages": messages} | self.no_thinking
        return str((yield from self.server.fetch("/apply-template", body)).get("prompt", ""))

    def _request(
        self, prompt: str, limit: int, stop: Sequence[str], schema: Schema | None, candidates: int
    ) -> tuple[str, dict[str, Any]]:
        body = {"model": self.server.model, "prompt": prompt, "temperature": 0}
        body |= {"n_predict": limit, "stop": stop, "n_probs": candidates}
        return "/completion", body | ({"json_schema": schema} if schema else {})

    def _piece(self, document: dict[str, Any]) -> tuple[str, Any, Ending | None]:
        ending = None
        if document.get("stop"):
            ending = Ending(
                document.get("stop_type") == "limit",
                count(document, "tokens_evaluated"),
                count(document, "timings", "cache_n"),
                count(document, "tokens_predicted"),
            )
        return document.get("content", ""), document.get("completion_probabilities"), ending


class LlamaCppServer(SelfHostedServer):
    completer = LlamaCppCompleter
    probe_above = None
    is_free = True

    def probe(self, chosen_window: int | None) -> Flow[None]:
        yield from probe(self, chosen_window)


def probe(server: SelfHostedServer, chosen_window: int | None) -> Flow[bool]:
    """Learn what /props says. False if this is some other server."""
    facts = yield from server.ask("/props")
    if facts.get("role") == "router":
        facts = yield from server.ask(f"/props?model={quote(server.model)}")
    window = count(facts, "default_generation_settings", "n_ctx") or count(facts, "n_ctx")
    template = facts.get("chat_template_tool_use") or facts.get("chat_template")
    if not (window or template):
        return False
    server.completer, server.facts, server.is_free = LlamaCppCompleter, facts, True
    # It is fixed when the server starts, so the user can only lower it.
    server.window = min(filter(None, [window, chosen_window]), default=server.window)
    # It drops the tools without a word when the template has no place for them.
    abilities = facts.get("chat_template_caps")
    if isinstance(abilities, dict) and "supports_tools" in abilities:
        server.takes_tools = bool(abilities["supports_tools"])
    elif isinstance(template, str) and template:
        server.takes_tools = "tools" in template
    if "must alternate" in str(template):
        server.dialect = server.dialect._replace(alternate=True)
    return True
