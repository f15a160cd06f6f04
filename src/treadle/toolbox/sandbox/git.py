"""Asking git about a repository, and what a confined git is shown in place of its own files."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from treadle import redact
from treadle.secrets import safe_environment
from treadle.toolbox.sandbox.paths import is_within, system_path

# A repository's settings can name programs to run.
_SETTINGS = ("safe.bareRepository=explicit", "core.fsmonitor=false")


def git(folder: str, repository: str, *arguments: str, **variables: str) -> str:
    """Its output, or nothing if it fails. No program in the working directory, `folder`, is run."""
    program = shutil.which("git", path=os.pathsep.join(system_path(folder)))
    if program is None:
        return ""
    done = subprocess.run(
        [program, *(word for setting in _SETTINGS for word in ("-c", setting)), "-C", repository, *arguments],
        env=safe_environment() | {"GIT_LITERAL_PATHSPECS": "1", "GIT_ALLOW_PROTOCOL": ""} | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=20,
    )
    return "" if done.returncode else os.fsdecode(done.stdout)


def index_without(hidden: Collection[str], folder: str, top: str) -> Iterator[tuple[str, bytes]]:
    """One that has git pass over hidden files. A tracked `.npmrc` would otherwise make `git diff` fail."""
    names = [path for path in hidden if is_within(path, top)]
    tracked = git(folder, top, "ls-files", "-z", "--", *names).split("\0")[:-1] if names else []
    if tracked:
        index = os.path.join(top, git(folder, top, "rev-parse", "--git-path", "index").removesuffix("\n"))
        with tempfile.TemporaryDirectory() as scratch:
            copy = shutil.copyfile(index, os.path.join(scratch, "index"))
            quietly = ("-c", "core.splitIndex=false", "-c", f"core.hooksPath={os.devnull}")
            git(folder, top, *quietly, "update-index", "--skip-worktree", "--", *tracked, GIT_INDEX_FILE=copy)
            data = Path(copy).read_bytes()
        yield os.path.realpath(index), data


def settings_without_passwords(git_folders: Iterable[str]) -> Iterator[tuple[str, bytes]]:
    """Git needs its settings, in which a remote's address may hold a token."""
    for folder in git_folders:
        with suppress(OSError):
            text = (path := Path(folder, "config")).read_text(errors="replace")
            if redact(text) != text:
                yield str(path), redact(text).encode()
