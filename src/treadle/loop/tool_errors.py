"""What the model and the log are told of a call that failed."""

from __future__ import annotations

import logging
import traceback
from typing import TYPE_CHECKING

from treadle.core import notes
from treadle.core.entries import Finished
from treadle.core.errors import Blocked, OutcomeUnknown, Retry
from treadle.core.messages import Call
from treadle.core.secrets import MASK, redact
from treadle.core.text import encodable, shorten
from treadle.tools import results

if TYPE_CHECKING:
    from treadle.tools.catalog import AnyTool

_LONGEST_MESSAGE = 4000
_LONGEST_TRACEBACK = 20_000

logger = logging.getLogger("treadle")
logger.addHandler(logging.NullHandler())


def is_crash(error: BaseException) -> bool:
    """Whether a tool broke, as against saying that it failed."""
    return not isinstance(error, Retry | OutcomeUnknown | Blocked)


def timed_out(tool: AnyTool) -> Exception:
    return (Retry if tool.read_only else OutcomeUnknown)(f"it timed out after {tool.timeout:g} s.")


def log(subject: str, error: BaseException) -> str:
    # As text, not exc_info, so that the credentials are out of it.
    text = _presentable("".join(traceback.format_exception(error)), _LONGEST_TRACEBACK)
    logger.warning("%s failed:\n%s", subject, text)
    return text


def failed(
    call: Call,
    error: BaseException,
    recover_with: str | None = None,
    seconds: float = 0.0,
    caution: str = "",
    explanation: str | None = None,
) -> Finished:
    """`caution` says why the call is not safe to repeat, if the error itself does not."""
    whole = None
    if is_crash(error):
        if explanation is None:
            explanation = "".join(traceback.format_exception_only(error)).strip()
        why = _presentable(explanation, _LONGEST_MESSAGE)
        detail = log(f"Tool {call.name}", error)
    elif error.args and isinstance(error.args[0], results.Printout):
        why, whole = results.ends(call.id, results.as_text(error.args[0], []), _LONGEST_MESSAGE // 4)
        detail = why
    else:
        why = detail = _presentable(str(error), _LONGEST_MESSAGE)
    if isinstance(error, OutcomeUnknown):
        caution = notes.UNKNOWN
    # After a crash the input may well be at fault, and the repeat of a corrected call is no repeat.
    if (caution and not (is_crash(error) and caution == notes.UNKNOWN)) or (
        isinstance(error, Retry) and not error.recover
    ):
        recover_with = None
    cause = f"{why} {caution}" if caution else why
    content = encodable(notes.failed(call, cause, recover_with))
    return Finished(call.id, content, detail, whole, seconds=seconds, unknown=bool(caution), cause=cause)


def _presentable(text: str, length: int) -> str:
    # Redacted before the cut, which might otherwise leave half a key. A model knows only the one mask.
    return shorten(encodable(redact(text, MASK)), length)
