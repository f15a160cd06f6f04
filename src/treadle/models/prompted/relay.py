"""Run a flow while changing the text that it streams."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from treadle.core.effects import Flow, T
from treadle.core.events import Text


def relay(flow: Flow[T], change: Callable[[str], str]) -> Flow[T]:
    """Like `yield from flow`. If `change` raises, the flow is closed."""
    resume: Callable[[Any], Any] = flow.send
    outcome: Any = None
    with closing(flow):
        while True:
            try:
                item = resume(outcome)
            except StopIteration as stop:
                result: T = stop.value
                return result
            resume, outcome = flow.send, None
            if isinstance(item, Text) and not (item := Text(change(item.text))).text:
                continue
            try:
                outcome = yield item
            except Exception as error:
                resume, outcome = flow.throw, error
