"""Takes a snapshot on each side of a call, so that what anyone else does between calls is not the turn's."""

from __future__ import annotations

import os
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from treadle.folders import data_folder
from treadle.snapshots.git import TooLarge, Unavailable
from treadle.snapshots.scan import Scanner
from treadle.snapshots.snapshot import Snapshot, folders_above
from treadle.snapshots.turns import Change, Turn
from treadle.snapshots.vault import Vault
from treadle.snapshots.versions import existed_before

SLOW_SECONDS = 2

_OUTSIDE_CALLS = "changed between or after calls, by you or a background job"
_OTHER_CHAT = "another chat was at work here too"
_MOVED_IN = "moved here from where undo cannot put it back"
_AFTER_DEATH = "may have changed after the turn was cut off"


class Recorder:
    """Its methods are called with the vault held."""

    def __init__(self, directory: Path, is_secret: Callable[[str], bool]) -> None:
        self.directory = directory
        self.vault = Vault.of(directory)
        self._scanner = Scanner(directory, self.vault.git, is_secret, data_folder().resolve())
        self._too_large = ""  # Finding that out again would take a second for each command.
        self._step: dict[str, Any] | None = None
        self._alive = ExitStack()
        self._last_turn, self._last_snapshot = "", Snapshot()  # of the last call that could change any file

    @property
    def is_open(self) -> bool:
        return self._step is not None

    def begin(self, turn: Turn, path: str | None) -> None:
        """`path` is the only file that the call can change; with None, it may be any."""
        self.vault.git.create()
        self.settle()
        if path is None:
            self.catch_up(last_time=True)
        paths = None if path is None else [path, *folders_above(path)]
        if self._last_turn != turn.id:
            self._scanner.start_afresh()
        before = self._snapshot(paths)
        turn = self.vault.turn(turn.id) or turn
        if paths is None:
            if self._last_turn == turn.id:
                for each, old, new in self._last_snapshot.differences(before):
                    turn.changes.setdefault(each, Change(old, new, _OUTSIDE_CALLS))
            turn.unwatched = sorted(each for each, version in before.uncovered().items() if version.is_folder)
        self.vault.save_turn(turn)
        step = {"turn": turn.id, "paths": paths, "snapshot": before.folders}
        self.vault.save(name := f"steps/{turn.id}", step)
        self._step = step
        self._alive.enter_context(FileLock(self.vault.folder / f"{name}.alive", thread_local=False))
        if paths is None and os.name == "posix":
            self._mark_our_death(self.vault.folder / f"{name}.died")

    def end(self, jobs_go_on: Callable[[], bool]) -> None:
        step, self._step = self._step, None
        with self._alive:
            if step:
                self._close(step, died=None)
                if step["paths"] is None and jobs_go_on():
                    self.vault.save("tail", {"turn": step["turn"], "snapshot": self._last_snapshot.folders})

    def catch_up(self, last_time: bool = False) -> None:
        """Add what has changed since a call that left a job running to that call's turn."""
        if not (tail := self.vault.load("tail")):
            return
        file = self.vault.folder / "tail"
        since = file.stat().st_mtime_ns
        file.unlink()
        if (turn := self.vault.turn(tail["turn"])) is None:
            return
        before = Snapshot(tail["snapshot"])
        after = self._snapshot(None, since=before)
        others = [other for other in self.vault.turns(since=since) if other.id != turn.id]
        known = dict(turn.changes)
        for path, old, new in before.differences(after):
            earlier = turn.changes.get(path)
            is_open = earlier is None or (earlier.doubt == _OUTSIDE_CALLS and not earlier.undone)
            if is_open and not any(path in other.changes for other in others):
                turn.add(path, Change(old, new, _OUTSIDE_CALLS))
        if turn.changes != known:  # Saving would put off its expiry.
            self.vault.save_turn(turn)
        if not last_time:
            self.vault.save("tail", tail | {"snapshot": after.folders})

    def after_jobs(self) -> None:
        """Unlike the other methods, this holds the vault itself."""
        with suppress(Unavailable, OSError), self.vault.held():
            self.catch_up(last_time=True)

    def settle(self) -> list[str]:
        """Close the steps of processes that died. Gives the turns whose steps are still under way."""
        for name in self.vault.steps():
            if not self._is_alive(name) and (step := self.vault.load(name)):
                mark = self.vault.folder / f"{name}.died"
                self._close(step, died=mark.stat().st_mtime_ns if mark.exists() else 0)
        return [os.path.basename(name) for name in self.vault.steps() if self._is_alive(name)]

    def _is_alive(self, name: str) -> bool:
        try:
            with FileLock(self.vault.folder / f"{name}.alive", blocking=False):
                return False
        except Timeout:
            return True

    def _mark_our_death(self, mark: Path) -> None:
        """After a kill, the time of it tells the command's changes from the user's later ones."""
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read _; : >"$0"', mark],
            stdin=subprocess.PIPE,  # It closes when we die.
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )
        self._alive.enter_context(watcher)
        self._alive.callback(watcher.kill)

    def _close(self, step: dict[str, Any], died: int | None) -> None:
        name = f"steps/{step['turn']}"
        turn = self.vault.turn(step["turn"])
        if turn is None:  # Its chat was deleted.
            return
        before = Snapshot(step["snapshot"])
        began = (self.vault.folder / name).stat().st_mtime_ns
        slow = step["paths"] is None and time.time() - began / 1e9 > SLOW_SECONDS
        try:
            after = self._snapshot(step["paths"], since=before)
        except Exception:  # Not for Ctrl-C, which leaves the step to be settled later.
            self._remove(name)
            raise
        others = [t for t in self.vault.turns(since=began) if (t.store, t.chat) != (turn.store, turn.chat)]
        crowded = step["paths"] is None and any(
            other != name and self._is_alive(other) for other in self.vault.steps()
        )
        copies = cache(before.copies)
        for path, old, new in before.differences(after):
            doubt = ""
            if died is not None and self._changed_at(path) > died:
                doubt = _AFTER_DEATH
            elif step["paths"] is None and (crowded or any(path in other.changes for other in others)):
                doubt = _OTHER_CHAT
            elif new.copy and not old.mode and existed_before(f"{self.directory}/{path}", began):
                doubt = "" if new.copy in copies() else _MOVED_IN
            turn.add(path, Change(old, new, doubt, slow=slow))
        self.vault.save_turn(turn)
        self._remove(name)
        if step["paths"] is None:
            self._last_turn, self._last_snapshot = turn.id, after

    def _remove(self, name: str) -> None:
        for suffix in ("", ".died", ".alive"):
            if suffix != ".alive" or os.name == "posix":  # Elsewhere, the lock removes its own file.
                (self.vault.folder / f"{name}{suffix}").unlink(missing_ok=True)

    def _changed_at(self, path: str) -> int:
        """Of what is gone, only its folder can tell."""
        places = (self.directory / each for each in (path, *folders_above(path), ""))
        return next((place.lstat().st_ctime_ns for place in places if os.path.lexists(place)), time.time_ns())

    def _snapshot(self, paths: list[str] | None, since: Snapshot | None = None) -> Snapshot:
        """`since` is the one before the call, if this is the one after."""
        if paths is not None:
            return self._scanner.only(paths)
        if self._too_large:
            raise TooLarge(self._too_large)
        latest = self.vault.latest() or {"snapshot": {}, "rules": None}
        rules = latest["rules"]
        try:
            snapshot = self._scanner.everything(since or Snapshot(latest["snapshot"]))
            # Only before a call, so that a command cannot put its own work out of sight.
            if since is None and rules != snapshot.ignore_rules():
                snapshot = self._scanner.everything(snapshot, judge_again=rules is not None)
                rules = snapshot.ignore_rules()
        except TooLarge as problem:
            self._too_large = str(problem)
            raise
        if (now := {"snapshot": snapshot.folders, "rules": rules}) != latest:
            self.vault.save_latest(now)
        return snapshot
