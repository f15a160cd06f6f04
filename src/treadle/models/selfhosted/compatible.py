"""Any server that imitates OpenAI's API. It may turn out to be llama.cpp's."""

from __future__ import annotations

from treadle.core.effects import Flow, Head
from treadle.core.request import Request
from treadle.models.protocols.decoding import count
from treadle.models.selfhosted.base import SelfHostedServer
from treadle.models.server import Recognised


class CompatibleServer(SelfHostedServer):
    probe_above = 1500

    def probe(self, chosen_window: int | None) -> Flow[None]:
        from treadle.models.selfhosted import llamacpp

        if not (yield from llamacpp.probe(self, chosen_window)):
            listed = yield from self._listed_window()
            self.window = chosen_window or listed or self.window

    def _listed_window(self) -> Flow[int | None]:
        """vLLM, SGLang and many gateways give it in their list of models."""
        path = "/v1/models" if self.endpoint.place.endswith("/v1") else "/models"
        models = (yield from self.ask(path)).get("data")
        for model in models if isinstance(models, list) else ():
            if isinstance(model, dict) and model.get("id") == self.model:
                sizes = (count(model, key) for key in ("max_model_len", "context_length", "context_window"))
                return next(filter(None, sizes), None)
        return None

    def _check_head(self, head: Head, request: Request) -> None:
        program = head.headers.get("server") or head.headers.get("Server")
        if program == "llama.cpp" and request.tools and not self.probed:
            raise Recognised
