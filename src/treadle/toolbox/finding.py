"""Listing and searching files."""

import codecs
import fnmatch
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from treadle import Retry, UsageError, tool
from treadle.secrets import safe_environment
from treadle.toolbox.decoding import decode_text
from treadle.toolbox.workspace import (
    explained,
    has_secret_name,
    holds_private_key,
    locate,
    read_bytes,
    unix_newlines,
)

MAX_NAMES = 200
MAX_MATCHES = 50
MAX_PATTERN = 1_000
LINE_CHARACTERS = 200
SEARCH_SECONDS = 20

_BLOCK = 16_384
_GLANCE = 65_536
_CLUTTER = {"node_modules", "__pycache__", "venv", "site-packages"}
_GIT_FILES = (
    # A repository's own settings can name programs to run. These options keep them from running.
    *("-c", "core.fsmonitor=false", "-c", "safe.bareRepository=explicit"),
    *("ls-files", "-z", "--cached", "--others", "--exclude-standard"),
)


@tool(read_only=True)
def list_files(path: str = ".") -> str:
    """List the files in a folder."""
    folder, pattern = _folder_and_pattern(path)
    with explained(path):
        if pattern or folder.is_file():
            names = list(_files(folder, pattern))
        else:
            with os.scandir(folder) as entries:
                names = sorted(entry.name + "/" * os.path.isdir(entry) for entry in entries)
    if not names:
        return f"There are no files in {path}."
    if len(names) > MAX_NAMES:
        names[MAX_NAMES:] = [f"[{len(names) - MAX_NAMES} more. Narrow the path, as in folder/a*.txt.]"]
    return "\n".join(names)


@tool(read_only=True)
def search_files(pattern: str, path: str = ".") -> str:
    """Find text inside files and notes."""
    matches = _matcher(pattern)
    deadline = time.monotonic() + SEARCH_SECONDS
    found: dict[tuple[str, int], str] = {}
    with explained(path):
        for name, first_line, block in _blocks(_files(*_folder_and_pattern(path))):
            if time.monotonic() > deadline:
                return "\n".join(
                    [*found.values(), f"[Out of time at {name}. Narrow the pattern or the path.]"]
                )
            if not matches(block) or has_secret_name(os.path.abspath(name)):
                continue
            for number, line in enumerate(block.split("\n"), first_line):
                if (name, number) in found or not matches(line):
                    continue
                if len(found) == MAX_MATCHES:
                    return "\n".join([*found.values(), "[There are more. Narrow the pattern or the path.]"])
                found[name, number] = f"{name}:{number}: {_excerpt(line.strip(), matches)}"
    nothing = f"No match for {pattern}. Ignored, binary and secret files were not searched."
    return "\n".join(found.values()) or nothing


def _blocks(names: Iterable[str]) -> Iterator[tuple[str, int, str]]:
    """The files' text, with its first line's number, in pieces that no pattern can take long over."""
    for name in names:
        text = _searchable(name)
        start, number = 0, 1
        while len(text) - start > _BLOCK:
            end = text.rfind("\n", start, start + _BLOCK)
            if end < 0:  # Pieces of one long line overlap, so that no match falls between two.
                yield name, number, text[start : start + _BLOCK]
                start += _BLOCK - MAX_PATTERN
            else:
                yield name, number, text[start:end]
                start, number = end + 1, number + text.count("\n", start, end + 1)
        yield name, number, text[start:]


def _searchable(name: str) -> str:
    """A file's text, or none if it holds a key or is binary, huge, unreadable or a link."""
    try:
        data = read_bytes(name, name, _GLANCE)
        # Most of a tree's bytes are often in binary files, so these are not read to the end.
        if b"\0" in data and not data.startswith((codecs.BOM_LE, codecs.BOM_BE, codecs.BOM_UTF32_BE)):
            return ""
        if len(data) == _GLANCE:
            data = read_bytes(name, name)
        # Most source is ASCII, and calling the decoder for it would nearly double the time.
        text = data.decode() if data.isascii() and b"\0" not in data else decode_text(data)
    except (Retry, UsageError):
        return ""
    return "" if holds_private_key(text) else unix_newlines(text)


def _matcher(pattern: str) -> Callable[[str], bool]:
    """A test for the pattern in any case, both as plain text and, if it is one, as a regular expression."""
    # Pydantic's engine is Rust's, which takes linear time. Python's can take years, and cannot be stopped.
    from pydantic_core import SchemaError, SchemaValidator, core_schema

    if not 0 < len(pattern) <= MAX_PATTERN or "\n" in pattern:
        raise Retry(f"The pattern must be one line, of 1 to {MAX_PATTERN} characters.")

    def compiled(expression: str) -> SchemaValidator:
        return SchemaValidator(core_schema.str_schema(pattern=f"(?im){expression}"))

    literal = re.escape(pattern)
    try:
        # Read as expressions, "a || b" and "$" would match every line, and "c++" every c.
        if pattern == ".*" or not ("++" in pattern or compiled(pattern).isinstance_python("")):
            return compiled(f"{literal}|{pattern}").isinstance_python
    except SchemaError:
        if re.search(r"\(\?<?[=!]|\\[1-9]", pattern):
            raise Retry("Patterns cannot use look-around or backreferences.") from None
    return compiled(literal).isinstance_python


def _excerpt(line: str, matches: Callable[[str], bool]) -> str:
    """The line or, if it is long, the stretch that holds the match."""
    if len(line) <= LINE_CHARACTERS:
        return line
    starts = range(0, len(line), LINE_CHARACTERS // 2)
    start = next((at for at in starts if matches(line[at : at + LINE_CHARACTERS])), 0)
    end = start + LINE_CHARACTERS
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))


def _folder_and_pattern(path: str) -> tuple[Path, str]:
    """Split "src/*.py" at its first wildcard, unless there is a file of that very name."""
    wild = None if os.path.lexists(path) else re.fullmatch(r"([^*?]*/)?([^/]*[*?].*)", path)
    return (locate(wild[1] or "."), wild[2]) if wild else (locate(path or "."), "")


def _files(top: Path, pattern: str) -> Iterator[str]:
    """The files under `top` that are worth searching, named from the working directory."""
    top.lstat()  # A path that is not there is an error, not an empty list.
    if not top.is_dir():
        yield os.path.relpath(top)
        return
    prefix = "" if top.samefile(".") else os.path.relpath(top) + os.sep
    fits = _glob(pattern or "*").match
    # A pattern that fits only ignored files, as "*.log" may, is meant for those.
    names = [*filter(fits, _names(top))] or filter(fits, _walk(top))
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
            timeout=SEARCH_SECONDS / 2,
        )
    except (OSError, subprocess.TimeoutExpired):
        return []
    return sorted({name.rstrip("/") for name in os.fsdecode(listing.stdout).split("\0")} - {"", "./", "."})


def _walk(top: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _CLUTTER)
        inside = os.path.relpath(folder, top)
        yield from (name if inside == "." else os.path.join(inside, name) for name in sorted(files))
