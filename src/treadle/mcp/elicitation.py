"""Takes a call through the questions that its server puts to the person.

Since protocol 2026-07-28 a server ends the request with its questions, and the call is sent again with the
answers, so any process can go on. An older server keeps the request open, which only this process can hold.
If the server has forgotten the call, it is made afresh, but only with a yes, since part of it may have run.
"""

from __future__ import annotations

import asyncio
import json
import os
from collections import deque
from collections.abc import Coroutine
from dataclasses import asdict, dataclass, field
from typing import Any

import mcp_types as types
from mcp.client.session import ClientSession
from mcp.shared.exceptions import MCPError, UrlElicitationRequiredError

from treadle.core.errors import OutcomeUnknown, Retry
from treadle.core.forms import Answer, Form, NeedsAnswer
from treadle.core.secrets import each_string, mask

Json = dict[str, Any]
Outcome = types.CallToolResult | types.InputRequiredResult

_MOST_ROUNDS = 50
_HELD_SECONDS = 3600
_FORGOTTEN = "The server forgot this call, part of which may have run. Make it again, with your answers?"


@dataclass
class Progress:
    """Saved in the log while a question waits."""

    answers: list[tuple[Json, Json | None]] = field(default_factory=list)  # each question, and its values
    used: int = 0  # how many of them the server has had
    asking: Json | None = None  # the question that waits; None for ours, about starting again
    requests: dict[str, Json] = field(default_factory=dict)
    responses: dict[str, Json | None] = field(default_factory=dict)
    request_state: str | None = None
    held: str = ""
    pages: list[Json] = field(default_factory=list)  # to be visited before the server will take the call

    @classmethod
    def after(cls, answer: Answer | None) -> Progress:
        if answer is None:
            return cls()
        progress = cls(**json.loads(answer.progress))
        if progress.asking is not None:
            progress.answers.append((progress.asking, answer.values))
            return progress
        if answer.values is None:
            raise OutcomeUnknown("the server forgot the call while it waited, and the user ended it there.")
        return cls(progress.answers)

    def answer_to(self, params: Json) -> Json | None:
        """Raises `NeedsAnswer`, unless this is the very question that was answered at this point."""
        form = Form(params["message"], params.get("requestedSchema", {}), params.get("url", ""))
        question = asdict(form)
        if self.used < len(self.answers) and self.answers[self.used][0] == question:
            self.used += 1
            return self.answers[self.used - 1][1]
        if self.used >= _MOST_ROUNDS:  # A function that always says yes would never end.
            raise OutcomeUnknown(f"the server had not finished after {_MOST_ROUNDS} questions.")
        del self.answers[self.used :]
        self.asking = question
        raise NeedsAnswer(form, json.dumps(asdict(self)))

    def forgotten(self) -> Exception:
        return NeedsAnswer(Form(_FORGOTTEN, {}), json.dumps(asdict(Progress(self.answers))))


class _Request:
    """One that is open, with the questions that an older server has put meanwhile."""

    def __init__(self, sending: Coroutine[Any, Any, Outcome]) -> None:
        self.id = os.urandom(8).hex()
        self.questions: deque[tuple[Json, asyncio.Future[Json | None]]] = deque()
        self.news = asyncio.Event()
        self.task = asyncio.create_task(sending)
        self.task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[Outcome]) -> None:
        if not task.cancelled():
            task.exception()  # Nobody may come back for it, and asyncio would complain.
        for _, waiting in self.questions:
            waiting.cancel()
        self.news.set()


class Calls:
    """Those of one session."""

    def __init__(self) -> None:
        self._running: set[_Request] = set()
        self._held: dict[str, _Request] = {}

    async def call(
        self, session: ClientSession, name: str, arguments: Json, progress: Progress
    ) -> types.CallToolResult:
        for round in range(_MOST_ROUNDS):
            while progress.pages:
                if progress.answer_to(progress.pages[0]) is None:
                    raise Retry("the user declined to visit a page that the server requires.")
                del progress.pages[0]
            for key, params in progress.requests.items():
                if key not in progress.responses:
                    progress.responses[key] = progress.answer_to(params)
            request = (
                self._held.pop(progress.held, None)
                if progress.held
                else _send(session, name, arguments, progress)
            )
            if request is None:
                raise progress.forgotten()
            try:
                outcome = await self._follow(request, progress)
            except MCPError as error:
                if progress.request_state and progress.asking and error.code == types.INVALID_PARAMS:
                    raise progress.forgotten() from None
                if not (pages := _pages(error)):
                    raise
                progress.pages = pages
                continue
            if isinstance(outcome, types.CallToolResult):
                return outcome
            progress.requests = {key: _params(asked) for key, asked in (outcome.input_requests or {}).items()}
            progress.responses, progress.request_state, progress.held = {}, outcome.request_state, ""
            if not progress.requests:  # It is still at work.
                await asyncio.sleep(0.05 * round)
        raise OutcomeUnknown(f"the server had not finished after {_MOST_ROUNDS} rounds.")

    async def _follow(self, request: _Request, progress: Progress) -> Outcome:
        progress.held = request.id
        self._running.add(request)
        try:
            while not request.task.done():
                request.news.clear()
                while request.questions:
                    params, waiting = request.questions[0]
                    if not waiting.done():
                        waiting.set_result(progress.answer_to(params))
                    request.questions.popleft()
                await request.news.wait()
        except NeedsAnswer:
            self._held[request.id] = request
            asyncio.get_running_loop().call_later(_HELD_SECONDS, self._let_go, request.id)
            raise
        except BaseException:
            request.task.cancel()
            raise
        finally:
            self._running.remove(request)
            progress.held = ""
        return request.task.result()

    def _let_go(self, id: str) -> None:
        if request := self._held.pop(id, None):
            request.task.cancel()

    async def on_question(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        """An older server does not say which call asks, and the calls may be different people's."""
        if len(self._running) != 1:
            return types.ErrorData(code=types.INVALID_REQUEST, message="It is unclear which call asks this.")
        [request] = self._running
        waiting: asyncio.Future[Json | None] = asyncio.get_running_loop().create_future()
        request.questions.append((_plain(params), waiting))
        request.news.set()
        await asyncio.wait([waiting])
        return (
            types.ElicitResult(action="cancel")
            if waiting.cancelled()
            else _result(waiting.result(), _plain(params))
        )


def _send(session: ClientSession, name: str, arguments: Json, progress: Progress) -> _Request:
    responses: types.InputResponses = {
        key: _result(values, progress.requests[key]) for key, values in progress.responses.items()
    }
    return _Request(
        session.call_tool(
            name,
            arguments,
            input_responses=responses or None,
            request_state=progress.request_state,
            allow_input_required=True,
        )
    )


def _params(request: types.InputRequest) -> Json:
    if not isinstance(request, types.ElicitRequest):
        raise OutcomeUnknown(f"the server asked for {request.method}, which is not offered.")
    return _plain(request.params)


def _pages(error: MCPError) -> list[Json]:
    try:
        return list(map(_plain, UrlElicitationRequiredError.from_error(error.error).elicitations))
    except (AttributeError, TypeError, ValueError):  # It is another error, or names no page.
        return []


def _plain(params: types.ElicitRequestParams) -> Json:
    plain: Json = each_string(params.model_dump(mode="json", by_alias=True, exclude_none=True), mask)
    return plain


def _result(values: Json | None, params: Json) -> types.ElicitResult:
    if values is None:
        return types.ElicitResult(action="decline")
    return types.ElicitResult(action="accept", content=None if "url" in params else values)
