"""Places where a program steps into the loop."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Concatenate, NamedTuple

from treadle.core.messages import Call


class Hooks(NamedTuple):
    """Each may be sync or async, and may also take a `Context[T]`. Several `Hooks` run in the order given.

    All but `on_error` also cover nested agents, after those agents' own.

    before: gets a valid call, before approval is asked. Returns new arguments, or None to keep
        them. If it raises, or returns False or a string, the call is blocked and the model is told why.
    after: gets a call that ran, with its `result` or `error`. Returns a new result, or None to keep
        the outcome. If it raises, the model is told that and not the result.
    on_error: gets the call and the exception when a tool crashes, once the failure is logged.
        What it raises reaches the caller.
    on_request: runs before each attempt at a model request, and may block, which
        does not count against `timeout`. What it raises reaches the caller, and the chat can be resumed.
    explain: gets the call and the exception when a tool or hook crashes. Returns
        what the model is told in place of the exception, or None. What it raises reaches the caller.
    prompt: gets each text of a message, before it is saved. Returns a new text, or None to keep it.
        `Blocked` stops the run; anything else that it raises reaches the caller.
    answer: likewise for the answer, before it is saved or streamed. `Retry` sends it back to the model.
        Of a typed answer it gets each string and number, as a text.
    compact: gets a summary before it is saved. Returns a new one, or None to keep it.
    brief: gives a text to go before the instructions. It runs once for a chat, and again only in another
        working directory. It does not cover nested agents.
    """

    before: Callable[Concatenate[Call, ...], Any] | None = None
    after: Callable[Concatenate[Call, ...], Any] | None = None
    on_error: Callable[Concatenate[Call, BaseException, ...], Any] | None = None
    on_request: Callable[..., Any] | None = None
    explain: Callable[Concatenate[Call, BaseException, ...], Any] | None = None
    prompt: Callable[Concatenate[str, ...], Any] | None = None
    answer: Callable[Concatenate[str, ...], Any] | None = None
    compact: Callable[Concatenate[str, ...], Any] | None = None
    brief: Callable[..., Any] | None = None
