"""Every exception that Treadle raises, and those that tools and hooks raise.

TreadleError
    UsageError    the caller's mistake
    ModelError    the provider failed for good
    StoreError    a saved chat could not be read or written
        ChatBusy  another run has the chat
Retry             raised by a tool, and only ever seen by the model
OutcomeUnknown    likewise
Blocked           raised by a hook, to stop the run; `send` and `step`, which give no `Result`, raise it on
"""

from __future__ import annotations

from typing import Any, Literal

from treadle.core.secrets import redact


class TreadleError(Exception):
    """The base of Treadle's errors."""


class UsageError(TreadleError):
    """The caller's mistake. The message names the fix."""


class ModelError(TreadleError):
    """The provider failed for good. `chat` holds the work so far, and `chat.resume()` goes on.

    `kind` is that of the last `Failure`: "setup" means that every other request will fail too.
    """

    def __init__(self, message: str, kind: FailureKind = "rejected") -> None:
        super().__init__(message)
        self.message = message
        self.kind = kind
        self.chat: Any = None  # the `Chat`, which lies above this module

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the chat, which cannot leave its process, so that a process pool can report this."""
        return type(self), (self.message, self.kind)


class StoreError(TreadleError):
    """A saved chat could not be read or written."""


class ChatBusy(StoreError, UsageError):
    """Another run, in this process or another, is using the chat."""


class Retry(Exception):
    """Raise this in a tool to tell the model why it should try differently.

    With `recover=False` the input is not at fault, so the model is not sent to the `recover_with` tool.
    """

    def __init__(self, why: str = "Try differently.", *, recover: bool = True) -> None:
        super().__init__(why)
        self.recover = recover


class Blocked(Exception):
    """Raise this in a `prompt` or `answer` hook to stop the run as `blocked`. The user is told why."""


class OutcomeUnknown(Exception):
    """Raise this in a tool that lost touch with its work. Repeating the call then needs approval."""


FailureKind = Literal[
    "transient",  # waiting may fix it: 429, 5xx, a dropped or stalled stream
    "slip",  # the server could not parse what the model wrote; a hint may fix it
    "overflow",  # the prompt is too long; compaction may fix it
    "setup",  # a bad key, no quota, an unknown model, a server that is not running
    "rejected",  # this request will never succeed, though another may
]


class Failure(Exception):
    """One attempt at a reply failed. The loop decides what follows; callers never see this."""

    def __init__(
        self, kind: FailureKind, message: str, *, retry_after: float | None = None, window: int | None = None
    ) -> None:
        self.kind = kind
        self.message = redact(message)
        self.may_be_content = kind == "rejected"  # whether something in the messages may be the cause
        self.retry_after = retry_after
        self.window = window
        super().__init__(self.message)


def needs_extra(extra: str, what: str) -> UsageError:
    return UsageError(f'{what} needs the "{extra}" extra. In a clone of Treadle: pip install ".[{extra}]"')
