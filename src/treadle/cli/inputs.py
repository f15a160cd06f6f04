"""Makes a prompt from what was typed, the files that it names with @, and what was piped in."""

from __future__ import annotations

import io
import os
import re
import select
import stat
import sys
from importlib.util import find_spec
from typing import BinaryIO

from treadle import File, Image, UsageError, needs_extra, toolbox
from treadle.cli.sanitise import one_line
from treadle.cli.screen import Screen
from treadle.documents import kind_of
from treadle.secrets import mask

MAX_TEXT_BYTES = 20 * 2**20
PATIENCE_SECONDS = 3.0
_TABLES = ("text/csv", "text/tab-separated-values")
_LARGE_TABLE = 40_000  # bytes
_MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"\n]+)"|(\S+))""")
_NEEDS_DATA = re.compile(r"(?i)\w(\.(?:csv|tsv|xls[xm]?|ods|parquet|pdf|docx))\b")

Part = str | File


def prompt_from(typed: str, screen: Screen, encoding: str | None, piped: Part | None = None) -> list[Part]:
    """The typed text comes last, as a part of its own: tools trust only that to be the user's words."""
    parts: list[Part] = [piped] if piped else []
    for name in _mentioned(typed, screen):
        parts.append(_attachment(name, encoding))
        screen.note(screen.style(f"+ {one_line(name)}", dim=True))
    if (table := _NEEDS_DATA.search(typed)) and not find_spec("duckdb"):
        screen.note(screen.style(str(needs_extra("data", f"Working with {table[1]} files")), fg="yellow"))
    sent = [mask(part, labelled=True) if isinstance(part, str) else part for part in parts]
    if sent != parts or mask(typed) != typed:
        screen.note(screen.style("What looks like a secret in that is not sent or saved.", fg="yellow"))
    return [*sent, mask(typed)] if typed else sent


def _attachment(name: str, encoding: str | None) -> Part:
    path = os.path.expanduser(name)
    try:
        with open(path, "rb") as file:
            content = _read(file, name, encoding)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror}.") from None
    # The @ may have come along in pasted text.
    if toolbox.looks_secret(path, content if isinstance(content, str) else ""):
        raise UsageError(f"{name} looks like a secret, so nothing was sent. Drop the @, or pipe the file in.")
    return content if isinstance(content, File) else f"Contents of {name}:\n{content}"


def _mentioned(typed: str, screen: Screen) -> list[str]:
    """The files named with @. Any other @word, such as a decorator or a handle, is just text."""
    names = []
    for quoted, bare in _MENTION.findall(typed):
        name = quoted or bare.rstrip(".,;:!?)")
        if found := [each for each in (bare, name) if os.path.isfile(os.path.expanduser(each))]:
            names.append(found[0])
        elif quoted or re.fullmatch(r"[\w~./-]*(/|\.\w{1,4})", name):
            screen.note(screen.style(f"@{one_line(name)} is not a file, so it goes as text.", fg="yellow"))
    return list(dict.fromkeys(names))


def read_piped(screen: Screen, encoding: str | None, *, optional: bool) -> Part | None:
    """All of stdin. If it is `optional`, give up on one that was only left open for us."""
    if optional and not _is_ready():
        if _is_left_open():
            screen.note(f"Nothing came on stdin in {PATIENCE_SECONDS:.0f} s, so it is ignored.")
            return None
        screen.note("Waiting for piped input… If there is none, add < /dev/null.")
    content = _read(sys.stdin.buffer, "The piped input", encoding)
    return content if isinstance(content, File) or content.strip() else None


def _read(file: BinaryIO, name: str, encoding: str | None) -> Part:
    data = file.read(File.MAX_BYTES + 1)
    whole = File(data, name=name)
    if whole.kind == "image":
        return Image(data)
    # A large table goes whole, so that the model can be sent a summary, and query the rest.
    is_table = whole.media_type in _TABLES and len(data) > _LARGE_TABLE and not encoding
    kind = kind_of(io.BytesIO(data), name)
    if kind == "workbook" and "." not in name:  # A query finds a table by its suffix.
        return File(data, name=f"{name}.xlsx")
    if is_table or whole.kind != "other" or kind:
        return whole
    if len(data) > MAX_TEXT_BYTES:
        raise UsageError(f"{name} is over {MAX_TEXT_BYTES // 2**20} MB. Send a part of it.")
    return re.sub(r"\r\n?", "\n", toolbox.decode_text(data, name, encoding))


def _is_ready() -> bool:
    return sys.platform == "win32" or bool(select.select([sys.stdin], [], [], PATIENCE_SECONDS)[0])


def _is_left_open() -> bool:
    """Editors and CI runners hand on a socket that they never write to, nor close. A shell's | is a pipe."""
    return stat.S_ISSOCK(os.fstat(sys.stdin.fileno()).st_mode)
