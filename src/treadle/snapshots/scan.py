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

from treadle.snapshots.git import Git, TooLarge, Unavailable
from treadle.snapshots.snapshot import Entries, Snapshot
from treadle.snapshots.versions import IGNORED, MAX_FILE_BYTES, SECRET, read_version, uncovered, version_at

MAX_FILES = 100_000
MAX_BYTES = 2**30

Listing = dict[str, os.stat_result]

_VERSION_CONTROL = {".git", ".hg", ".svn", ".jj"}
_stamp = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
_SECOND = 10**9


class Scanner:
    def __init__(self, directory: Path, git: Git, is_secret: Callable[[str], bool], own_folder: Path) -> None:
        self._directory = directory
        self._git = git
        self._is_secret = is_secret
        self._own_folder = str(own_folder)

    def only(self, paths: list[str]) -> Snapshot:
        """A file that a call names is covered even if it is ignored, and however large the directory."""
        snapshot = Snapshot()
        with self._git.saving() as save:
            for path in paths:
                version = version_at(f"{self._directory}/{path}", save, SECRET * self._is_secret(path))
                snapshot.put(path.rpartition("/")[0], {path: (None, version)})
        return snapshot

    def everything(self, known: Snapshot, judge_again: bool = False) -> Snapshot:
        """A path that is known stays ignored, or not, unless `judge_again` is set."""
        if Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(self._directory):
            raise Unavailable("the working directory is, or holds, your home folder")
        began = time.time_ns()
        snapshot, changed, reasons = self._walk(known, judge_again)
        sizes = (
            status.st_size
            for _, listing in changed.values()
            for path, status in listing.items()
            if not reasons[path] and status.st_size <= MAX_FILE_BYTES
        )
        if sum(sizes) > MAX_BYTES:
            raise TooLarge(f"the working directory holds more than {MAX_BYTES // 2**30} GB")
        with self._git.saving() as save:
            for folder, (digest, listing) in changed.items():
                entries: Entries = {}
                for path, status in listing.items():
                    stamp, version = known.entries(folder).get(path, (None, None))
                    if reasons[path]:
                        version = uncovered(status, reasons[path])
                    elif version is None or version.uncovered or stamp != _stamp(status):
                        version = read_version(f"{self._directory}/{path}", status, save)
                    # A file can change again within one tick of its clock, and keep its stamp.
                    tick = _SECOND // 50 if status.st_ctime_ns % _SECOND else 2 * _SECOND
                    entries[path] = _stamp(status) if status.st_ctime_ns < began - tick else None, version
                snapshot.put(folder, entries, digest if all(stamp for stamp, _ in entries.values()) else b"")
        return snapshot

    def _walk(
        self, known: Snapshot, judge_again: bool
    ) -> tuple[Snapshot, dict[str, tuple[bytes, Listing]], dict[str, str]]:
        """The folders that are as they were; the others; and why each path in those has no copy, if so.

        It goes level by level, so that git is asked once a level, and an ignored folder is never entered.
        """
        same, changed, reasons = Snapshot(), dict[str, tuple[bytes, Listing]](), dict[str, str]()
        level, count = [""], 0
        while level:
            below, unjudged = list[str](), Listing()
            for folder in level:
                digest, listing = self._list(folder)
                count += len(listing)
                if count > MAX_FILES:
                    raise TooLarge(f"the working directory holds more than {MAX_FILES:,} files")
                if not judge_again and folder in known.folders and known.folders[folder][0] == digest:
                    same.folders[folder] = known.folders[folder]
                    below += known.folders[folder][1]
                else:
                    changed[folder] = digest, self._by_path(folder, listing)
                    unjudged |= changed[folder][1]
            reasons |= self._judge(unjudged, known, judge_again)
            level = below + [p for p, s in unjudged.items() if stat.S_ISDIR(s.st_mode) and not reasons[p]]
        return same, changed, reasons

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

    def _by_path(self, folder: str, listing: Listing) -> Listing:
        prefix = f"{folder}/" if folder else ""
        return {
            prefix + name: status
            for name, status in listing.items()
            if name not in _VERSION_CONTROL and f"{self._directory}/{prefix}{name}" != self._own_folder
        }

    def _judge(self, listing: Listing, known: Snapshot, again: bool) -> dict[str, str]:
        new = {path for path in listing if again or not known.version(path).mode}
        ignored = self._git.ignored(self._directory, new) if new else set()
        # Undoing the move of what has no copy would delete it, and put nothing back.
        moved = {each.content: each.uncovered for each in known.uncovered().values()} if new else {}
        reasons = {}
        for path, status in listing.items():
            is_folder, earlier = stat.S_ISDIR(status.st_mode), known.version(path)
            if is_folder and not os.access(f"{self._directory}/{path}", os.R_OK | os.X_OK):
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
