"""Puts files back, each only if it is still as it was left."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from treadle.snapshots.git import Git, Unavailable
from treadle.snapshots.versions import ABSENT, Version, is_behind_link, version_at

CHANGED_SINCE = "changed since"


def restore(directory: Path, git: Git, moves: Mapping[str, tuple[Version, Version]]) -> dict[str, str]:
    """Take each path from its first version to its second. Gives those that were left, and why.

    What is already at its second is fine, so after an interruption it can be run again.
    """
    left: dict[str, str] = {}

    def attempt(path: str, action: Callable[[Path, Version, Version], None]) -> None:
        try:
            if path not in left:
                action(directory / path, *moves[path])
        except Unavailable as problem:
            left[path] = str(problem)
        except OSError as error:
            left[path] = (error.strerror or "cannot be written").lower()

    def clear(place: Path, old: Version, new: Version) -> None:
        now = version_at(str(place))
        if now == ABSENT or now.matches(new) or (new.mode and old.is_folder == new.is_folder):
            return
        if not now.matches(old):
            raise Unavailable(CHANGED_SINCE)
        if new.copy:
            read(new.copy)  # Nothing is removed for the sake of what cannot be put there.
        place.rmdir() if old.is_folder else place.unlink()

    def fill(place: Path, old: Version, new: Version) -> None:
        now = version_at(str(place))
        if now.matches(new):
            return
        cleared = now == ABSENT and old.is_folder != new.is_folder and path in present
        if not (now.matches(old) or cleared) or is_behind_link(str(place)):
            raise Unavailable(CHANGED_SINCE)
        if new.is_folder:
            place.mkdir(parents=True, exist_ok=True)
            place.chmod(stat.S_IMODE(new.mode) | stat.S_IRWXU)  # Its files are still to be written.
        else:
            _write(place, now, new, read(new.copy))

    present = {path for path in moves if os.path.lexists(directory / path)}
    with git.reading() as read:
        for path in sorted(moves, reverse=True):  # A folder's contents come before it.
            attempt(path, clear)
        for path in sorted(moves):
            attempt(path, fill)
    for path in sorted(moves, reverse=True):
        if moves[path][1].is_folder:
            attempt(path, _set_mode)
    return left


def _set_mode(place: Path, old: Version, new: Version) -> None:
    place.chmod(stat.S_IMODE(new.mode))


def _write(place: Path, now: Version, new: Version, data: bytes) -> None:
    if now.shared_inode and now.shared_inode == new.shared_inode and stat.S_ISREG(now.mode):
        place.write_bytes(data)  # Renaming would part it from its other names.
        place.chmod(stat.S_IMODE(new.mode))
        return
    place.parent.mkdir(parents=True, exist_ok=True)
    draft = place.with_name(f".treadle-{os.urandom(8).hex()}")
    try:
        if stat.S_ISLNK(new.mode):
            draft.symlink_to(os.fsdecode(data))
        else:
            draft.touch(0o600, exist_ok=False)
            draft.write_bytes(data)
            if stat.S_ISREG(now.mode):
                _inherit(draft, place)
            draft.chmod(stat.S_IMODE(new.mode))
        draft.replace(place)
    finally:
        draft.unlink(missing_ok=True)


def _inherit(draft: Path, place: Path) -> None:
    """The owner and extended attributes, but not the times: a build must see that the file has changed."""
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(draft, place.stat().st_uid, place.stat().st_gid)
    shutil.copystat(place, draft)
    os.utime(draft)
