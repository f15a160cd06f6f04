"""Small questions about paths."""

import os


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def system_path(folder: str) -> list[str]:
    """The entries of PATH in which no confined command can have put a program."""
    return [
        entry
        for entry in os.get_exec_path()
        if os.path.isabs(entry) and not any(is_within(form, folder) for form in forms_of(entry))
    ]


def forms_of(path: str) -> tuple[str, str]:
    return os.path.abspath(path), os.path.realpath(path)


def listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def holds_home(folder: str) -> bool:
    return is_within(os.path.realpath(os.path.expanduser("~")), os.path.realpath(folder))
