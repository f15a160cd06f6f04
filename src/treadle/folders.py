"""Where Treadle keeps its files."""

import os
from pathlib import Path

from platformdirs import PlatformDirs

_USUAL = PlatformDirs("treadle", appauthor=False)


def config_folder() -> Path:
    return _USUAL.user_config_path


def data_folder() -> Path:
    return _USUAL.user_data_path


def cache_folder(name: str) -> Path:
    """A folder for things that can be made again. It is created, for its owner alone."""
    folder = Path(os.environ.get("TREADLE_CACHE_DIR") or _USUAL.user_cache_path, name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder
