"""Places where a program steps into the loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from treadle.core.messages import Call


class Hooks(NamedTuple):
    """Each may be sync or async. Several `Hooks` run in the order given.

    before: gets a valid call, before approval is asked. Returns new arguments, or None to keep
        them. If it raises, or returns False or a string, the call is blocked and the model is told why.
    after: gets a call that ran, with its `result` or `error`. Returns a new result, or None to keep
        the outcome. If it raises, the model is told that and not the result.
    on_error: gets the call and the exception when a tool crashes, once the failure is logged.
        What it raises reaches the caller.
    on_request: runs before each attempt at a model request, nested agents' too, and may block, which
        does not count against `timeout`. What it raises reaches the caller, and the chat can be resumed.
    explain: gets the call and the exception when a tool or hook crashes, nested agents' too. Returns
        what the model is told in place of the exception, or None. What it raises reaches the caller.
    """

    before: Callable[[Call], Any] | None = None
    after: Callable[[Call], Any] | None = None
    on_error: Callable[[Call, BaseException], Any] | None = None
    on_request: Callable[[], Any] | None = None
    explain: Callable[[Call, BaseException], Any] | None = None
