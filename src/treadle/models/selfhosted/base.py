"""What all servers of your own have in common: they can be asked about the model, and may cut a prompt."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from treadle.core.effects import Flow
from treadle.core.errors import Failure
from treadle.core.request import Request
from treadle.core.usage import Usage
from treadle.models.refusals.causes import Refused
from treadle.models.selfhosted import truncation
from treadle.models.server import Server

if TYPE_CHECKING:
    from treadle.models.selfhosted.completion import Completer

_PATIENCE = 10.0


class SelfHostedServer(Server):
    completer: type[Completer] | None = None  # how to get raw completions, if it gives them

    def ask(self, path: str, body: Any = None) -> Flow[dict[str, Any]]:
        """For probes: {} if the server has no such path, and `Failure` if it may answer later."""
        try:
            answer = yield from self.fetch(path, body, stall=_PATIENCE)
        except Failure as failure:
            # It is not up yet, or it is still loading the model, or the model has yet to be pulled.
            not_yet = isinstance(failure, Refused) and (failure.status == 503 or failure.cause == "model")
            if not_yet or not self.endpoint.has_answered:
                raise
            return {}
        return answer if isinstance(answer, dict) else {}

    def _check_all_was_read(self, request: Request, body_size: int, usage: Usage) -> None:
        cut, window = truncation.cut_to(request, body_size, usage)
        if not cut:
            return
        read = f"{self.endpoint.place} read only {usage.input_tokens:,} tokens of a much longer prompt."
        if window or not self.window_is_chosen:
            raise Failure("overflow", f"{read} Raise its limit, or give it as Model(window=).", window=window)
        self.warn_once("truncation", f"{read} Unless it miscounts, Model(window=) is more than its limit.")
