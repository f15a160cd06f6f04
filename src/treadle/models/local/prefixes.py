"""Keep the engine's work on the instructions and tools on disk, so that the next start does not repeat it."""

from __future__ import annotations

import hashlib
import os
import secrets
from contextlib import suppress
from functools import partial
from pathlib import Path

from treadle.core.effects import Flow, Invoke
from treadle.core.errors import Failure
from treadle.folders import cache_folder
from treadle.models.server import Server

MOST_BYTES = 2**30  # The default model takes 0.2 MB a token.

_loaded: set[Path] = set()  # The engine keeps these in memory from now on.


def load_prefix(server: Server, prefix: str) -> Flow[None]:
    """Only ever a saving: if the file is damaged or the disk is full, the prompt is read as usual."""
    with suppress(Failure, OSError):
        path: Path = yield Invoke(partial(_path_for, server, prefix))
        if path in _loaded:
            return
        _loaded.add(path)
        with suppress(Failure, OSError):
            yield Invoke(partial(os.utime, path))
            yield from server.fetch("/slots/0?action=restore", {"filename": path.name})
            return
        read = yield from server.fetch("/completion", {"prompt": prefix, "n_predict": 1})
        draft = path.with_name(secrets.token_hex(8))
        saved = yield from server.fetch("/slots/0?action=save", {"filename": draft.name})
        # Another thread's conversation may have taken the engine in between.
        yield Invoke(
            partial(_keep, draft, path) if saved["n_saved"] == read["tokens_evaluated"] else draft.unlink
        )


def _path_for(server: Server, prefix: str) -> Path:
    weights = Path(server.facts.get("model_path", ""))
    identity = f"{weights} {weights.stat().st_mtime_ns} {prefix}"
    return cache_folder("prompts") / hashlib.sha256(identity.encode(errors="replace")).hexdigest()


def _keep(draft: Path, path: Path) -> None:
    draft.chmod(0o600)
    draft.replace(path)
    total = 0
    for file in sorted(path.parent.iterdir(), key=lambda file: -file.stat().st_mtime_ns):
        total += file.stat().st_size
        if total > MOST_BYTES:
            file.unlink(missing_ok=True)
