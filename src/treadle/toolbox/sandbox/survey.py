"""What in the working directory a confined command must not read, and what it must not change.

The second is whatever git or Treadle would later run or obey, unconfined and without showing it.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from treadle.toolbox.sandbox.git import git
from treadle.toolbox.sandbox.ours import our_code, our_folders, shadows
from treadle.toolbox.sandbox.paths import forms_of, holds_home, is_within, listed
from treadle.toolbox.workspace import VERSION_CONTROL, has_secret_name, looks_secret

HOME_SKILLS = ".agents/skills"

_OBEYED = {"agents.md", "agents.override.md", "claude.md", ".agents", ".pre-commit-config.yaml", ".mcp.json"}
_NAMED = VERSION_CONTROL | _OBEYED | {".envrc"}
_GIT_SETTINGS = r"(?i)core\.(hookspath|fsmonitor)|include(if\..*)?\.path"


class Survey:
    """Paths are absolute. With `trusted_only`, for comparing afterwards, the other sets stay empty."""

    def __init__(self, folder: str, protected: Iterable[str], trusted_only: bool = False) -> None:
        self.folder = folder
        self.trusted: set[str] = set()  # These need not exist.
        self.read_only: set[str] = set()
        self.hidden: set[str] = set()
        self.git_folders: set[str] = set()  # wherever they are
        self.environments: set[str] = set()  # Python's virtual ones
        self.unlisted: set[str] = set()
        self._repositories = {folder}
        self._links: defaultdict[tuple[int, int, int], list[str]] = defaultdict(list)
        self.top = folder if trusted_only else self._top_of_repository()  # which may be read
        self._walk(trusted_only)
        self._trust(shadows(folder))
        if not trusted_only:
            self._trust([*protected, *our_code(folder), *filter(os.path.isabs, os.get_exec_path())])
            self._trust(path for repository in self._repositories for path in self._run_by_git(repository))
            self._trust(own := our_folders())
            self.hidden |= set(_secrets_in(os.path.expanduser(f"~/{HOME_SKILLS}")))
            self.hidden |= self.unlisted | {path for path in own if is_within(path, self.top)}
            self.read_only |= {*map(os.path.realpath, self.trusted), *self.environments, *self._shared()}
            self.read_only = {p for p in self.read_only if is_within(p, folder) and os.path.exists(p)}

    def _trust(self, paths: Iterable[str]) -> None:
        forms = {form for path in paths for form in forms_of(path)}
        self.trusted |= {form for form in forms if is_within(form, self.folder) and form != self.folder}

    def _top_of_repository(self) -> str:
        top = git(self.folder, self.folder, "rev-parse", "--show-toplevel").removesuffix("\n")
        return top if top and is_within(self.folder, top) and not holds_home(top) else self.folder

    def _walk(self, trusted_only: bool) -> None:
        folders = [self.top]
        while folders:
            try:
                with os.scandir(folder := folders.pop()) as listing:
                    entries = {entry.name: entry for entry in listing}
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:  # What is in it may still be opened by name.
                self.unlisted.add(folder)
                continue
            if "HEAD" in entries and ("commondir" in entries or {"objects", "refs"} <= entries.keys()):
                self._trust([entries["HEAD"].path])  # Git takes this folder for a repository.
                self.read_only |= {folder} - {self.folder}
            if "pyvenv.cfg" in entries and folder != self.folder:
                self.environments.add(folder)
            if ".git" in entries:
                self._repositories.add(folder)
            self._trust(entry.path for name, entry in entries.items() if name.lower() in _NAMED)
            folders += [
                entry.path
                for name, entry in entries.items()
                if entry.is_dir(follow_symlinks=False) and name.lower() not in VERSION_CONTROL
            ]
            for entry in () if trusted_only else entries.values():
                self._look_at(entry)

    def _look_at(self, entry: os.DirEntry[str]) -> None:
        try:
            status = entry.stat(follow_symlinks=False)
        except FileNotFoundError:
            return
        if stat.S_ISDIR(status.st_mode):
            if has_secret_name(f"{entry.name}/") or entry.path.endswith("/.config/gcloud"):
                self.hidden.add(entry.path)
        elif stat.S_ISFIFO(status.st_mode):  # A program outside may be listening.
            self.hidden.add(entry.path)
        elif _is_secret(entry.path):
            if is_within(real := os.path.realpath(entry.path), self.top) and os.path.isfile(real):
                self.hidden.add(real)
        elif status.st_nlink > 1:
            self._links[status.st_dev, status.st_ino, status.st_nlink].append(entry.path)

    def _shared(self) -> Iterator[str]:
        """Files that have a name elsewhere too, as a package manager's have in its store."""
        for (_, _, count), names in self._links.items():
            for name in names if len(names) < count else ():
                yield "".join(name.partition("/node_modules/")[:2]).rstrip("/")

    def _run_by_git(self, repository: str) -> Iterator[str]:
        """Its folders, hooks and settings, any of which may lie among the project's files."""
        found = git(
            self.folder, repository, "rev-parse", "--git-dir", "--git-common-dir", "--git-path", "hooks"
        )
        if not found:
            return
        *own, hooks = (os.path.join(repository, line) for line in found.splitlines())
        for path in map(os.path.realpath, own):
            # A job that is still running may have made a repository, to point at someone else's.
            if is_within(path, self.top) or (repository == self.folder and not holds_home(f"{path}/..")):
                self.git_folders.add(path)
        yield from [*own, hooks, *(os.path.join(hooks, name) for name in listed(hooks))]
        if os.path.basename(hooks) == "_":  # Husky's only start those in the folder above.
            yield os.path.dirname(hooks)
        fields = git(self.folder, repository, "config", "--list", "--show-origin", "-z").split("\0")
        for origin, setting in zip(fields[::2], fields[1::2], strict=False):
            name, _, value = setting.partition("\n")
            if re.fullmatch(_GIT_SETTINGS, name) and value not in ("", "true", "false"):
                source = os.path.dirname(origin.removeprefix("file:")) if "include" in name else ""
                yield os.path.join(repository, source, os.path.expanduser(value))
            else:  # A filter, a merge driver or an alias may name a script.
                named = (os.path.join(repository, word) for word in re.findall(r"[\w.-]*/[\w./-]+", value))
                yield from filter(os.path.isfile, named)


def _secrets_in(top: str) -> Iterator[str]:
    for folder, folders, files in (level for form in set(forms_of(top)) for level in os.walk(form)):
        found = [name for name in folders if has_secret_name(f"{name}/")]
        found += [name for name in files if _is_secret(f"{folder}/{name}")]
        yield from (path for name in found if not os.path.islink(path := f"{folder}/{name}"))


@lru_cache(maxsize=2**17)  # Each command asks about every file.
def _is_named_as_secret(path: str) -> bool:
    return has_secret_name("/".join(path.rsplit("/", 2)[1:]))


def _is_secret(path: str) -> bool:
    if not _is_named_as_secret(path):
        return False
    if path.endswith(".pem") and os.path.isfile(path):  # Many are only certificates, which programs need.
        with suppress(OSError), open(path, errors="replace") as file:
            return looks_secret("", file.read(2**20))
    return True
