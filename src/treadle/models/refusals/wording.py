"""Words a failure for the user: who failed, what they said, and the fix."""

from __future__ import annotations

import re
from collections.abc import Sequence

from treadle.core.effects import TransportError
from treadle.core.errors import Failure
from treadle.models.refusals.causes import Refused
from treadle.models.vendors import Vendor


def on_disconnection(error: TransportError, vendor: Vendor, place: str, has_answered: bool) -> Failure:
    if error.how == "stalled":
        return Failure("transient", f"{place} stalled. If it is only slow, raise Model(stall=).")
    if error.how == "dropped":
        return Failure("transient", f"The connection to {place} was lost ({error}).")
    # One that has answered before may just be restarting.
    return Failure(
        "transient" if has_answered else "setup",
        f"Cannot reach {place} ({error}): {vendor.if_unreachable}, or correct base_url.",
    )


def quoted(refusal: Refused, place: str) -> str:
    return f"{place} answered {refusal.status}: {refusal.words or 'no reason given'}"


def on_refusal(
    refusal: Refused, vendor: Vendor, place: str, model: str, settings: Sequence[str], has_token: bool
) -> Failure:
    if refusal.kind == "slip":  # It is the model that is told, and the server's words are enough.
        return refusal
    said = quoted(refusal, place)
    key = " or ".join([*vendor.key_variables[:1], "api_key (--key-from in the command)"])
    find_model = vendor.if_no_model.format(model)
    or_chat = ', or try "chat:"' if vendor.protocol == "responses" else ""
    # A protocol may spell it otherwise: topP, reasoning.effort.
    named = [
        name for name in settings if refusal.mentions(rf"\b{re.escape(name.lower()).replace('_', '[_.]?')}\b")
    ]
    fix = {
        "request": f"change or remove the setting {named[0]}" if named else None,
        "key": f"set a valid key in {key}",
        "quota": "add credit or raise the account's limit, or use another model",
        "model": find_model,
        "machine": "use a smaller model, or a smaller Model(window=)",
        "access": f"check that the key in {key} may use {model}",
        "address": f"{find_model}, and see that base_url is right (many end in /v1){or_chat}",
    }.get(refusal.cause)
    if has_token and refusal.cause in ("key", "access"):
        fix = f"sign in again, and check that the token from api_key (--key-command) may use {model}"
    return refusal.reworded(f"{said.rstrip('.')}; {fix}." if fix else said)
