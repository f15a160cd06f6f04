"""Putting a change on disk, so that no crash loses a file or alters its permissions."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treadle import OutcomeUnknown


class Change(NamedTuple):
    target: Path
    before: bytes | None  # None for a new file
    after: bytes
    codec: str
    bare: bool  # whether it is a file of credentials
    links: list[str]  # the file's other names, which change with it
    places: int = 1  # in which text is replaced


def save(change: Change) -> None:
    """Write beside the file and rename, so that a crash or a full disk leaves the old contents whole."""
    target = change.target
    target.parent.mkdir(parents=True, exist_ok=True)
    old = None if change.before is None else target.stat()
    draft = target.with_name(f".treadle-{os.urandom(8).hex()}")
    mode = 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(change.after)
            file.flush()
            os.fsync(file.fileno())
        if change.links:  # Renaming would part it from them. The draft has shown that there is room.
            _overwrite(target, change.after)
            return
        if old:
            _inherit(draft, target, old)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(target: Path, data: bytes) -> None:
    """A crash leaves the draft, with the new contents whole."""
    try:
        with open(target, "r+b") as file:
            file.write(data)
            file.truncate()
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OutcomeUnknown(f"{target.name} may be half written: {error.strerror}.") from error


def _inherit(draft: Path, target: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # Only root may give a file away.
            os.chown(draft, old.st_uid, old.st_gid)
    if hasattr(os, "removexattr"):
        with suppress(OSError):  # It has one only if its folder hands one to every new file.
            os.removexattr(draft, "system.posix_acl_access")
    shutil.copystat(target, draft)  # The mode, the ACL and other extended attributes; and the times, so:
    os.utime(draft)
