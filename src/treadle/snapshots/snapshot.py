"""The files of a directory at one moment. Packed by folder, so that an unchanged one costs little."""

from __future__ import annotations

import marshal
import stat
from collections.abc import Iterator
from typing import Any

from treadle.snapshots.versions import Version

Entries = dict[str, tuple[Any, tuple[Any, ...]]]  # by path: its stamp, and the fields of its `Version`
# A digest of the stamps; the folders to enter; what is uncovered, hard-linked or a .gitignore; the entries.
Folder = tuple[bytes, list[str], dict[str, tuple[Any, ...]], bytes]


class Snapshot:
    def __init__(self, folders: dict[str, Folder] | None = None) -> None:
        self.folders = folders or {}
        self._unpacked: dict[str, Entries] = {}

    def put(self, folder: str, entries: Entries, digest: bytes = b"") -> None:
        inner, notable = [], {}
        for path, (_, fields) in entries.items():
            mode, _, uncovered, shared_inode = fields
            if uncovered or shared_inode or path.endswith(".gitignore"):
                notable[path] = fields
            if stat.S_ISDIR(mode) and not uncovered:
                inner.append(path)
        self.folders[folder] = digest, inner, notable, marshal.dumps(entries)
        self._unpacked[folder] = entries

    def entries(self, folder: str) -> Entries:
        if folder not in self._unpacked:
            self._unpacked[folder] = marshal.loads(self.folders[folder][3]) if folder in self.folders else {}
        return self._unpacked[folder]

    def version(self, path: str) -> Version:
        return Version(*self.entries(path.rpartition("/")[0]).get(path, (None, ()))[1])

    def copies(self) -> set[str]:
        return {Version(*fields).copy for each in self.folders for _, fields in self.entries(each).values()}

    def uncovered(self) -> dict[str, Version]:
        return {path: version for path, version in self._notable() if version.uncovered}

    def ignore_rules(self) -> dict[str, str]:
        return {path: version.content for path, version in self._notable() if path.endswith(".gitignore")}

    def _notable(self) -> Iterator[tuple[str, Version]]:
        return (
            (path, Version(*rest)) for folder in self.folders.values() for path, rest in folder[2].items()
        )

    def differences(self, after: Snapshot) -> Iterator[tuple[str, Version, Version]]:
        for folder in self.folders.keys() | after.folders.keys():
            if self.folders.get(folder) == after.folders.get(folder):
                continue
            # What is in a folder that one of them did not look into may have been there all along.
            if any(
                side.version(up).uncovered
                for up in (folder, *folders_above(folder))
                for side in (self, after)
            ):
                continue
            first, second = self.entries(folder), after.entries(folder)
            touched = [path for path, entry in second.items() if first.get(path) != entry]
            for path in (*touched, *(first.keys() - second.keys())):
                old, new = self.version(path), after.version(path)
                if not old.matches(new):
                    yield path, old, new


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
