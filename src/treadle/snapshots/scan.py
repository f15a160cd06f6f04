"""Takes snapshots. Only the files that have changed since the last one are read."""

from __future__ import annotations

import hashlib
import marshal
import os
import stat
import time
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from treadle.snapshots.git import Git, TooLarge, Unavailable
from treadle.snapshots.notices import Notices
from treadle.snapshots.snapshot import Entries, Folder, Snapshot
from treadle.snapshots.versions import (
    IGNORED,
    MAX_FILE_BYTES,
    SECRET,
    VERSION_CONTROL,
    Version,
    read_version,
    uncovered,
    version_at,
)

MAX_FILES = 100_000
MAX_BYTES = 2**30
WATCHED_FROM = 20  # folders. A user may have only so many watchers, so a small tree goes without.

Listing = dict[str, os.stat_result]

_VERSION_CONTROL = {".git", ".hg", ".svn", ".jj"}
# Running the tests changes these, which is no reason for undo to stop at that turn.
_CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
_stamp = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
_SECOND = 10**9


class _Changed(NamedTuple):
    folder: str
    digest: bytes
    kept: Entries
    fresh: Listing


class Scanner:
    def __init__(self, directory: Path, git: Git, is_secret: Callable[[str], bool], own_folder: Path) -> None:
        self._directory = directory
        self._git = git
        self._is_secret = is_secret
        self._own_folder = str(own_folder)
        self._notices: Notices | None = None

    def only(self, paths: list[str]) -> Snapshot:
        """A file, even an ignored one, and then the folders above it."""
        snapshot = Snapshot()
        with self._git.saving() as save:
            for path in paths:
                why_not = SECRET if path == paths[0] and self._is_secret(path) else ""
                version = version_at(f"{self._directory}/{path}", save, why_not)
                snapshot.put(path.rpartition("/")[0], {path: (None, tuple(version))})
        return snapshot

    def start_afresh(self) -> None:
        """Trust no notice from before: none comes for what another machine does to a shared folder."""
        if self._notices:
            self._notices.unchanged.clear()

    def everything(self, known: Snapshot, judge_again: bool = False) -> Snapshot:
        """A path that is known stays ignored, or not, unless `judge_again` is set."""
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(self._directory):
            raise Unavailable("the working directory is, or holds, your home folder")
        if self._notices is None and len(known.folders) >= WATCHED_FROM:
            self._notices = Notices()
        began = time.time_ns()
        snapshot, changed, reasons = self._walk(known, judge_again)
        sizes = (s.st_size for each in changed for path, s in each.fresh.items() if not reasons[path])
        if sum(size for size in sizes if size <= MAX_FILE_BYTES) > MAX_BYTES:
            raise TooLarge(f"the working directory holds more than {MAX_BYTES // 2**30} GB")
        with self._git.saving() as save:
            for folder, digest, entries, fresh in changed:
                for path, status in fresh.items():
                    place, why_not = f"{self._directory}/{path}", reasons[path]
                    version = uncovered(status, why_not) if why_not else read_version(place, status, save)
                    # A file can change again within one tick of its clock, and keep its stamp.
                    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
                    settled = status.st_ctime_ns < began - tick
                    entries[path] = _stamp(status) if settled else None, tuple(version)
                    digest = digest if settled else b""
                snapshot.put(folder, entries, digest)
        return snapshot

    def _walk(self, known: Snapshot, judge_again: bool) -> tuple[Snapshot, list[_Changed], dict[str, str]]:
        """The folders that are as they were; the others; and why each fresh path has no copy, if so.

        It goes level by level, so that git is asked once a level, and an ignored folder is never entered.
        """
        same, changed, reasons = Snapshot(), list[_Changed](), dict[str, str]()
        level, count = [""], 0
        if self._notices:
            self._notices.catch_up()
        while level:
            below, unjudged = list[str](), Listing()
            for folder in level:
                before = None if judge_again else known.folders.get(folder)
                digest, listing = self._look(folder, before)
                count += len(listing)
                if count > MAX_FILES:
                    raise TooLarge(f"the working directory holds more than {MAX_FILES:,} files")
                if before and before[0] == digest:
                    same.folders[folder] = before
                    below += before[1]
                    continue
                kept, fresh = self._sort(folder, listing, known.entries(folder) if before else {})
                changed.append(_Changed(folder, digest, kept, fresh))
                unjudged |= fresh
            reasons |= self._judge(unjudged, known, judge_again)
            level = below + [p for p, s in unjudged.items() if stat.S_ISDIR(s.st_mode) and not reasons[p]]
        return same, changed, reasons

    def _look(self, folder: str, before: Folder | None) -> tuple[bytes, Listing]:
        notices = self._notices
        if notices is None or before is None:
            return self._list(folder)
        if not before[2] and notices.unchanged.get(folder) == before[0]:
            return before[0], {}
        notable = {path: Version(*fields) for path, fields in before[2].items()}
        # A write through a hard link is announced only in that link's folder.
        if notices.unchanged.get(folder) == before[0] and not any(v.shared_inode for v in notable.values()):
            return before[0], {}
        places = [folder, *(path for path, version in notable.items() if version.is_folder)]
        watched = all(notices.watch(f"{self._directory}/{place}", folder) for place in places)
        digest, listing = self._list(folder)
        if watched:
            notices.unchanged[folder] = digest
        return digest, listing

    def _list(self, folder: str) -> tuple[bytes, Listing]:
        """By name. Nearly all of a scan's time goes here."""
        listing: Listing = {}
        try:
            entries = list(os.scandir(f"{self._directory}/{folder}"))
        except (FileNotFoundError, NotADirectoryError):
            entries = []
        for entry in entries:
            try:
                listing[entry.name] = entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
        stamps = marshal.dumps([*listing, *map(_stamp, listing.values())], 2)
        return hashlib.sha1(stamps, usedforsecurity=False).digest(), listing

    def _sort(self, folder: str, listing: Listing, known: Entries) -> tuple[Entries, Listing]:
        """By path, the files that are as they were, and all else."""
        prefix, kept, fresh = f"{folder}/" if folder else "", Entries(), Listing()
        for name, status in listing.items():
            entry = known.get(path := prefix + name)
            if entry and entry[0] == _stamp(status) and not (entry[1][2] or stat.S_ISDIR(status.st_mode)):
                kept[path] = entry
            elif name not in _CACHES and f"{self._directory}/{path}" != self._own_folder:
                fresh[path] = status
        return kept, fresh

    def _judge(self, listing: Listing, known: Snapshot, again: bool) -> dict[str, str]:
        new = {path for path in listing if again or not known.version(path).mode}
        ignored = self._git.ignored(self._directory, new) if new else set()
        # Undoing the move of what has no copy would delete it, and put nothing back.
        moved = {each.content: each.uncovered for each in known.uncovered().values()} if new else {}
        reasons = {}
        for path, status in listing.items():
            is_folder, earlier = stat.S_ISDIR(status.st_mode), known.version(path)
            if path.rpartition("/")[2] in _VERSION_CONTROL:
                reasons[path] = VERSION_CONTROL
            elif is_folder and not os.access(f"{self._directory}/{path}", os.R_OK | os.X_OK):
                reasons[path] = "unreadable"
            elif path not in new:
                reasons[path] = earlier.uncovered if earlier.uncovered in (IGNORED, SECRET) else ""
            elif self._is_secret(path + "/" * is_folder):
                reasons[path] = SECRET
            elif path in ignored:
                reasons[path] = IGNORED
            else:
                reasons[path] = "" if earlier.mode else moved.get(uncovered(status, "").content, "")
        return reasons
