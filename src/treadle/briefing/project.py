"""The project that the working directory is in, and its AGENTS.md files."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from treadle import UsageError, toolbox
from treadle.folders import config_folder
from treadle.secrets import mask

_NAMES = ("AGENTS.override.md", "AGENTS.md", "CLAUDE.md")  # A folder's first one counts.
_MAX_BYTES = 2**20


def project_folders() -> list[Path]:
    """From the root of the repository down to the working directory. Outside one, only that directory."""
    here = Path.cwd()
    upwards = [here, *here.parents]
    depth = next((at for at, folder in enumerate(upwards) if os.path.exists(folder / ".git")), 0)
    return upwards[depth::-1]


def agents_files() -> dict[Path, str]:
    """The user's own first, and the working directory's last."""
    folders, found = project_folders(), {}
    for folder, within in [(config_folder(), None), *((folder, folders[0]) for folder in folders)]:
        for path in (folder / name for name in _NAMES if os.path.isfile(folder / name)):
            try:
                text = read_text(path, within)
            except UsageError as problem:
                warnings.warn(f"{problem} It is not loaded.", stacklevel=1)
                continue
            if text:
                found[path] = text
                break
    return found


def read_text(path: Path, within: Path | None) -> str:
    """A repository may be a stranger's, so its links must not bring in a file from elsewhere, or a secret."""
    if within and not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(within)):
        raise UsageError(f"{shown(path)} leads out of {within}.")
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {shown(path)}: {error.strerror}.") from None
    if len(data) > _MAX_BYTES:
        raise UsageError(f"{shown(path)} is larger than {_MAX_BYTES // 2**20} MB.")
    text = toolbox.decode_text(data, shown(path))
    if toolbox.looks_secret(str(path), text):
        raise UsageError(f"{shown(path)} looks like a secret.")
    return mask("\n".join(text.splitlines()).strip(), labelled=True)


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(project_folders()[0]) else str(path)
