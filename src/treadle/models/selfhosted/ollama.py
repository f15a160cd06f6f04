"""Raw completions on Ollama."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

from treadle.core.effects import Flow
from treadle.models.protocols.decoding import count
from treadle.models.schemas import Schema
from treadle.models.selfhosted.completion import Completer, Ending


class OllamaCompleter(Completer):
    no_thinking: ClassVar = {"think": False}

    @property
    def sees_images(self) -> bool:
        return self.server.dialect.images

    def parameter_count(self) -> Flow[int]:
        yield from ()
        return count(self.server.facts, "model_info", "general.parameter_count")

    def _render(self, messages: list[dict[str, str]]) -> Flow[str]:
        body = self._body(messages=messages, stream=False, think=False, _debug_render_only=True)
        rendered = yield from self.server.fetch("/api/chat", body)
        return str(rendered.get("_debug_info", {}).get("rendered_template", ""))

    def _request(
        self, prompt: str, limit: int, stop: Sequence[str], schema: Schema | None, candidates: int
    ) -> tuple[str, dict[str, Any]]:
        body = self._body(prompt=prompt, raw=True, format=schema)
        body |= {"logprobs": bool(candidates), "top_logprobs": candidates}
        body["options"] |= {"num_predict": limit, "temperature": 0, "repeat_penalty": 1, "stop": stop}
        return "/api/generate", body

    def _piece(self, document: dict[str, Any]) -> tuple[str, Any, Ending | None]:
        ending = None
        if document.get("done"):
            ending = Ending(
                document.get("done_reason") == "length",
                count(document, "prompt_eval_count"),
                count(document, "prompt_eval_cached_count"),
                count(document, "eval_count"),
            )
        return document.get("response", ""), document.get("logprobs"), ending

    def _body(self, **fields: Any) -> dict[str, Any]:
        # Other options than the chat requests' would make it load the model again.
        options = {"num_ctx": self.server.window, **self.settings.get("options", {}), "num_predict": 1}
        return {"model": self.server.model, "truncate": False, "shift": False, "options": options} | fields
