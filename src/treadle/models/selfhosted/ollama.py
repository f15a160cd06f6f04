"""Ollama: what it says of a model, its window, and its raw completions."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from treadle.core.effects import Flow
from treadle.core.request import Request
from treadle.models.protocols.decoding import count
from treadle.models.protocols.encoding import has_images
from treadle.models.schemas import Schema
from treadle.models.selfhosted.base import SelfHostedServer
from treadle.models.selfhosted.completion import Completer, Ending

# It sets memory aside for the whole window, and a model's full one can take tens of gigabytes.
_USUAL_WINDOW = 32_768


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


class OllamaServer(SelfHostedServer):
    completer = OllamaCompleter
    probe_above = None

    @staticmethod
    def window_in(settings: Mapping[str, Any]) -> int | None:
        chosen = settings.get("num_ctx") or (settings.get("options") or {}).get("num_ctx")
        return chosen if isinstance(chosen, int) and chosen > 0 else None

    def probe(self, chosen_window: int | None) -> Flow[None]:
        self.is_free = not self.model.endswith("cloud") and self.endpoint.host != "ollama.com"
        self._set_window(chosen_window or self.window or _USUAL_WINDOW)  # in case it does not answer
        self.facts = yield from self.ask("/api/show", {"model": self.model})
        if isinstance(abilities := self.facts.get("capabilities"), list):
            self.takes_tools = "tools" in abilities
            if "vision" not in abilities:  # It would drop the images without a word.
                self.dialect = self.dialect._replace(images=False)
        if self.facts.get("remote_host"):
            self.is_free = False
        if not self.is_free:
            self.dialect = self.dialect._replace(output="never")
        self._set_window(chosen_window or self._models_window())

    def _set_window(self, window: int | None) -> None:
        self.window = window
        self.defaults = {"num_ctx": window, **self.settings} if self.is_free else self.settings

    def _models_window(self) -> int | None:
        about = self.facts["model_info"] if isinstance(self.facts.get("model_info"), dict) else {}
        sizes = [count(about, key) for key in about if key.endswith(".context_length")]
        trained = max(sizes, default=0) or None
        if not self.is_free:
            return trained
        in_modelfile = re.search(r"(?m)^num_ctx\s+(\d+)", str(self.facts.get("parameters")))
        chosen = in_modelfile[1] if in_modelfile else os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
        wanted = int(chosen) if chosen.isdecimal() and int(chosen) else _USUAL_WINDOW
        return min(wanted, trained or wanted)

    def warn_of_losses(self, request: Request) -> None:
        if not self.dialect.images and has_images(request.messages[-1:]):
            self.warn_once("images", f"{self.model} takes no images, so it was told of one instead.")
