"""What a confined command may read beyond the working directory: the system, and the tools on PATH."""

import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from treadle.toolbox.sandbox.paths import is_within, system_path
from treadle.toolbox.sandbox.survey import HOME_SKILLS, Survey

_SYSTEM = "usr bin sbin lib lib32 lib64 libx32 etc opt sys nix gnu snap var/cache/fontconfig"
_OF_A_PREFIX = "bin lib lib64 libexec include pkg src api go.env VERSION conf release pyvenv.cfg"
# Toolchains and downloaded packages. Their settings, which hold tokens, are beside these and not in them.
_AT_HOME = """
    .cargo/registry .cargo/git .rustup .pyenv .rbenv .asdf .nvm/versions .volta .sdkman/candidates go/pkg/mod
    .m2/repository .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx
    .local/share/mise .config/git/ignore"""


def readable(survey: Survey) -> list[str]:
    home, programs = os.path.realpath(os.path.expanduser("~")), system_path(survey.folder)
    environments = [*survey.environments, *map(os.path.dirname, programs)]
    programs += [folder for environment in environments for folder in _base_python(environment)]
    prefixes = {os.path.dirname(folder) for folder in programs if os.path.basename(folder) == "bin"}
    paths = {
        *(f"/{name}" for name in _SYSTEM.split()),
        *(f"{home}/{name}" for name in [*_AT_HOME.split(), HOME_SKILLS]),
        *programs,
        *(os.path.join(prefix, name) for prefix in prefixes - {home} for name in _OF_A_PREFIX.split()),
        *survey.git_folders,
        survey.top,
    }
    paths |= set(map(os.path.realpath, paths))
    return sorted(
        path
        for path in paths
        if os.path.exists(path) and not is_within(home, path) and not is_within(path, survey.folder)
    )


def _base_python(environment: str) -> Iterator[str]:
    with suppress(OSError, UnicodeError):
        settings = Path(environment, "pyvenv.cfg")
        for folder in re.findall(
            r"(?m)^home *= *(/.*/bin)$", settings.read_text() if settings.is_file() else ""
        ):
            if os.path.isfile(os.path.join(folder, "python3")):  # A command can write such a file too.
                yield folder


@cache
def private_settings() -> list[str]:
    """What in /etc is not for every user to read, such as password hashes and the machine's keys."""
    found = []
    for folder, folders, files in os.walk("/etc"):
        for name in [*folders, *files]:
            with suppress(OSError):
                if not os.lstat(path := os.path.join(folder, name)).st_mode & stat.S_IROTH:
                    found.append(path)
    return found
