"""Taking back what a chat's turns did to the files of the working directory."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from treadle.core.errors import ChatBusy, StoreError, UsageError
from treadle.core.messages import Said
from treadle.undo.report import Report, listed, remarks_on
from treadle.undo.watcher import CallWatcher, recorder_for, relative

if TYPE_CHECKING:
    from treadle.chat import Chat
    from treadle.snapshots.recorder import Recorder
    from treadle.snapshots.turns import Turn
    from treadle.store import Store

__all__ = ["Report", "Undo", "last_chat"]


class Undo:
    """From now on, keeps what this handle's calls do to files. It also finds the chat's earlier turns.

    Only a call of a tool that has `changes_files` costs anything.
    """

    def __init__(self, chat: Chat[Any]) -> None:
        self._chat = chat
        self._watcher = chat._journal.watcher = CallWatcher(chat)

    @property
    def last(self) -> Turn | None:
        """The turn that `undo` would take back: its `position` in `chat.log`, and its `paths`."""
        with self._turns() as turns:
            turn = _last(turns)
            return turn and replace(turn, position=self._watcher.position(turn) or 0)

    def diff(self) -> str:
        """What that turn changed, as a unified diff with secrets masked. Empty if there is none."""
        from treadle.snapshots.diff import describe

        with self._turns() as turns:
            if (turn := _last(turns)) is None:
                return ""
            lines, left = list[str](), dict[str, list[str]]()
            with self._watcher.recorder.vault.git.reading() as read:
                for path, change in sorted(turn.changes.items()):
                    if why := change.uncovered or change.doubt:
                        left.setdefault(why, []).append(path)
                    elif not change.undone:
                        lines += describe(path, change, read)
        lines += [f"Not shown ({why}): {listed(paths)}" for why, paths in left.items()]
        return "\n".join([*lines, *remarks_on(turn)])

    def undo(self, paths: Iterable[str] = ()) -> Report:
        """Put back the files of the last turn that changed any, or just these. The model is told."""
        named = _named(self._watcher.directory, paths)
        with self._turns(idle=True) as turns:
            turn = _last(turns, named)
            if turn is None:
                what = f"No one turn changed {listed(sorted(named))}" if named else "No turn changed files"
                raise UsageError(f"{what} here, so there is nothing to undo.")
            return self._move(turn, _chosen(turn, named), back=True, by_name=bool(named))

    def redo(self) -> Report:
        """Take back the last undo."""
        with self._turns(idle=True) as turns:
            undone = [turn for turn in turns if turn.undone]
            if not undone:
                raise UsageError("Nothing has been undone here, so there is nothing to redo.")
            turn = max(undone, key=lambda turn: turn.undone)
            return self._move(turn, turn.changes.keys() - _still_done(turn), back=False, by_name=True)

    @contextmanager
    def _turns(self, idle: bool = False) -> Iterator[list[Turn]]:
        self._watcher.finish_call()
        if not self._watcher.recorder.vault.folder.exists():
            yield []
            return
        with _settled(self._watcher.recorder) as under_way:
            turns = self._watcher.turns()
            if idle and any(turn.id in under_way for turn in turns):
                raise ChatBusy("A call of this chat is still running. Stop it, or wait for it.")
            yield turns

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
            left |= restore(self._watcher.directory, self._watcher.recorder.vault.git, moves)
        done = {path: move for path, move in moves.items() if path not in left}
        for path in done:
            turn.changes[path] = changes[path]._replace(undone=back)
        turn.undone = time.time() if back else 0.0
        turn.closed = back and (turn.closed or not by_name)
        self._watcher.recorder.vault.save_turn(turn)

        remarks = remarks_on(turn) if back else []
        if back and (partial := [path for path in done if changes[path].partial]):
            remarks.append(f"Only back to an edit that was made between two calls: {listed(partial)}")
        if back and (slow := [path for path in done if changes[path].slow]):
            remarks.append(f"Changed while a command ran. If by you, redo brings it back: {listed(slow)}")
        # What was and is no file is named only if no file in it is.
        parents = {str(folder) for path in done for folder in Path(path).parents}
        shown = {
            path: new for path, (old, new) in done.items() if path not in parents or old.copy or new.copy
        }
        log, position = self._chat.log, self._watcher.position(turn) or 0
        said = log[position] if position < len(log) else None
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


def _named(directory: Path, paths: Iterable[str]) -> set[str]:
    return {relative(directory, *os.path.split(os.path.normpath(path))) or path for path in paths}


def last_chat(store: Store, paths: Iterable[str] = (), undone: bool = False) -> str | None:
    """The name of the chat that last changed files in the working directory, or last had that undone."""
    recorder = recorder_for(directory := Path(os.path.realpath(".")))
    with _settled(recorder) as under_way:
        turns = [turn for turn in recorder.vault.turns() if turn.store == store.database.location]
    if undone:
        turns = sorted((turn for turn in turns if turn.undone), key=lambda turn: turn.undone)
    else:
        turns = [turn for turn in turns if _last([turn], _named(directory, paths)) or turn.id in under_way]
    return turns[-1].chat if turns else None


@contextmanager
def _settled(recorder: Recorder) -> Iterator[list[str]]:
    """Holds the vault, with its turns up to date. Gives those that have a call under way."""
    from treadle.snapshots.git import Unavailable

    try:
        with recorder.vault.held():
            if not (under_way := recorder.settle()):
                recorder.catch_up()
            yield under_way
    except (Unavailable, OSError) as error:
        raise StoreError(f"The snapshots cannot be used: {error}.") from error


def _chosen(turn: Turn, named: Set[str]) -> set[str]:
    """A folder stands for what is in it, but what may be someone else's must be named itself."""
    return {
        path
        for path in _still_done(turn)
        if not named
        or path in named
        or (not turn.changes[path].doubt and not named.isdisjoint(map(str, PurePosixPath(path).parents)))
    }


def _last(turns: list[Turn], named: Set[str] = frozenset()) -> Turn | None:
    if named:
        return next((t for t in reversed(turns) if all(_chosen(t, {name}) for name in named)), None)
    return next((t for t in reversed(turns) if not t.closed and (_still_done(t) or t.failure)), None)


def _still_done(turn: Turn) -> set[str]:
    return {path for path, change in turn.changes.items() if not change.undone}
