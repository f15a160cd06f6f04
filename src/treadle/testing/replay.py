"""Record a real model once, and from then on answer from the file."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from treadle.core.effects import Flow, Invoke
from treadle.core.errors import Failure, UsageError
from treadle.core.events import Reasoning, Text
from treadle.core.messages import Passage, Reply
from treadle.core.request import Request
from treadle.core.secrets import redact
from treadle.models.base import LanguageModel
from treadle.testing import echoes
from treadle.testing.recording import (
    Exchange,
    Json,
    Recording,
    outcome_json,
    outcome_of,
    request_json,
    shared_start,
)
from treadle.testing.request_diff import alike, difference

_TRAITS = ("name", "window", "max_tools", "prompted")
# These failures shape the requests that follow. An outage or a bad key says nothing about the run.
_TELLING = ("slip", "overflow", "rejected")


class ReplayMismatch(AssertionError):
    """The run asked the model something that the recorded run did not."""


class RecordedModel(LanguageModel):
    """Replays the file at `path`. If there is none, asks `model` and records it there.

    Args:
        path: The recording, a JSON file to keep with the tests.
        model: The real model, by name or as an object. A replay never touches it.
        record: True records afresh, and False never records. The default is $TREADLE_RECORD, 1 or 0.
        ignore: Regular expressions for text in requests that differs between runs, such as times.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        model: str | LanguageModel | None = None,
        *,
        record: bool | None = None,
        ignore: str | Sequence[str] = (),
    ) -> None:
        self._file = Recording(Path(path).absolute())
        self._clean = partial(_clean, [*map(re.compile, [ignore] if isinstance(ignore, str) else ignore)])
        self._lock = threading.Lock()
        self._real: LanguageModel | None = None
        self._unused: list[Exchange] = []
        self._asked = 0
        self._traits: Json = {}
        if record is None:
            record = {"1": True, "0": False}.get(os.environ.get("TREADLE_RECORD", ""))
        exists = self._file.path.exists()
        if exists and not (record and model):
            self._unused = self._file.read()
            self.name = "recorded"
            self._take_traits()
        elif record is False:
            raise UsageError(f"There is no recording at {path}, and recording is switched off.")
        elif model is None:
            raise UsageError(f"There is no recording at {path}. Name a model too, to record one.")
        else:
            from treadle.model import Model

            self._real = Model(model) if isinstance(model, str) else model
            self._take_traits()

    @property
    def recording(self) -> bool:
        return self._real is not None

    @property
    def unused(self) -> int:
        """How many recorded replies have not been asked for."""
        return len(self._unused)

    def prepare(self, tokens: int) -> Flow[None]:
        if self._real:
            if self.window != self._traits["window"]:  # The loop has lowered it.
                self._real.window = self.window
            yield from self._real.prepare(tokens)
        self._take_traits()

    def converse(self, request: Request) -> Flow[Reply]:
        asked = request_json(request, self._clean)
        if self._real:
            return (yield from self._record(self._real, request, asked))
        try:
            outcome = outcome_of(echoes.resolved(self._find(asked).outcome, request))
        except IndexError:
            raise ReplayMismatch(f"The request lacks a credential that {self._file.path} repeats.") from None
        if isinstance(outcome, Failure):
            raise outcome
        for part in outcome.parts:
            if isinstance(part, Passage) and part.text:
                yield (Reasoning if part.reasoning else Text)(part.text)
        return outcome

    def close(self) -> None:
        if self._real:
            self._real.close()

    def _take_traits(self) -> None:
        """Look to the loop as the real model does, or did, so that it compacts at the same points."""
        if self._real:
            self._traits = {name: getattr(self._real, name) for name in _TRAITS}
        for upcoming in self._unused[:1]:
            self._traits = {name: upcoming.model[name] for name in _TRAITS if name in upcoming.model}
        vars(self).update(self._traits)

    def _record(self, real: LanguageModel, request: Request, asked: Json) -> Flow[Reply]:
        traits = self._traits | {"name": redact(self.name)}
        try:
            reply = yield from real.converse(request)
        except Failure as failure:
            if failure.kind in _TELLING:
                yield Invoke(partial(self._save, Exchange(traits, asked, outcome_json(failure))))
            raise
        outcome = echoes.as_references(outcome_json(reply), echoes.hidden_in(request))
        yield Invoke(partial(self._save, Exchange(traits, asked, outcome)))
        return reply

    def _save(self, exchange: Exchange) -> None:
        with self._lock:
            self._file.add(exchange)

    def _find(self, asked: Json) -> Exchange:
        """By content and not by turn, as runs side by side do not keep their order."""
        with self._lock:
            self._asked += 1
            for exchange in self._unused:
                if alike(exchange.request, asked):
                    self._unused.remove(exchange)
                    return exchange
            raise ReplayMismatch(
                f"{self._departure(asked)}\nIf that is intended, record again with TREADLE_RECORD=1."
            )

    def _departure(self, asked: Json) -> str:
        request, path = f"Request {self._asked}", self._file.path
        if not self._unused:
            last = difference(asked | {"messages": []}, asked | {"messages": asked["messages"][-1:]})
            return f"{request} comes after the end of {path}. It ends with:\n" + last.partition("\n")[2]
        nearest = max(
            (exchange.request for exchange in self._unused),
            key=lambda recorded: shared_start(recorded["messages"], asked["messages"], alike),
        )
        return f"{request} departs from {path} (- recorded, + now).\n{difference(nearest, asked)}"


def _clean(ignored: list[re.Pattern[str]], text: str) -> str:
    for pattern in ignored:
        text = pattern.sub("[ignored]", text)
    return redact(text)
