"""Why something broke is for the owner's log. It can name a site's files, hosts and accounts."""

from __future__ import annotations

import traceback
from typing import Any

from treadle import Agent, Call, Hooks, Result, StopReason, TreadleError, redact
from treadle.review import visible
from treadle.serve.security import logger


def report(subject: str, error: BaseException) -> str:
    """Log the error, and give what was logged of it."""
    expected = isinstance(error, TreadleError)
    detail = redact(str(error) if expected else "".join(traceback.format_exception(error)))
    logger.error("%s failed: %s", subject, visible(detail))
    return detail


def report_stop(result: Result[Any]) -> None:
    if result.stop_reason not in (StopReason.DONE, StopReason.APPROVAL, StopReason.CANCELLED):
        logger.warning("A run ended as %s: %s", result.stop_reason, visible(redact(result.text)))


def report_call(call: Call) -> None:
    """A tool that says why it failed has not crashed, but the owner may have a service to put right."""
    if call.cause:
        logger.warning("The call of %r failed: %s", call.name, visible(redact(call.cause)))


def reporting_crashes(agent: Agent[Any], *, discreet: bool) -> Agent[Any]:
    """If `discreet`, the model is not told of a crash's cause either, since it could pass that on."""

    def explain(call: Call, error: BaseException) -> str | None:
        report(f"The tool {call.name!r}", error)
        return "something went wrong on the server." if discreet else None

    # First, so that the owner's own hook may say more.
    return agent.replace(hooks=(Hooks(explain=explain), *agent.hooks))
