"""A model that is a function of the user's."""

from __future__ import annotations

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from treadle.core.effects import Flow, Invoke
from treadle.core.errors import Failure, ModelError, UsageError
from treadle.core.events import Reasoning, Text
from treadle.core.messages import Call, Passage, Reply
from treadle.core.request import Request
from treadle.core.text import encodable, estimate_tokens
from treadle.core.usage import Usage
from treadle.core.window import size
from treadle.models.arguments import make_call
from treadle.models.base import LanguageModel

Piece = str | Call | Passage | Usage
Answer = Piece | Reply | BaseException | Iterable[Piece] | AsyncIterable[Piece]

_END: Any = object()


class CustomModel(LanguageModel):
    """Any model of your own. Retries and fallback apply to it as to any other.

    Args:
        name: For results, traces and saved chats.
        function: Takes a `Request`, and returns a text, a `Call`, a list of those, or a whole `Reply`.
            It may be async, and may yield the pieces as they come. A `Usage` among them gives the counts.
            `ModelError(message, kind)` says what a failure means; any other exception is worth a retry.
        window: The tokens that prompt and reply may take together. With it, long chats are compacted.
    """

    def __init__(
        self,
        name: str,
        function: Callable[[Request], Answer | Awaitable[Answer]],
        *,
        window: int | None = None,
    ) -> None:
        if not (isinstance(name, str) and callable(function)):
            raise UsageError('CustomModel takes a name and a function, as in CustomModel("mine", reply).')
        self.name, self.window, self._function = name, window, function

    def __repr__(self) -> str:
        return f"CustomModel({self.name!r})"

    def converse(self, request: Request) -> Flow[Reply]:
        answer = yield from self._invoke(partial(self._function, replace(request, on_call=None)))
        if isinstance(answer, Exception):
            raise self._failure(answer)
        return (yield from deliver(answer, request, self._invoke))

    def _invoke(self, function: Callable[[], Any]) -> Flow[Any]:
        try:
            return (yield Invoke(function))
        except UsageError:
            raise
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> Failure:
        if isinstance(error, ModelError):
            return Failure(error.kind, error.message)
        return Failure("transient", f"{self.name} failed: {type(error).__name__}: {error}")


def _directly(function: Callable[[], Any]) -> Flow[Any]:
    return (yield Invoke(function))


def deliver(
    answer: Any,
    request: Request,
    invoke: Callable[[Callable[[], Any]], Flow[Any]] = _directly,
    billed: float | None = None,
) -> Flow[Reply]:
    """Yield an `Answer` as events, and make a reply of it. `invoke` waits for a stream's next piece."""
    if isinstance(answer, BaseException):
        raise answer
    if isinstance(answer, Reply):
        for part in answer.parts:
            yield from _announce(part, request)
        return answer
    parts: list[Passage | Call] = []
    usage, before = None, len(request.spent)
    advance = _advancer(answer)
    waits = not isinstance(answer, Piece | list | tuple)
    while (piece := (yield from invoke(advance)) if waits else advance()) is not _END:
        if isinstance(piece, Usage):
            usage = piece
            request.spent[before:] = [usage]
        else:
            parts.append(_checked(piece))
            yield from _announce(parts[-1], request)
    reply = Reply(tuple(_joined(parts)))
    prompt = estimate_tokens(request.instructions) + sum(map(size, request.messages))
    return replace(reply, usage=usage or Usage(prompt, size(reply), billed=billed))


def _advancer(answer: Any) -> Callable[[], Any]:
    if isinstance(answer, AsyncIterable):
        return partial(anext, aiter(answer), _END)
    single = isinstance(answer, str | bytes | dict) or not isinstance(answer, Iterable)
    return partial(next, iter([answer] if single else answer), _END)


def _checked(piece: Any) -> Passage | Call:
    if isinstance(piece, str):
        return Passage(encodable(piece))
    if isinstance(piece, Call):
        read = make_call(piece.id, piece.name, piece.arguments)
        return replace(piece, arguments=read.arguments, problem=piece.problem or read.problem)
    if isinstance(piece, Passage):
        return piece
    raise UsageError(f"A model's reply is made of str, Call and Passage, not {type(piece).__name__}.")


def _announce(part: Passage | Call, request: Request) -> Flow[None]:
    if isinstance(part, Call):
        if request.on_call:
            yield from request.on_call(part)
    elif part.text:
        yield Reasoning(part.text) if part.reasoning else Text(part.text)


def _joined(parts: list[Passage | Call]) -> Iterator[Passage | Call]:
    """A stream's many pieces of text are saved as one."""
    for reasoning, run in groupby(parts, _plain_kind):
        if reasoning is None:
            yield from run
        else:
            yield Passage("".join(part.text for part in run if isinstance(part, Passage)), reasoning)


def _plain_kind(part: Passage | Call) -> bool | None:
    return part.reasoning if isinstance(part, Passage) and part.native is None else None
