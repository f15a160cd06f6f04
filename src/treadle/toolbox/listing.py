"""Listing files: those of one folder, or those that fit a pattern."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from treadle import in_script, tool
from treadle.secrets import safe_environment
from treadle.toolbox.workspace import explained, locate

MAX_NAMES = 200
Failed = Callable[[OSError], None]

_GIT_SECONDS = 10
_CLUTTER = {"node_modules", "__pycache__", "venv", "site-packages"}
_GIT_FILES = (
    # A repository's own settings can name programs to run. These options keep them from running.
    *("-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"),
    *("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
)


@tool(read_only=True)
def list_files(path: str = ".") -> str:
    """List the files in a folder or, for a path like src/*.py, at any depth."""
    folder, pattern = folder_and_pattern(path)
    with explained(path):
        if pattern or folder.is_file():
            names = list(files_under(folder, pattern))
        else:
            with os.scandir(folder) as entries:
                names = sorted(entry.name + "/" * os.path.isdir(entry) for entry in entries)
    if in_script():
        return "\n".join(names)
    if not names:
        return f"There are no files in {path}."
    if len(names) > MAX_NAMES:
        names[MAX_NAMES:] = [f"[{len(names) - MAX_NAMES} more. Narrow the path, as in folder/a*.txt.]"]
    return "\n".join(names)


def folder_and_pattern(path: str) -> tuple[Path, str]:
    """Split "src/*.py" at its first wildcard, unless there is a file of that very name."""
    wild = None if os.path.lexists(path) else re.fullmatch(r"([^*?]*/)?([^/]*[*?].*)", path)
    return (locate(wild[1] or "."), wild[2]) if wild else (locate(path or "."), "")


class Folder(NamedTuple):
    prefix: str  # its path, with a separator at the end; or empty
    entries: dict[str, os.DirEntry[str]]  # all that is in it
    names: list[str]  # the files that are wanted


def files_under(top: Path, pattern: str) -> Iterator[str]:
    """The files under `top` that are worth searching, named from the working directory."""
    top.lstat()  # A path that is not there is an error, not an empty list.
    if not top.is_dir():
        yield os.path.relpath(top)
        return
    yield from (prefix + name for prefix, _, names in folders_under(top, pattern) for name in names)


def folders_under(top: Path, pattern: str, failed: Failed = lambda error: None) -> Iterator[Folder]:
    """The same files, a folder at a time. A folder may come more than once."""
    start = "" if top.samefile(".") else os.path.relpath(top) + os.sep
    fits, found = _glob(pattern).match, False
    # A pattern that fits only ignored files, as "*.log" may, is meant for those.
    for listing in (_in_git, _walk):
        for prefix, entries, names in listing(start, failed):
            if pattern:
                names = [name for name in names if fits(prefix + name, len(start))]
            if names:
                found = True
                yield Folder(prefix, entries, names)
        if found:
            return


def _glob(pattern: str) -> re.Pattern[str]:
    """A wildcard spans folders, and "*.{py,js}" is two patterns."""
    pattern = os.path.normpath(pattern.replace("**/", "*"))
    braces = re.fullmatch(r"([^{]*)\{([^},]*,[^}]*)\}(.*)", pattern)
    each = [braces[1] + choice + braces[3] for choice in braces[2].split(",")] if braces else [pattern]
    return re.compile("|".join(map(fnmatch.translate, each)))


def _in_git(start: str, failed: Failed) -> Iterator[Folder]:
    scanned: dict[str, dict[str, os.DirEntry[str]]] = {}
    top = os.path.realpath(start)
    for folder, group in groupby((name.rpartition("/") for name in _known_to_git(top)), itemgetter(0)):
        prefix = os.path.join(start, *folder.split("/"), "")
        if prefix not in scanned:
            # Git goes by its index, where a folder stays a folder after it is swapped for a link.
            is_real = os.path.realpath(prefix) == os.path.abspath(prefix) and os.path.isdir(prefix or ".")
            scanned[prefix] = _scan(prefix, failed) if is_real else {}
        entries, names = scanned[prefix], []
        for _, _, name in group:
            if name not in entries and entries and os.path.lexists(prefix + name):
                yield Folder(prefix, entries, [name])  # The system spells it with another case or accent.
            elif name in entries and not entries[name].is_dir(follow_symlinks=False):
                names.append(name)
            elif name in entries:  # a submodule, or a repository of its own
                yield from _in_git(prefix + name + os.sep, failed)
        yield Folder(prefix, entries, names)


def _known_to_git(top: str) -> list[str]:
    """The files that git does not ignore. None outside a repository, or inside a folder that it ignores."""
    import shutil
    import subprocess

    git = shutil.which("git")
    if not git or not os.path.isabs(git):  # A relative one was found in the working directory.
        return []
    try:
        listing = subprocess.run(
            [git, *_GIT_FILES],
            cwd=top,
            env={**safe_environment(), "GIT_ALLOW_PROTOCOL": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_GIT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    names = dict.fromkeys(os.fsdecode(listing.stdout).replace("/\0", "\0").split("\0"))
    return sorted(name for name in names if name not in ("", "."))


def _walk(start: str, failed: Failed) -> Iterator[Folder]:
    waiting = [start]
    while waiting:
        entries = _scan(prefix := waiting.pop(), failed)
        folders = {
            name
            for name, entry in entries.items()
            if not entry.is_file(follow_symlinks=False) and os.path.isdir(entry)
        }
        yield Folder(prefix, entries, sorted(entries.keys() - folders))
        for name in sorted(folders - _CLUTTER, reverse=True):
            if not (name.startswith(".") or entries[name].is_symlink()):
                waiting.append(prefix + name + os.sep)


def _scan(prefix: str, failed: Failed) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(prefix or ".") as entries:
            return {entry.name: entry for entry in entries}
    except OSError as error:
        failed(error)
        return {}
