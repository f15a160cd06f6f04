"""A mount can guard only what exists. This deals with what a command might create."""

import os
import stat
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from treadle.toolbox.sandbox.paths import is_within
from treadle.toolbox.sandbox.survey import Survey

SUFFIX = ".untrusted"


@contextmanager
def cleared_up(folder: str, survey: Callable[[bool], Survey], notes: list[str]) -> Iterator[Survey]:
    """Afterwards, whatever is in a trusted place and was not there before is renamed."""
    with _placeholder(os.path.join(folder, ".git")):
        before = survey(False)
        known = {_identity(path) for path in before.trusted}
        try:
            yield before
        finally:
            after = survey(True)
            while sum(map(_open_up, after.unlisted - before.unlisted)):  # Locked, to hide what is in it.
                after = survey(True)
            for path in sorted(before.trusted | after.trusted):
                if (identity := _identity(path)) and identity not in known:
                    notes.append(f"[{_set_aside(path, folder)}]")


@contextmanager
def _placeholder(path: str) -> Iterator[None]:
    """An empty `.git`, which git passes over, for as long as any command has it mounted."""
    import fcntl

    with suppress(OSError):  # There is one, or nothing can be made here.
        os.mkdir(path)
    if not os.path.isdir(path):
        yield
        return
    handle = os.open(path, os.O_RDONLY)
    try:
        with suppress(OSError):  # Not every file system has locks.
            fcntl.flock(handle, fcntl.LOCK_SH)
        yield
    finally:
        with suppress(OSError):  # Another command has it, or it is a real one.
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.rmdir(path)
        os.close(handle)


def _identity(path: str) -> tuple[object, ...] | None:
    """By its name and folder: a command can move the folder, but cannot replace what is mounted."""
    if not os.path.lexists(path):
        return None
    folder, name = os.path.split(path)
    status = os.stat(folder)
    return name, status.st_dev, status.st_ino, os.path.islink(path) and os.readlink(path)


def _open_up(folder: str) -> bool:
    """Whether that changed anything."""
    with suppress(OSError):
        mode = os.stat(folder).st_mode
        os.chmod(folder, mode | stat.S_IRWXU)
        return os.stat(folder).st_mode != mode
    return False


def _set_aside(path: str, folder: str) -> str:
    while not is_within(os.path.realpath(os.path.dirname(path)), folder):  # It is the link that must go.
        path = os.path.dirname(path)
    aside = path + SUFFIX
    while os.path.lexists(aside):
        aside += SUFFIX
    _open_up(os.path.dirname(path))
    os.rename(path, aside)
    message = (
        f"{os.path.relpath(path, folder)} appeared while a command ran in the sandbox. Other programs would "
        f"run or obey it, so it is now {os.path.relpath(aside, folder)}."
    )
    warnings.warn(message, stacklevel=1)
    return message
