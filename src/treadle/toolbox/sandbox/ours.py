"""What Treadle itself reads and runs, any of which may lie in the working directory."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import treadle
from treadle.folders import cache_folder, config_folder, data_folder
from treadle.toolbox.sandbox.paths import is_within, listed


def our_folders() -> list[str]:
    """Settings, chats, allow rules and the local engine."""
    database = os.environ.get("TREADLE_DATABASE", "")
    files = [database + end for end in ("", "-wal", "-shm")] if database and "://" not in database else []
    return [
        os.path.realpath(path)
        for path in (config_folder(), data_folder(), cache_folder(""), *map(Path, files))
    ]


def our_code(folder: str) -> Iterator[str]:
    """Treadle, and the program or the file of tools that it is running."""
    yield str(Path(treadle.__file__).parent)
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        file, cached = names.get("__file__"), getattr(names.get("__spec__"), "cached", None)
        if isinstance(file, str) and is_within(os.path.abspath(file), folder) and "-packages" not in file:
            yield from (file, cached) if isinstance(cached, str) else (file,)


def shadows(within: str) -> Iterator[str]:
    """What Python would import from there in place of a module that Treadle has yet to load."""
    folders = set(map(os.path.realpath, sys.path))
    here = {folder for folder in folders if is_within(folder, within) and "-packages" not in folder}
    if not here:
        return
    known = {name.partition(".")[0] for folder in folders - here for name in listed(folder)}
    known = {*known, *sys.stdlib_module_names, "sitecustomize", "usercustomize"} - {"", "__pycache__"}
    for folder in here:
        for name in listed(folder):
            if name.partition(".")[0] in known:
                inside = [
                    f"{name}/{inner}" for inner in listed(f"{folder}/{name}") if inner.startswith("__init__.")
                ]
                yield from (
                    f"{folder}/{file}" for file in (name, *inside) if file.endswith((".py", ".pyc", ".so"))
                )
