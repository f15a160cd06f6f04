"""What a tool says while it runs. That is for the person: no model is sent it, and it is not saved."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from treadle.core.secrets import mask
from treadle.core.text import encodable

_MOST_UNREAD = 100


class Progress:
    """One call's reports. A driver can wait for it as for a job: it is `done` while there is one to take."""

    def __init__(self) -> None:
        self.unread: deque[str] = deque(maxlen=_MOST_UNREAD)
        self.wake: Callable[[], object] | None = None

    @property
    def done(self) -> bool:
        return bool(self.unread)

    def start(self, loop: Callable[[], Any], in_place: bool) -> None: ...


CURRENT: ContextVar[Progress] = ContextVar("progress")


def report_progress(text: str) -> None:
    """In an async tool, give the run's stream a `ToolProgress` event. Outside a run it does nothing."""
    if text and (progress := CURRENT.get(None)):
        progress.unread.append(mask(encodable(text)))
        if wake := progress.wake:
            wake()
