"""What is at a path: a file, a link, a folder, or something of which no copy is kept."""

from __future__ import annotations

import ctypes
import os
import stat
import struct
import sys
from collections.abc import Callable
from typing import NamedTuple

from treadle.core.secrets import find
from treadle.snapshots.git import content_id

MAX_FILE_BYTES = 10 * 2**20
IGNORED = "ignored"
VERSION_CONTROL = "version control"
SECRET = "may hold secrets"
_NO_FOLLOW, _BIRTH_TIME, _BIRTH_OFFSET = 0x100, 0x800, 80  # of Linux's statx


class Version(NamedTuple):
    mode: int = 0  # 0 if nothing is there
    content: str = ""  # git's id for it; of what is uncovered, its size and time
    uncovered: str = ""  # why no copy is kept
    shared_inode: int = 0  # of a file with hard links

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def copy(self) -> str:
        return "" if self.uncovered else self.content

    def matches(self, other: Version) -> bool:
        return self[:3] == other[:3]


ABSENT = Version()


def uncovered(status: os.stat_result, why: str) -> Version:
    if why == VERSION_CONTROL:  # Even `git status` writes there, so only its coming and going counts.
        return Version(status.st_mode, "", why)
    return Version(status.st_mode, f"{status.st_ino} {status.st_size} {status.st_mtime_ns}", why)


def read_version(place: str, status: os.stat_result, save: Callable[[bytes], object]) -> Version:
    mode = status.st_mode
    if stat.S_ISDIR(mode):
        return Version(mode)
    if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
        return uncovered(status, "not a regular file")
    if status.st_size > MAX_FILE_BYTES:
        return uncovered(status, f"larger than {MAX_FILE_BYTES // 2**20} MB")
    # A copy would be torn, and closing the file would drop this process's own locks on it.
    if os.access(place.removesuffix("-shm").removesuffix("-wal") + "-shm", os.F_OK):
        return uncovered(status, "a database in use")
    try:
        if stat.S_ISLNK(mode):
            data = os.fsencode(os.readlink(place))
        else:
            with open(place, "rb") as file:
                data = file.read()
    except OSError:
        return uncovered(status, "unreadable")
    if b"PRIVATE KEY" in data and find(data.decode(errors="replace")):
        return uncovered(status, "holds a key")
    save(data)
    return Version(mode, content_id(data), "", status.st_ino if status.st_nlink > 1 else 0)


def version_at(place: str, save: Callable[[bytes], object] = len, why_not: str = "") -> Version:
    """What lies behind a link is not in the directory, so it counts as absent."""
    try:
        status = os.lstat(place)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    if is_behind_link(place):
        return ABSENT
    return uncovered(status, why_not) if why_not else read_version(place, status, save)


def existed_before(place: str, moment: int) -> bool:
    """Whether the file itself is older, where the system can tell. Unpacking one gives only an old date."""
    try:
        status = os.lstat(place)
    except OSError:
        return False
    if status.st_mtime_ns >= moment:
        return False
    if sys.platform != "linux":
        return 0 < getattr(status, "st_birthtime", 0) * 1e9 < moment
    statx, found = getattr(ctypes.CDLL(None), "statx", None), ctypes.create_string_buffer(256)
    if statx:
        statx(0, os.fsencode(place), _NO_FOLLOW, _BIRTH_TIME, found)
    seconds, nanoseconds = struct.unpack_from("qI", found, _BIRTH_OFFSET)
    return bool(0 < seconds * 10**9 + nanoseconds < moment)


def is_behind_link(place: str) -> bool:
    folder = os.path.dirname(place)
    return os.path.realpath(folder) != os.path.normpath(folder)
