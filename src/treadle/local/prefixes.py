"""Keep the engine's work on the start of a prompt on disk, so that the next process does not repeat it.

It is only ever a saving: if a file is damaged or the disk is full, the prompt is read as usual.
"""

from __future__ import annotations

import hashlib
import os
import secrets
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

from treadle.core.effects import Flow, Invoke
from treadle.core.errors import Failure
from treadle.folders import cache_folder
from treadle.local.progress import progress_line
from treadle.models.selfhosted.llamacpp import LlamaCppCompleter

MOST_BYTES = 750_000_000  # of each kind. The default model takes 74 kB a token.
# What every agent shares takes minutes to read again, and one agent's own start seconds. So each kind of
# file has a suffix, and only pushes out its like.
_SHARED, _OWN = "", ".own"
_PIECE = 600  # characters that are read between two reports of progress
_WORTH_A_REPORT = 2500  # characters


class CachingCompleter(LlamaCppCompleter):
    def preload(self, prefixes: Sequence[str]) -> Flow[None]:
        loaded: set[str] = self.server.facts.setdefault(__name__, set())
        read, unread = "", list[tuple[str, str]]()
        for prefix in reversed(prefixes):
            kind = _SHARED if prefix == prefixes[0] else _OWN
            if prefix in loaded or (yield from self._restore(prefix, kind, in_use=bool(loaded))):
                read = prefix
                break
            unread.insert(0, (prefix, kind))
        for prefix, kind in unread:
            tokens = yield from self._go_through(prefix, len(read))
            with suppress(Failure, OSError):
                yield from self._save(prefix, kind, tokens)
            read = prefix
        loaded.update(prefixes)

    def recall(self, question: str, ask: Flow[bool]) -> Flow[bool]:
        return super().recall(question, self._recall_from_disk(question, ask))

    def _recall_from_disk(self, question: str, ask: Flow[bool]) -> Flow[bool]:
        with suppress(OSError, KeyError):
            return {b"yes": True, b"no": False}[(yield Invoke(lambda: self._path(question).read_bytes()))]
        answer = yield from ask
        with suppress(OSError):
            yield Invoke(lambda: self._path(question).write_bytes(b"yes" if answer else b"no"))
        return answer

    def _restore(self, prefix: str, kind: str, in_use: bool) -> Flow[bool]:
        with suppress(Failure, OSError):
            path: Path = yield Invoke(partial(self._path, prefix, kind))
            yield Invoke(partial(os.utime, path))
            if in_use:  # The engine sets a prompt aside for an unlike one, but a file would overwrite it.
                yield from self.server.fetch("/completion", {"prompt": ".", "n_predict": 1})
            yield from self.server.fetch("/slots/0?action=restore", {"filename": path.name})
            return True
        return False

    def _go_through(self, prefix: str, start: int) -> Flow[int]:
        """Gives the number of its tokens."""
        long = len(prefix) - start > _WORTH_A_REPORT
        ends = [*range(start + _PIECE, len(prefix), _PIECE), len(prefix)] if long else [len(prefix)]
        with progress_line("Reading the model's guidance (once)") if long else nullcontext() as show:
            for end in ends:
                reply = yield from self.server.fetch("/completion", {"prompt": prefix[:end], "n_predict": 1})
                if show:
                    show((end - start) / (len(prefix) - start))
        return int(reply["tokens_evaluated"])

    def _save(self, prefix: str, kind: str, tokens: int) -> Flow[None]:
        path: Path = yield Invoke(partial(self._path, prefix, kind))
        draft = path.with_stem(secrets.token_hex(8))
        saved = yield from self.server.fetch("/slots/0?action=save", {"filename": draft.name})
        # Another thread's conversation may have taken the engine in between.
        yield Invoke(partial(_keep, draft, path) if saved["n_saved"] == tokens else draft.unlink)

    def _path(self, text: str, kind: str = _SHARED) -> Path:
        weights = Path(self.server.facts.get("model_path", ""))
        identity = f"{weights} {weights.stat().st_mtime_ns} {text}"
        digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
        return cache_folder("prompts") / f"{digest}{kind}"


def _keep(draft: Path, path: Path) -> None:
    draft.chmod(0o600)
    draft.replace(path)
    total, alike = 0, [file for file in path.parent.iterdir() if file.suffix == path.suffix]
    for file in sorted(alike, key=lambda file: -file.stat().st_mtime_ns):
        size = file.stat().st_size
        total += size
        if total > MOST_BYTES and size > len(b"yes"):  # A verdict on a tool takes no room.
            file.unlink(missing_ok=True)
