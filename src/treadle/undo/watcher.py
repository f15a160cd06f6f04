"""Records each call that may change files, as part of its turn. Snapshots load with the first such call."""

from __future__ import annotations

import os
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treadle.core.entries import Entry, Forked, Stopped, StopReason
from treadle.core.messages import Call, Said

if TYPE_CHECKING:
    from treadle.chat import Chat
    from treadle.snapshots.recorder import Recorder
    from treadle.snapshots.turns import Turn
    from treadle.tools.catalog import AnyTool

_DYING_SECONDS = 3.0


class CallWatcher:
    def __init__(self, chat: Chat[Any]) -> None:
        self._chat = chat
        self.directory = Path(os.path.realpath("."))
        database = getattr(chat._journal.store, "database", None)
        self._key = (database.location, chat.name or "") if database else ("", os.urandom(8).hex())
        self._made: Recorder | None = None
        self._turn: Turn | None = None
        self._is_running: Callable[[], bool] = bool
        self._ending: threading.Thread | None = None
        self._lock = threading.RLock()

    def before_call(self, call: Call, tool: AnyTool, is_running: Callable[[], bool]) -> None:
        from treadle.snapshots.turns import Turn
        from treadle.snapshots.vault import expire, forget

        self.finish_call()
        self._end_call()  # A cancel may have come between the snapshot and its call.
        self._is_running = is_running
        # In a chain, the call's arguments are another tool's.
        given = call.arguments.get(str(tool.changes_files)) if call.name == tool.name else None
        path = relative(self.directory, given) if isinstance(given, str) else None
        if path == "":  # It is outside the directory.
            return
        position = _start_of_turn(self._chat.log)
        if self._turn is None and not self._key[0]:  # Nothing could find the turns of an unsaved chat again.
            weakref.finalize(self, forget, "", self._key[1].__eq__)
        with self._lock, self._never_failing():
            expire()
            with self.recorder.vault.held():
                known = self.recorder.vault.turn(self._turn.id) if self._turn else self._newest()
                if known is None or known.position != position or known.undone:
                    known = Turn(
                        f"{time.time_ns():020}-{os.urandom(4).hex()}", self._key[0], self._key[1], position
                    )
                self._turn = known
                self.recorder.vault.save_turn(known)
                self.recorder.begin(known, path)

    def after_call(self) -> None:
        """A command that is stopped goes on writing until it dies, which may need the caller's event loop."""

        def end_when_over() -> None:
            until = time.monotonic() + _DYING_SECONDS
            while self._is_running() and time.monotonic() < until:
                time.sleep(0.005)
            self._end_call()

        if self._is_running():
            self._ending = threading.Thread(target=end_when_over, daemon=False)
            self._ending.start()
        else:
            self._end_call()

    def finish_call(self) -> None:
        if self._ending:
            self._ending.join()

    def _end_call(self) -> None:
        with self._lock:
            if self._made and self._made.is_open:
                with self._never_failing(), self._made.vault.held():
                    self._made.end(self._follow_jobs)

    def _follow_jobs(self) -> bool:
        """Whether any are running. If so, what they do is recorded until the chat is closed."""
        from treadle.toolbox.processes import Jobs

        jobs = self._chat._journal.resources().get(Jobs)
        if running := bool(jobs.running):
            jobs.when_closed.add(self.recorder.after_jobs)
        return running

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """The user approved the call, so it runs, and they are told that it cannot be undone."""
        from treadle.snapshots.git import Unavailable

        try:
            yield
        except (Unavailable, OSError) as error:
            why = getattr(error, "strerror", None) or str(error)
            warnings.warn(f"This call cannot be undone: {why}.", stacklevel=1)
            with suppress(OSError), (vault := self.recorder.vault).held():
                if self._turn and (turn := vault.turn(self._turn.id)):
                    turn.failure = why
                    vault.save_turn(turn)

    @property
    def recorder(self) -> Recorder:
        self._made = self._made or recorder_for(self.directory)
        return self._made

    def _newest(self) -> Turn | None:
        return next((turn for turn in reversed(self.turns()) if turn.chat == self._key[1]), None)

    def turns(self) -> list[Turn]:
        """This chat's, and those that it was forked with."""
        return [turn for turn in self.recorder.vault.turns() if self.position(turn) is not None]

    def position(self, turn: Turn) -> int | None:
        """Where its message is in this chat's log. Each fork has put one entry ahead of it."""
        if (turn.store, turn.chat) == self._key:
            return turn.position
        forks = takewhile(lambda entry: isinstance(entry, Forked), self._chat.log)
        for depth, fork in enumerate(forks if turn.store == self._key[0] else (), 1):
            if isinstance(fork, Forked) and fork.source == turn.chat and turn.position < fork.length:
                return turn.position + depth
        return None


def recorder_for(directory: Path) -> Recorder:
    from treadle.snapshots.recorder import Recorder
    from treadle.toolbox.workspace import has_secret_name

    return Recorder(directory, has_secret_name)


def relative(directory: Path, path: str, name: str = "") -> str:
    """Links are followed, but not `name`. Empty if it leads out of the directory."""
    try:
        return Path(os.path.realpath(os.path.expanduser(path)), name).relative_to(directory).as_posix()
    except ValueError:
        return ""


def _start_of_turn(log: Sequence[Entry]) -> int:
    """A message that was sent to steer a turn is part of it."""
    start = None
    for at in reversed(range(len(log))):
        entry = log[at]
        if isinstance(entry, Said) and entry.by == "user":
            start = at
            if not entry.sent:
                break
        elif start is not None and isinstance(entry, Stopped) and entry.reason is StopReason.DONE:
            break
    return start or 0
