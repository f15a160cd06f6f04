"""The files of a directory at one moment. Packed by folder, so that an unchanged one costs little."""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from typing import Any

from treadle.snapshots.versions import ABSENT, Version

Entries = dict[str, tuple[Any, Version]]  # by path: a stamp that changes when it does, and what is there
# A digest of the stamps; the folders to enter; the fields of what is uncovered or a .gitignore; the entries.
Folder = tuple[bytes, list[str], dict[str, tuple[Any, ...]], bytes]


class Snapshot:
    def __init__(self, folders: dict[str, Folder] | None = None) -> None:
        self.folders = folders or {}
        self._unpacked: dict[str, Entries] = {}

    def put(self, folder: str, entries: Entries, digest: bytes = b"") -> None:
        inner = [
            path for path, (_, version) in entries.items() if version.is_folder and not version.uncovered
        ]
        plain = {path: (stamp, tuple(version)) for path, (stamp, version) in entries.items()}
        notable = {
            path: tuple(version)
            for path, (_, version) in entries.items()
            if version.uncovered or path.endswith(".gitignore")
        }
        self.folders[folder] = digest, inner, notable, marshal.dumps(plain)

    def entries(self, folder: str) -> Entries:
        if folder not in self._unpacked:
            plain = marshal.loads(self.folders[folder][3]) if folder in self.folders else {}
            self._unpacked[folder] = {path: (stamp, Version(*rest)) for path, (stamp, rest) in plain.items()}
        return self._unpacked[folder]

    def version(self, path: str) -> Version:
        return self.entries(path.rpartition("/")[0]).get(path, (None, ABSENT))[1]

    def copies(self) -> set[str]:
        return {version.copy for folder in self.folders for _, version in self.entries(folder).values()}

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
            for path in self.entries(folder).keys() | after.entries(folder).keys():
                old, new = self.version(path), after.version(path)
                if not old.matches(new):
                    yield path, old, new


def folders_above(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path
