"""Keeps a call's files as they were when it ended, since the next call may write to the same paths."""

from __future__ import annotations

import os
from collections.abc import Iterable

from treadle.core.attachments import KeptFile
from treadle.core.secrets import mask

MOST_KEPT = 10 * 2**20  # bytes of one file

Path = str | os.PathLike[str]


def kept(files: Path | Iterable[Path]) -> tuple[str, ...]:
    paths = [files] if isinstance(files, str | os.PathLike) else files
    return tuple(path if isinstance(path, KeptFile) else _keep(os.path.realpath(path)) for path in paths)


def _keep(path: str) -> str:
    """The path alone, if the file is not there, is very large, or holds a secret, which no store may have."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MOST_KEPT:
            return path
        with open(path, "rb") as file:
            data = file.read()
    except OSError:
        return path
    text = "" if b"\0" in data[:1024] else data.decode(errors="replace")
    return KeptFile(path, data) if mask(text) == text else path
