"""Taking back what a chat's turns did to the files of the working directory."""

from __future__ import annotations

import os
import threading
import time
import warnings
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from treadle.core.entries import Entry, Stopped, StopReason
from treadle.core.errors import ChatBusy, StoreError, UsageError
from treadle.core.messages import Call, Said

if TYPE_CHECKING:
    from treadle.chat import Chat
    from treadle.snapshots.recorder import Recorder
    from treadle.snapshots.turns import Turn
    from treadle.store import Store
    from treadle.tools.catalog import AnyTool

_NAMES_SHOWN = 20


@dataclass(frozen=True)
class Report:
    """What an undo or a redo did. As a string, it says so in words."""

    message: str  # the user's, which began the turn
    restored: list[str]
    removed: list[str]
    left: dict[str, str]  # by path, why it is as it was
    doubtful: list[str]  # those of `left` that are undone if they are named
    remarks: list[str]
    complete: bool  # whether nothing was missed, apart from ignored files

    def __str__(self) -> str:
        groups = {"Restored": self.restored, "Removed": self.removed}
        for path, why in self.left.items():
            groups.setdefault(f"Left alone ({why})", []).append(path)
        lines = [f"{title}: {_listed(paths)}" for title, paths in groups.items() if paths]
        nothing = [] if self.restored or self.removed else ["No file was changed."]
        return "\n".join([*nothing, *lines, *self.remarks])


class Undo:
    """From now on, keeps what this handle's calls do to files. It also finds the chat's earlier turns.

    Only a call of a tool that has `changes_files` costs anything.
    """

    def __init__(self, chat: Chat[Any]) -> None:
        self._chat = chat
        self._directory = Path(os.path.realpath("."))
        database = getattr(chat._journal.store, "database", None)
        self._key = (database.location, chat.name or "") if database else ("", os.urandom(8).hex())
        self._made: Recorder | None = None
        self._turn: Turn | None = None
        self._lock = threading.RLock()
        chat._journal.watcher = self

    @property
    def last(self) -> Turn | None:
        """The turn that `undo` would take back: its `position` in `chat.log`, and its `paths`."""
        with self._turns() as turns:
            return _last(turns)

    def diff(self) -> str:
        """What that turn changed, as a unified diff with secrets masked. Empty if there is none."""
        from treadle.snapshots.diff import describe

        with self._turns() as turns:
            if (turn := _last(turns)) is None:
                return ""
            lines, left = list[str](), dict[str, list[str]]()
            with self._recorder.vault.git.reading() as read:
                for path, change in sorted(turn.changes.items()):
                    if why := change.uncovered or change.doubt:
                        left.setdefault(why, []).append(path)
                    elif not change.undone:
                        lines += describe(path, change, read)
        lines += [f"Not shown ({why}): {_listed(paths)}" for why, paths in left.items()]
        return "\n".join([*lines, *_remarks(turn)])

    def undo(self, paths: Iterable[str] = ()) -> Report:
        """Put back the files of the last turn that changed any, or just these. The model is told."""
        named = _named(self._directory, paths)
        with self._turns(idle=True) as turns:
            if named:
                turns = [turn for turn in turns if named <= _still_done(turn)]
            turn = turns[-1] if named and turns else _last(turns)
            if turn is None:
                what = f"No one turn changed {_listed(sorted(named))}" if named else "No turn changed files"
                raise UsageError(f"{what} here, so there is nothing to undo.")
            return self._move(turn, named or _still_done(turn), back=True, by_name=bool(named))

    def redo(self) -> Report:
        """Take back the last undo."""
        with self._turns(idle=True) as turns:
            undone = [turn for turn in turns if turn.undone]
            if not undone:
                raise UsageError("Nothing has been undone here, so there is nothing to redo.")
            turn = max(undone, key=lambda turn: turn.undone)
            return self._move(turn, turn.changes.keys() - _still_done(turn), back=False, by_name=True)

    def before_call(self, call: Call, tool: AnyTool) -> None:
        from treadle.snapshots.turns import Turn
        from treadle.snapshots.vault import expire, forget

        self.after_call()
        # In a chain, the call's arguments are another tool's.
        given = call.arguments.get(str(tool.changes_files)) if call.name == tool.name else None
        path = _relative(self._directory, given) if isinstance(given, str) else None
        if path == "":  # It is outside the directory.
            return
        position = _start_of_turn(self._chat.log)
        if self._turn is None and not self._key[0]:  # Nothing could find the turns of an unsaved chat again.
            weakref.finalize(self, forget, "", self._key[1].__eq__)
        with self._lock, self._never_failing():
            expire()
            with self._recorder.vault.held():
                known = self._recorder.vault.turn(self._turn.id) if self._turn else self._newest()
                if known is None or known.position != position or known.undone:
                    known = Turn(
                        f"{time.time_ns():020}-{os.urandom(4).hex()}", self._key[0], self._key[1], position
                    )
                self._turn = known
                self._recorder.vault.save_turn(known)
                self._recorder.begin(known, path)

    def after_call(self) -> None:
        with self._lock:
            if self._made and self._made.is_open:
                with self._never_failing(), self._made.vault.held():
                    self._made.end()

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        """The user approved the call, so it runs, and they are told that it cannot be undone."""
        from treadle.snapshots.git import Unavailable

        try:
            yield
        except (Unavailable, OSError) as error:
            why = getattr(error, "strerror", None) or str(error)
            warnings.warn(f"This call cannot be undone: {why}.", stacklevel=1)
            with suppress(OSError), (vault := self._recorder.vault).held():
                if self._turn and (turn := vault.turn(self._turn.id)):
                    turn.failure = why
                    vault.save_turn(turn)

    @property
    def _recorder(self) -> Recorder:
        if self._made is None:
            from treadle.snapshots.recorder import Recorder
            from treadle.toolbox.workspace import has_secret_name

            self._made = Recorder(self._directory, has_secret_name)
        return self._made

    def _newest(self) -> Turn | None:
        return next(reversed(self._own_turns()), None)

    def _own_turns(self) -> list[Turn]:
        return [turn for turn in self._recorder.vault.turns() if (turn.store, turn.chat) == self._key]

    @contextmanager
    def _turns(self, idle: bool = False) -> Iterator[list[Turn]]:
        from treadle.snapshots.git import Unavailable

        if not self._recorder.vault.folder.exists():
            yield []
            return
        try:
            with self._lock, self._recorder.vault.held():
                under_way = self._recorder.settle()
                turns = self._own_turns()
                if idle and any(turn.id in under_way for turn in turns):
                    raise ChatBusy("A call of this chat is still running. Stop it, or wait for it.")
                yield turns
        except (Unavailable, OSError) as error:
            raise StoreError(f"The snapshots cannot be used: {error}.") from error

    def _move(self, turn: Turn, paths: set[str], back: bool, by_name: bool) -> Report:
        from treadle.snapshots.restore import restore
        from treadle.snapshots.versions import IGNORED

        changes = {path: turn.changes[path] for path in sorted(paths)}
        doubts = {path: c.doubt for path, c in changes.items() if c.doubt and not (by_name or c.uncovered)}
        left = {path: change.uncovered for path, change in changes.items() if change.uncovered} | doubts
        moves = {
            path: (change.after, change.before) if back else (change.before, change.after)
            for path, change in changes.items()
            if path not in left
        }
        if moves:
            left |= restore(self._directory, self._recorder.vault.git, moves)
        done = {path: move for path, move in moves.items() if path not in left}
        for path in done:
            turn.changes[path] = changes[path]._replace(undone=back)
        turn.undone = time.time() if back else 0.0
        turn.closed = back and (turn.closed or not by_name)
        self._recorder.vault.save_turn(turn)

        remarks = _remarks(turn) if back else []
        if back and (partial := [path for path in done if changes[path].partial]):
            remarks.append(f"Only back to an edit that was made between two calls: {_listed(partial)}")
        # A folder is named only if no file in it is.
        parents = {str(folder) for path in done for folder in Path(path).parents}
        shown = {path: new for path, (_, new) in done.items() if path not in parents}
        log = self._chat.log
        said = log[turn.position] if turn.position < len(log) else None
        report = Report(
            said.typed if isinstance(said, Said) else "",
            restored=[path for path, new in shown.items() if new.mode],
            removed=[path for path, new in shown.items() if not new.mode],
            left=left,
            doubtful=list(doubts),
            remarks=remarks,
            complete=not turn.failure and set(left.values()) <= {IGNORED},
        )
        if done and log:
            what = "undid your changes to files" if back else "brought back changes that they had undone"
            self._chat.note(f"The user {what}. Read these files again before you rely on them.\n{report}")
        return report


def _relative(directory: Path, path: str, name: str = "") -> str:
    """Links are followed, but not `name`. Empty if it leads out of the directory."""
    try:
        return Path(os.path.realpath(os.path.expanduser(path)), name).relative_to(directory).as_posix()
    except ValueError:
        return ""


def _named(directory: Path, paths: Iterable[str]) -> set[str]:
    return {_relative(directory, *os.path.split(path)) or path for path in paths}


def last_chat(store: Store, paths: Iterable[str] = (), undone: bool = False) -> str | None:
    """The name of the chat that last changed files in the working directory, or last had that undone."""
    from treadle.snapshots.vault import Vault

    directory = Path(os.path.realpath("."))
    vault = Vault.of(directory)
    with vault.held():
        turns = [turn for turn in vault.turns() if turn.store == store.database.location]
        unsettled = vault.steps()
    if undone:
        turns = sorted((turn for turn in turns if turn.undone), key=lambda turn: turn.undone)
    elif named := _named(directory, paths):
        turns = [turn for turn in turns if named <= _still_done(turn) or f"steps/{turn.id}" in unsettled]
    else:
        turns = [turn for turn in turns if _last([turn]) or f"steps/{turn.id}" in unsettled]
    return turns[-1].chat if turns else None


def _last(turns: list[Turn]) -> Turn | None:
    return next((t for t in reversed(turns) if not t.closed and (_still_done(t) or t.failure)), None)


def _still_done(turn: Turn) -> set[str]:
    return {path for path, change in turn.changes.items() if not change.undone}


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


def _remarks(turn: Turn) -> list[str]:
    remarks = [f"Not all of that turn was recorded: {turn.failure}."] if turn.failure else []
    if turn.unwatched:
        folders = sorted((f"{folder}/" for folder in turn.unwatched), key=lambda folder: folder.count("/"))
        remarks.append(f"Not looked into: {_listed(folders)}")
    return remarks


def _listed(paths: list[str]) -> str:
    names = ", ".join(path if path.isprintable() else ascii(path) for path in paths[:_NAMES_SHOWN])
    return names + (f" and {len(paths) - _NAMES_SHOWN:,} more" if len(paths) > _NAMES_SHOWN else "")
