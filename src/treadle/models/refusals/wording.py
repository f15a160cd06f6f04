"""Words a failure for the user: who failed, what they said, and the fix."""

from __future__ import annotations

from typing import TYPE_CHECKING

from treadle.core.effects import Disconnected
from treadle.core.errors import Failure
from treadle.core.request import Request
from treadle.models.refusals.causes import Refused
from treadle.models.selfhosted.truncation import fewest_tokens

if TYPE_CHECKING:
    from treadle.models.server import Server

_LARGEST_WINDOW = 1_000_000
_STARTS = {"ollama": "start it with `ollama serve`", "llamacpp": "start llama-server"}


def on_disconnection(server: Server, error: Disconnected) -> Failure:
    place = server.endpoint.place
    if error.how == "stalled":
        return Failure("transient", f"{place} stalled. If it is only slow, raise Model(stall=).")
    if error.how == "dropped":
        return Failure("transient", f"The connection to {place} was lost ({error}).")
    fix = _STARTS.get(server.kind, "start the server" if server.vendor.self_hosted else "check the network")
    # One that has answered before may just be restarting.
    return Failure(
        "transient" if server.endpoint.has_answered else "setup",
        f"Cannot reach {place} ({error}): {fix}, or correct base_url.",
    )


def on_refusal(server: Server, refusal: Refused, request: Request | None = None) -> Failure:
    if refusal.kind == "slip":  # It is the model that is told, and the server's words are enough.
        return refusal
    said = f"{server.endpoint.place} answered {refusal.status}: {refusal.words or 'no reason given'}"
    if refusal.status == 429 and refusal.kind == "transient" and request:
        # No wait helps a prompt that is larger than the whole allowance for a minute.
        limit = refusal.token_allowance or server.window
        if fewest_tokens(request) > (limit or _LARGEST_WINDOW):
            return Failure("overflow", said, window=limit)

    key = " or ".join([*server.vendor.key_variables[:1], "api_key (--key-from in the command)"])
    find_model = f"check the name {server.model!r}"
    if server.kind == "ollama":
        find_model = f"run `ollama pull {server.model}`"
    or_chat = ', or try "chat:"' if server.vendor.protocol == "responses" else ""
    fix = {
        "key": f"set a valid key in {key}",
        "quota": "add credit or raise the account's limit, or use another model",
        "model": find_model,
        "machine": "use a smaller model, or a smaller Model(window=)",
        "access": f"check that the key in {key} may use {server.model}",
        "address": f"{find_model}, and see that base_url is right (many end in /v1){or_chat}",
    }.get(refusal.cause)
    return refusal.reworded(f"{said.rstrip('.')}; {fix}." if fix else said)
