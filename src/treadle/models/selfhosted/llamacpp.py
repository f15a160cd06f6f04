"""Raw completions on llama.cpp's server."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from treadle.core.effects import Flow
from treadle.models.protocols.decoding import count
from treadle.models.schemas import Schema
from treadle.models.selfhosted.completion import Completer, Ending


class LlamaCppCompleter(Completer):
    no_thinking: ClassVar = {"chat_template_kwargs": {"enable_thinking": False}}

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
        body = {"model": self.server.model, "prompt": prompt, "stream": True, "temperature": 0}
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
