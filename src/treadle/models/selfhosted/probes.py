"""Learns a model's real window and whether it takes tools, before a request can go wrong for lack of them."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from treadle.core.effects import Flow
from treadle.core.errors import Failure
from treadle.models.protocols.decoding import count
from treadle.models.refusals.causes import Refused
from treadle.models.server import Server

if TYPE_CHECKING:
    from treadle.models.selfhosted.completion import Completer

_PATIENCE = 10.0
# Ollama sets memory aside for the whole window, and a model's full one can take tens of gigabytes.
_OLLAMA_WINDOW = 32_768


def probe(server: Server) -> Flow[bool]:
    """A server that does not answer is no error. False if it may answer when it is asked again."""
    try:
        if server.kind == "ollama":
            server.window = server.window or _OLLAMA_WINDOW
            yield from _ollama(server)
        elif server.vendor.self_hosted:
            yield from _llamacpp(server)
            if server.kind == "other":
                yield from _compatible(server)
        else:
            server.window = _listed_window(server.priced_as or "")
            server.window_is_listed = server.window is not None
    except Failure:
        return False
    return True


def completer_type(server: Server) -> type[Completer] | None:
    """How to get raw completions from this server, if it gives them."""
    from treadle.models.selfhosted.llamacpp import LlamaCppCompleter
    from treadle.models.selfhosted.ollama import OllamaCompleter

    completers: dict[str, type[Completer]] = {"llamacpp": LlamaCppCompleter, "ollama": OllamaCompleter}
    return completers.get(server.kind)


def _ask(server: Server, path: str, body: Any = None) -> Flow[dict[str, Any]]:
    try:
        answer = yield from server.fetch(path, body, stall=_PATIENCE)
    except Failure as failure:
        # It is not up yet, or it is still loading the model, or the model has yet to be pulled.
        not_yet = isinstance(failure, Refused) and (failure.status == 503 or failure.cause == "model")
        if not_yet or not server.endpoint.has_answered:
            raise
        return {}
    return answer if isinstance(answer, dict) else {}


def _llamacpp(server: Server) -> Flow[None]:
    facts = yield from _ask(server, "/props")
    if facts.get("role") == "router":
        facts = yield from _ask(server, f"/props?model={quote(server.model)}")
    window = count(facts, "default_generation_settings", "n_ctx") or count(facts, "n_ctx")
    template = facts.get("chat_template_tool_use") or facts.get("chat_template")
    if not (window or template):
        return
    server.kind, server.facts, server.window, server.is_free = "llamacpp", facts, window or None, True
    # It drops the tools without a word when the template has no place for them.
    abilities = facts.get("chat_template_caps")
    if isinstance(abilities, dict) and "supports_tools" in abilities:
        server.takes_tools = bool(abilities["supports_tools"])
    elif isinstance(template, str) and template:
        server.takes_tools = "tools" in template
    if "must alternate" in str(template):
        server.dialect = server.dialect._replace(alternate=True)


def _ollama(server: Server) -> Flow[None]:
    server.facts = facts = yield from _ask(server, "/api/show", {"model": server.model})
    if isinstance(abilities := facts.get("capabilities"), list):
        server.takes_tools = "tools" in abilities
        if "vision" not in abilities:  # It would drop the images without a word.
            server.dialect = server.dialect._replace(images=False)
    server.is_free = server.is_free and not facts.get("remote_host")
    if not server.is_free:
        server.dialect = server.dialect._replace(output="never")

    about = facts["model_info"] if isinstance(facts.get("model_info"), dict) else {}
    sizes = [count(about, key) for key in about if key.endswith(".context_length")]
    trained = max(sizes, default=0) or None
    in_modelfile = re.search(r"(?m)^num_ctx\s+(\d+)", str(facts.get("parameters")))
    chosen = in_modelfile[1] if in_modelfile else os.environ.get("OLLAMA_CONTEXT_LENGTH", "")
    wanted = int(chosen) if chosen.isdecimal() and int(chosen) else _OLLAMA_WINDOW
    server.window = min(wanted, trained or wanted) if server.is_free else trained


def _compatible(server: Server) -> Flow[None]:
    """vLLM, SGLang and many gateways give the window in their list of models."""
    path = "/v1/models" if server.endpoint.place.endswith("/v1") else "/models"
    models = (yield from _ask(server, path)).get("data")
    for model in models if isinstance(models, list) else ():
        if isinstance(model, dict) and model.get("id") == server.model:
            sizes = (count(model, key) for key in ("max_model_len", "context_length", "context_window"))
            server.window = next(filter(None, sizes), None)


def _listed_window(priced_as: str) -> int | None:
    import genai_prices

    provider, _, model = priced_as.partition(":")
    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider).model.context_window
    except LookupError:
        return None
