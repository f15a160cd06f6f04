"""Linux's word on which folders have changed, so that a turn's later snapshots need not list the others."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
import weakref
from contextlib import suppress

_ANY_CHANGE = 0xFCE  # inotify's modify, attrib, close_write, create, and its moves and deletes
_LOST = 0x6C00  # delete_self, move_self, unmount and overflow
_OF_A_FOLDER, _MOVED_OR_DELETED = 0x40000000, 0x2C0
_EVENT = struct.Struct("iIII")


class Notices:
    """Where it cannot watch, no folder is known to be unchanged, and each is listed."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._folders: dict[int, str] = {}
        self.unchanged: dict[str, bytes] = {}  # by folder, the digest that it had when it was listed
        if sys.platform == "linux":
            self._library = ctypes.CDLL(None)
            self._descriptor = self._library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor >= 0:
            weakref.finalize(self, os.close, self._descriptor)

    def watch(self, place: str, folder: str) -> bool:
        """From now on, a change at this place counts as one to `folder`."""
        if self._descriptor < 0:
            return False
        number: int = self._library.inotify_add_watch(self._descriptor, os.fsencode(place), _ANY_CHANGE)
        self._folders[number] = folder
        return number >= 0

    def catch_up(self) -> None:
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events, at = os.read(self._descriptor, 2**20), 0
                while at < len(events):
                    number, kinds, _, length = _EVENT.unpack_from(events, at)
                    at += _EVENT.size + length
                    self.unchanged.pop(self._folders.get(number, ""), None)
                    # A watch stays with its folder, so a name may now be that of another.
                    if kinds & _LOST or (kinds & _OF_A_FOLDER and kinds & _MOVED_OR_DELETED):
                        self.unchanged.clear()
