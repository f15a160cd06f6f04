"""All that is kept for one working directory, in the user's data folder, and its expiry.

git/            contents
latest          the last snapshot, so that the next reads only what has changed
tail            the snapshot after the last call, if that left a background job running
turns/ID        a `Turn`
steps/ID        a call that is under way, or was when its process died
"""

from __future__ import annotations

import hashlib
import marshal
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from treadle.folders import data_folder
from treadle.snapshots.git import Git, Unavailable
from treadle.snapshots.snapshot import Snapshot
from treadle.snapshots.turns import Turn

KEPT_DAYS = 14
_DAY = 86_400


class Vault:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.git = Git(folder / "git")
        self._latest: tuple[object, Any] = None, None  # its file's stamp, and what that held

    @classmethod
    def of(cls, directory: Path) -> Vault:
        return cls(_root() / hashlib.sha256(os.fsencode(directory)).hexdigest()[:24])

    @contextmanager
    def held(self) -> Iterator[None]:
        """Every use is inside this, since chats in other processes share the vault."""
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock")):
            yield

    def turns(self, since: int = 0) -> list[Turn]:
        """Those written since this time, the oldest first."""
        found = []
        for file in sorted(self.folder.glob("turns/*")):
            if file.stat().st_mtime_ns >= since:
                with suppress(ValueError):  # A power cut may have left it empty.
                    found.append(Turn.from_json(file.read_text()))
        return found

    def turn(self, id: str) -> Turn | None:
        try:
            return Turn.from_json((self.folder / "turns" / id).read_text())
        except (FileNotFoundError, ValueError):
            return None

    def save_turn(self, turn: Turn) -> None:
        self._write(f"turns/{turn.id}", turn.to_json().encode())

    def steps(self) -> list[str]:
        return [f"steps/{file.name}" for file in self.folder.glob("steps/*") if not file.suffix]

    def load(self, name: str) -> Any:
        try:
            return marshal.loads((self.folder / name).read_bytes())
        except (FileNotFoundError, EOFError, ValueError):
            return None

    def save(self, name: str, value: Any) -> None:
        self._write(name, marshal.dumps(value))

    def latest(self) -> Any:
        """Each call needs it twice, so it is read again only if another process has written it."""
        if self._latest[0] != (stamp := self._stamp_of_latest()):
            self._latest = stamp, self.load("latest")
        return self._latest[1]

    def save_latest(self, value: Any) -> None:
        self.save("latest", value)
        self._latest = self._stamp_of_latest(), value

    def _stamp_of_latest(self) -> object:
        with suppress(FileNotFoundError):
            status = (self.folder / "latest").stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    def _write(self, name: str, data: bytes) -> None:
        draft, target = self.folder / "draft", self.folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(data)
        draft.replace(target)

    def drop(self, unwanted: Callable[[Turn], bool]) -> bool:
        """Erase these turns. Gives whether there were any."""
        dropped = [turn for turn in self.turns() if unwanted(turn)]
        for turn in dropped:
            for file in (self.folder / "turns" / turn.id, *self.folder.glob(f"steps/{turn.id}*")):
                file.unlink()
        return bool(dropped)

    def sweep(self) -> None:
        """Erase the contents that nothing needs any more."""
        turns = self.turns()
        if not turns:
            shutil.rmtree(self.folder, ignore_errors=True)
            return
        changes = [change for turn in turns for change in turn.changes.values()]
        needed = {version.copy for change in changes for version in (change.before, change.after)}
        for name in ("latest", "tail", *self.steps()):
            needed |= Snapshot((self.load(name) or {}).get("snapshot")).copies()
        with suppress(Unavailable):  # Without git, they wait for the day that the whole vault goes.
            self.git.keep_only(needed)


def forget(store: str, is_deleted: Callable[[str], bool]) -> None:
    """Erase what was kept for these chats, in every directory."""
    for vault in _vaults():
        with vault.held():
            if vault.drop(lambda turn: turn.store == store and is_deleted(turn.chat)):
                vault.sweep()


def expire() -> None:
    """Erase old turns, in every directory. It looks once a day."""
    now, marker = time.time(), _root() / "expired"
    if not _root().exists() or (marker.exists() and marker.stat().st_mtime > now - _DAY):
        return
    marker.touch()
    for vault in _vaults():
        with vault.held():
            recent = {turn.id for turn in vault.turns(since=int((now - KEPT_DAYS * _DAY) * 1e9))}
            vault.drop(lambda turn: turn.id not in recent)  # noqa: B023
            vault.sweep()


def _root() -> Path:
    return data_folder() / "undo"


def _vaults() -> list[Vault]:
    return [Vault(folder) for folder in _root().glob("*") if folder.is_dir()]
