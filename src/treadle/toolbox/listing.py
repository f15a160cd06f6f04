"""Listing files: those of one folder, or those that fit a pattern."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from treadle import in_script, tool
from treadle.secrets import safe_environment
from treadle.toolbox.workspace import explained, locate

MAX_NAMES = 200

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


def files_under(top: Path, pattern: str, failed: Callable[[OSError], None] | None = None) -> Iterator[str]:
    """The files under `top` that are worth searching, named from the working directory."""
    top.lstat()  # A path that is not there is an error, not an empty list.
    if not top.is_dir():
        yield os.path.relpath(top)
        return
    prefix = "" if top.samefile(".") else os.path.relpath(top) + os.sep
    fits = _glob(pattern or "*").match
    # A pattern that fits only ignored files, as "*.log" may, is meant for those.
    names = [*filter(fits, _names(top))] or filter(fits, _walk(top, failed))
    yield from (prefix + name for name in names)


def _glob(pattern: str) -> re.Pattern[str]:
    """A wildcard spans folders, and "*.{py,js}" is two patterns."""
    pattern = os.path.normpath(pattern.replace("**/", "*"))
    braces = re.fullmatch(r"([^{]*)\{([^},]*,[^}]*)\}(.*)", pattern)
    each = [braces[1] + choice + braces[3] for choice in braces[2].split(",")] if braces else [pattern]
    return re.compile("|".join(map(fnmatch.translate, each)))


def _names(top: Path) -> Iterator[str]:
    known = _known_to_git(top)
    real_folders: dict[str, bool] = {}
    for name in known:
        # Git goes by its index, where a folder stays a folder after it is swapped for a link to elsewhere.
        folder = os.path.dirname(name)
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(top / folder) == str(top / folder)
        path = os.path.join(top, name)
        if not real_folders[folder] or not os.path.lexists(path):
            continue
        if os.path.isdir(path) and not os.path.islink(path):  # a submodule, or a repository of its own
            yield from (os.path.join(name, inner) for inner in _names(Path(path)))
        else:
            yield name


def _known_to_git(top: Path) -> list[str]:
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
    return sorted({name.rstrip("/") for name in os.fsdecode(listing.stdout).split("\0")} - {"", "./", "."})


def _walk(top: Path, failed: Callable[[OSError], None] | None) -> Iterator[str]:
    for folder, folders, files in os.walk(top, onerror=failed):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _CLUTTER)
        inside = os.path.relpath(folder, top)
        yield from (name if inside == "." else os.path.join(inside, name) for name in sorted(files))
