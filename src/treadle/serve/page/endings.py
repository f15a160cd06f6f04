"""How a chat stands when no run is going, in the page's own words. A `Result`'s are for a programmer."""

from __future__ import annotations

from typing import Any

from treadle import Chat, StopReason
from treadle.serve.ag_ui_messages import Json

_KEPT = "The work so far is kept."
_LIMITS = {
    StopReason.MAX_STEPS: f"Paused at the limit on steps. {_KEPT}",
    StopReason.TOKEN_BUDGET: f"Paused at the limit on tokens. {_KEPT}",
    StopReason.COST_BUDGET: f"Paused at the limit on cost. {_KEPT}",
    StopReason.TIMEOUT: f"Paused at the time limit. {_KEPT}",
    StopReason.TRUNCATED: "The answer was cut off at the model's output limit.",
    StopReason.STUCK: "The model got stuck, and stopped without an answer.",
    StopReason.CANCELLED: "Stopped.",
}
_FAILURES = {
    "transient": f"The model is not answering just now. {_KEPT}",
    "slip": f"The model's reply could not be read. {_KEPT}",
    "overflow": "This is too long for the model. Shorten the message, or start a new chat.",
    "rejected": "The model would not take this. Edit the message, or send another.",
    "setup": "The model cannot be used until whoever runs this server puts its set-up right.",
    "crash": f"Something went wrong on the server. {_KEPT}",
}
_UNKNOWN = (
    " A call was cut off, and may or may not have had its effect. Continue does not run it again:"
    " the model is told, and you are asked before any repeat."
)


def is_under_way(chat: Chat[Any]) -> bool:
    """Whether the log ends in the middle of a run."""
    return bool(chat.transcript) and chat.last_result is None


def notice(chat: Chat[Any], noted: Json | None, *, has_mail: bool, has_unknown: bool) -> Json | None:
    """`noted` is what the server saved of why a run ended."""
    cause = noted["cause"] if noted and noted["position"] == len(chat.log) else ""
    result, warning = chat.last_result, _UNKNOWN if has_unknown else ""
    if noted and cause in _FAILURES:
        action = "Try again" if chat.transcript and not (result and result.ok) else ""
        if cause == "rejected":  # The reason is about the message. Any other's advice is for a programmer.
            return _notice(f"{_FAILURES[cause]}\n{noted['detail']}".strip(), action, error=True)
        return _notice(_FAILURES[cause] + warning, action, error=True, detail=noted["detail"])
    if cause == "shutdown":
        return _notice(f"The server was shut down in the middle of this. {_KEPT}{warning}")
    if is_under_way(chat):
        return _notice(f"The server stopped in the middle of this. {_KEPT}{warning}", crashed=not has_unknown)
    if result is None or (chat.pending and result.stop_reason is StopReason.APPROVAL):
        return None
    if result.ok:
        return _notice("A message has not been answered yet.") if has_mail else None
    if result.stop_reason is StopReason.APPROVAL:
        return _notice("The calls were decided elsewhere.")
    if result.stop_reason in _LIMITS:
        return _notice(_LIMITS[result.stop_reason] + warning)
    return _notice(result.text, "")  # The words of a hook that blocked, or of a model that refused.


def _notice(text: str, action: str = "Continue", **more: object) -> Json:
    return {"text": text, "action": action, **more}
