"""What the file tools may touch: regular files under the working directory, and secrets only if approved."""

import json
import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from treadle import Retry, UsageError

MAX_FILE_BYTES = 64 * 2**20
VERSION_CONTROL = {".git", ".hg", ".svn", ".jj"}

_SECRET_PATH = r"""(?ix) (?:^|/) (?:
      (?: [^/]*\.env | \.env[._-](?!(?:example|sample|template|dist)$)[^/]* | \.envrc | \.dev\.vars
        | id_(?:rsa|dsa|ecdsa|ed25519)(?![^/]*\.pub$)[^/]*
        | [^/]*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate(?:\.backup)?)
        | [._]netrc | \.(?:npmrc|pypirc|pgpass|htpasswd|git-credentials|vault-token|my\.cnf|\w+_history)
        | \.?(?:credentials|secrets?)(?:\.(?:json|ya?ml|toml|ini|txt))? | client_secret[^/]*\.json
        | (?:[^/]*[._-])?(?:api[_-]?keys?|key|token|passwords?)\.txt | \.?(?:api[_-]?key|token)
        | (?:api[_-]?keys?|token|kaggle)\.json
        | \.git/(?:.*/)?config | \.docker/config\.json | gh/hosts\.yml
      ) (?:~|\.bak|\.old|\.orig)? $
    | \.(?:ssh|aws|azure|gnupg|kube|secrets)/ | \.config/gcloud/
)"""
_PRIVATE_KEY = r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){1,99}(?:[\w+/]{20}|Proc-Type|Version|Comment)"


def locate(path: str) -> Path:
    """Where `path` really leads, once links and `..` are followed. It need not exist."""
    try:
        target = Path(os.path.realpath(os.path.expanduser(path)))
    except ValueError:
        raise Retry("A path cannot hold a NUL or a broken character.") from None
    # At a loop of links, realpath gives up and leaves the rest unresolved, so ask it twice.
    if not target.is_relative_to(os.path.realpath(".")) or os.path.realpath(target) != str(target):
        raise Retry(f"{path} is outside the working directory, so it is off limits.")
    return target


def read_bytes(target: Path | str, path: str) -> bytes:
    """The contents of a located file, for what needs them all at once."""
    with opened(target, path) as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise Retry(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB.")
        return file.read()


@contextmanager
def opened(target: Path | str, path: str) -> Iterator[BinaryIO]:
    """A located file, to read. `path` is its name in errors."""
    with explained(path):
        # Checked before opening, as opening a pipe waits for a writer, and opening a device can act on it.
        status = os.lstat(target)
        if stat.S_ISDIR(status.st_mode):
            raise Retry(f"{path} is a folder, not a file.")
        if not stat.S_ISREG(status.st_mode):
            raise Retry(f"{path} is not a regular file.")
        if _is_live_database(os.fspath(target)):
            raise Retry(f"{path} is binary: it is part of a database.")
        with open(target, "rb") as file:
            yield file


def _is_live_database(name: str) -> bool:
    """Closing any handle on an SQLite file, such as the saved chats, drops this process's locks on it."""
    return os.access(name.removesuffix("-shm").removesuffix("-wal") + "-shm", os.F_OK)


def live_databases(names: Iterable[str]) -> set[str]:
    """The same test, for all the names in a folder at once."""
    return {name[:-4] + part for name in names if name.endswith("-shm") for part in ("", "-shm", "-wal")}


@contextmanager
def explained(path: str) -> Iterator[None]:
    """Turn the everyday failures of files into plain words for the model."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        raise Retry(f"{path} does not exist.{_hint(path)}") from None
    except OSError as error:
        raise Retry(f"Cannot use {path}: {error.strerror}.") from error
    except UsageError as error:
        raise Retry(str(error)) from None


def _hint(path: str) -> str:
    """Names the file that only looks like `path`, such as a screenshot with a narrow space before "PM"."""
    try:
        found = Path()
        for part in locate(path).relative_to(os.path.realpath(".")).parts:
            names = os.listdir(locate(str(found)))
            alike = sorted(name for name in names if _letters(name) == _letters(part))
            if not alike:
                return ""
            found /= part if part in alike else alike[0]
    except (Retry, OSError):
        return ""
    # Escaped, or it would look just like the name that failed.
    return f" There is a similar name: {json.dumps(str(found))}" if found.exists() else ""


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


def looks_secret(path: str, text: str = "") -> bool:
    """Whether a file's name, the name that it links to, or its text is that of a secret."""
    target = os.path.realpath(os.path.expanduser(path))
    return has_secret_name(path) or has_secret_name(target) or re.search(_PRIVATE_KEY, text) is not None


def has_secret_name(path: str) -> bool:
    return re.search(_SECRET_PATH, path.replace(os.sep, "/")) is not None


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
