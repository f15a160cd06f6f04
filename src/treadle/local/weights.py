"""From what follows `local:` to a GGUF file on disk.

A model is fetched into a folder of its own, which gets its final name only when it is whole. So an
interrupted first run leaves nothing that looks finished, and a finished one never needs the network.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from treadle.core.errors import UsageError
from treadle.folders import cache_folder
from treadle.local.gguf_files import choose_gguf

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_GGUF = "ggml-org/SmolLM3-3B-GGUF"  # a third of the download, where the hub or its mirror has it
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/[\w.-]+)(?:[:/](?P<pick>.+))?")


def find_weights(spec: str = "") -> Path:
    """The GGUF file for a path or a hub repository, fetched and converted if this is its first use."""
    # The default is never looked for in the working directory, where anyone could have put a folder.
    path = Path(spec).expanduser()
    if spec and path.exists():
        return _on_disk(path.resolve())
    name = _HUB_NAME.fullmatch(spec or DEFAULT_MODEL)
    if name is None or name["repo"].endswith(".gguf"):
        raise UsageError(f"There is no file or folder {spec!r}, nor is it a hub repository like owner/name.")

    def fetch(folder: Path) -> None:
        from treadle.local.hub import download, serves

        ready = not spec and serves(DEFAULT_GGUF)
        download(DEFAULT_GGUF if ready else name["repo"], name["pick"], folder)
        if not any(folder.rglob("*.gguf")):
            _convert(folder, folder)
            for original in folder.glob("*.safetensors"):
                original.unlink()

    return _cached(name["repo"], name[0], fetch)


def _on_disk(path: Path) -> Path:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise UsageError(f"{path} is not a GGUF file. For safetensors, name their folder.")
        return path
    if files := choose_gguf([file.name for file in path.iterdir()], None):
        return _on_disk(path / files[0])
    stamps = [(file.name, file.stat().st_mtime_ns) for file in sorted(path.glob("*.safetensors"))]
    if not stamps:
        raise UsageError(f"{path} holds neither a .gguf nor a .safetensors file.")
    return _cached(path.name, f"{path} {stamps}", lambda folder: _convert(path, folder))


def _cached(label: str, identity: str, fill: Callable[[Path], None]) -> Path:
    digest = hashlib.sha256(os.fsencode(identity)).hexdigest()[:8]
    folder = cache_folder("models") / f"{label.replace('/', '--')}-{digest}"
    if not any(folder.rglob("*.gguf")):
        with _lock(folder.with_name(f"{folder.name}.lock")):
            if not any(folder.rglob("*.gguf")):
                # Kept after an interruption, so that what was downloaded is not fetched again.
                partial = folder.with_name(f"{folder.name}.partial")
                partial.mkdir(exist_ok=True)
                fill(partial)
                shutil.rmtree(folder, ignore_errors=True)
                partial.rename(folder)
    return min(folder.rglob("*.gguf"))


@contextmanager
def _lock(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print("Waiting for another process that is fetching the same model.", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _convert(source: Path, folder: Path) -> None:
    from treadle.local.convert import convert
    from treadle.local.progress import progress_line

    unfinished = folder / "model.unfinished"
    with progress_line("Converting the model for llama.cpp") as show:
        convert(source, unfinished, show)
    unfinished.replace(folder / "model.gguf")
