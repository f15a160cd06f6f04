"""A git repository of our own, which holds contents and judges what is ignored.

Git gets bytes from us and never reads a working file, so no filter, line-end rule or hook can apply.
"""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_ALWAYS_IGNORED = "node_modules/ .venv/ .tox/"


class Unavailable(Exception):
    """No snapshot can be taken. The message says why, as a clause."""


class TooLarge(Unavailable):
    pass


def content_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(data) + data, usedforsecurity=False).hexdigest()


class Git:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def create(self) -> None:
        if not (self._folder / "info" / "exclude").exists():
            self._run("init", "--quiet", "--bare", "--template=")
            (self._folder / "info").mkdir(exist_ok=True)
            (self._folder / "info" / "exclude").write_text(_ALWAYS_IGNORED.replace(" ", "\n"))

    def ignored(self, directory: Path, paths: Collection[str]) -> set[str]:
        """Those of these paths, under `directory`, that its project's .gitignore files leave out."""
        top = next((up for up in (directory, *directory.parents) if (up / ".git").exists()), directory)
        if top != directory and self._ignored(top, top, [directory.relative_to(top).as_posix()]):
            top = directory  # Otherwise nothing here would be covered.
        return self._ignored(top, directory, paths)

    def _ignored(self, top: Path, directory: Path, paths: Collection[str]) -> set[str]:
        own_rules = top / ".git" / "info" / "exclude"
        found = self._run(
            *("-C", str(directory), f"--work-tree={top}"),
            *("-c", f"core.excludesFile={own_rules if own_rules.is_file() else os.devnull}"),
            *("check-ignore", "--no-index", "--stdin", "-z"),
            given=os.fsencode("".join(f"./{path}\0" for path in paths)),  # A leading colon would be magic.
            fine=(0, 1),
        )
        return {path.removeprefix("./") for path in os.fsdecode(found).split("\0") if path}

    @contextmanager
    def saving(self) -> Iterator[Callable[[bytes], None]]:
        """Gives a function that keeps contents. They are safe once the block has ended."""
        started: list[subprocess.Popen[bytes]] = []

        def save(data: bytes) -> None:
            if not started:
                arguments = ("-c", "core.compression=1", "fast-import", "--quiet", "--depth=0")
                started.append(stack.enter_context(self._start(*arguments)))
            assert started[0].stdin
            started[0].stdin.write(b"blob\ndata %d\n%b\n" % (len(data), data))

        with ExitStack() as stack:
            yield save
            for process in started:
                _finish(process)

    @contextmanager
    def reading(self) -> Iterator[Callable[[str], bytes]]:
        """Gives a function from an id to its contents."""

        def read(id: str) -> bytes:
            assert process.stdin
            assert process.stdout
            process.stdin.write(f"{id}\n".encode())
            process.stdin.flush()
            header = process.stdout.readline().split()
            data: bytes = process.stdout.read(int(header[2]) + 1)[:-1] if len(header) == 3 else b""
            if content_id(data) != id:
                raise Unavailable("its copy is lost or damaged")
            return data

        with self._start("cat-file", "--batch") as process:
            yield read

    def keep_only(self, ids: Collection[str]) -> None:
        objects = self._folder / "objects"
        listing = self._run("cat-file", "--batch-all-objects", "--batch-check=%(objectname)")
        present = listing.decode().split()
        kept = [id for id in present if id in ids]
        if len(kept) == len(present):
            return
        given = "".join(f"{id}\n" for id in kept).encode()
        pack = self._run("pack-objects", "--quiet", "--window=0", str(objects / "pack" / "pack"), given=given)
        for file in list(objects.glob("*/*")):
            if file.stem != f"pack-{pack.decode().strip()}":
                file.unlink()

    def _run(self, *arguments: str, given: bytes = b"", fine: tuple[int, ...] = (0,)) -> bytes:
        with self._start(*arguments) as process:
            return _finish(process, given, fine)

    def _start(self, *arguments: str) -> subprocess.Popen[bytes]:
        program = shutil.which("git")
        if not program or not os.path.isabs(program):  # A relative one was found in the working directory.
            raise Unavailable("git is not installed")
        # With no HOME and none of the user's GIT_ variables, none of their settings apply.
        environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
        return subprocess.Popen(
            [program, *arguments],
            env=environment | {"GIT_DIR": str(self._folder), "GIT_CONFIG_NOSYSTEM": "1"},
            cwd=self._folder.parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for us to act on.
        )


def _finish(process: subprocess.Popen[bytes], given: bytes = b"", fine: tuple[int, ...] = (0,)) -> bytes:
    output, errors = process.communicate(given)
    if process.returncode not in fine:
        raise Unavailable(f"git failed ({errors.decode(errors='replace').strip()[:200]})")
    return output
