"""Runs one flow inside another, changing its events on the way."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from treadle.core.effects import Flow
from treadle.core.events import Partial, PlainEvent, RunEvent, Text

T = TypeVar("T")
_EVENTS = PlainEvent | Partial


def relay(flow: Flow[T], change: Callable[[RunEvent], RunEvent | list[RunEvent] | None]) -> Flow[T]:
    """`yield from flow`, but each event is replaced by what `change` makes of it, or dropped."""
    resume: Callable[[Any], Any] = flow.send
    value: Any = None
    with closing(flow):  # in case `change` raises
        while True:
            try:
                step = resume(value)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            resume, value = flow.send, None
            if isinstance(step, _EVENTS):
                step = change(step)
            try:
                if type(step) is list:
                    yield from step
                elif step is not None:
                    value = yield step
            except BaseException as error:
                resume, value = flow.throw, error


def relay_text(flow: Flow[T], change: Callable[[str], str]) -> Flow[T]:
    """`relay` for the text alone. What is changed to nothing is dropped."""

    def changed(event: RunEvent) -> RunEvent | None:
        if not isinstance(event, Text):
            return event
        return Text(text) if (text := change(event.text)) else None

    return relay(flow, changed)
