"""Writing and editing files. A change is worked out first, so that what is previewed is what is written."""

import codecs
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from treadle import Retry, Tool, UsageError, tool
from treadle.documents.charsets import GUESSED, checked, codec_named, decode, title
from treadle.secrets import MASK
from treadle.toolbox.masks import Masked
from treadle.toolbox.passages import LINE_END, places_of
from treadle.toolbox.saving import Change, save
from treadle.toolbox.text_file import can_disguise_secrets
from treadle.toolbox.workspace import (
    VERSION_CONTROL,
    explained,
    locate,
    looks_secret,
    read_bytes,
    unix_newlines,
)

_BOM = "\ufeff"
_KEEP_STRAYS = "surrogateescape"  # Bytes that are not valid in the encoding are written back as they were.


def _fingerprint(path: str) -> str:
    """Of the file that a path leads to, and its contents. A new file has none, as nothing can be lost."""
    target = locate(path)
    if not os.path.lexists(target):
        return "" if os.path.relpath(target) == os.path.relpath(os.path.expanduser(path)) else str(target)
    return f"{target} {target.stat().st_nlink} {hashlib.sha256(read_bytes(target, path)).hexdigest()}"


def plan_write(path: str, content: str, encoding: str = "", append: bool = False) -> Change:
    target = _writable(path)
    before = read_bytes(target, path) if os.path.lexists(target) else None
    try:
        old, codec = _read(before or b"", path, encoding)
    except UsageError:  # It is binary, or in another encoding than the one named, so it has no form to keep.
        if append:
            raise
        old, codec = _read(b"", path, encoding)
    masked = Masked(old, bare := looks_secret(path))
    new, end = _in_the_form_of(masked.shown, content), len(masked.shown)
    after = (
        masked.replace(end, end, new.removeprefix(_BOM)) if append and old else masked.replace(0, end, new)
    )
    _check_writable(content, old, codec, path, named=bool(encoding))
    return Change(target, before, after.encode(codec, _KEEP_STRAYS), codec, bare, _other_names(target, path))


def plan_edit(
    path: str, old_text: str, new_text: str, encoding: str = "", replace_all: bool = False
) -> Change:
    target = _writable(path)
    before = read_bytes(target, path)
    old, codec = _read(before, path, encoding)
    masked = Masked(old, bare := looks_secret(path))
    text = masked.shown
    places = places_of(old_text, text, path, every=replace_all)
    start, end = places[0][0], places[-1][1]
    replaced = _replaced(text, places, unix_newlines(new_text))
    # A new key that the user typed reaches the model as the same mask as the old one.
    if MASK in new_text and replaced == text[start:end]:
        raise Retry(f"That would change nothing: {MASK} stays the secret that it is. Leave that to the user.")
    _check_writable(new_text, old_text, codec, path, named=bool(encoding))
    after = masked.replace(start, end, replaced).encode(codec, _KEEP_STRAYS)
    return Change(target, before, after, codec, bare, _other_names(target, path), len(places))


def _replaced(text: str, places: list[tuple[int, int]], new: str) -> str:
    """The text from the first place to the last, with `new` at each, in the line ends that are used there."""
    line_end, pieces, position = re.compile(LINE_END), list[str](), places[0][0]
    has_returns = "\n" in new and "\r" in text
    for start, end in places:
        nearest = (line_end.search(text, start) or line_end.search(text)) if has_returns else None
        pieces += text[position:start], new.replace("\n", nearest[0]) if nearest else new
        position = end
    return "".join(pieces)


def _precheck(plan: Callable[..., Change]) -> Callable[..., None]:
    def check(arguments: dict[str, Any]) -> None:
        with explained(path := arguments["path"]):
            # Why it cannot work tells what is in the file, and to read these takes approval.
            if not (looks_secret(path) or can_disguise_secrets(arguments["encoding"])):
                plan(**arguments)

    return check


@tool(
    approval=True,
    fingerprint=_fingerprint,
    precheck=_precheck(plan_write),
    takes_masks=True,
    changes_files="path",
)
def write_file(path: str, content: str, encoding: str = "", append: bool = False) -> str:
    """Create or overwrite a text file, or append to it. Missing folders are made."""
    with explained(path):
        save(change := plan_write(path, content, encoding, append))
    return f"{'Appended to' if append else 'Wrote'} {path}{_form(change)}."


@tool(
    approval=True,
    fingerprint=_fingerprint,
    precheck=_precheck(plan_edit),
    takes_masks=True,
    changes_files="path",
)
def edit_file(path: str, old_text: str, new_text: str, encoding: str = "", replace_all: bool = False) -> str:
    """Replace text in a file. old_text must match exactly, spaces too, and once unless replace_all."""
    with explained(path):
        save(change := plan_edit(path, old_text, new_text, encoding, replace_all))
    times = f" in {change.places} places" if change.places > 1 else ""
    return f"Edited {path}{times}{_form(change)}."


PLANS: dict[Tool[..., str], Callable[..., Change]] = {write_file: plan_write, edit_file: plan_edit}


def _writable(path: str) -> Path:
    target = locate(path)
    # A hook or a setting there runs later, unseen, and no diff of the project would show it.
    if VERSION_CONTROL & {part.lower().rstrip(". ") for part in (*Path(path).parts, *target.parts)}:
        raise Retry(f"{path} belongs to version control, so it cannot be changed.")
    if path.endswith(("/", os.sep)):
        raise Retry(f"{path} names a folder. Give the name of a file.")
    # Renaming over a file would get round its permissions.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise Retry(f"{path} is read-only.")
    return target


def _read(data: bytes, path: str, encoding: str) -> tuple[str, str]:
    """The text, and the codec that gives the same bytes back: in their order, and with a BOM as text."""
    codec = codec_named(encoding or (decode(data, path).encoding if data else "utf-8")).removesuffix("-sig")
    if data and codec in ("utf-16", "utf-32"):
        codec += "-le" if data.startswith(codecs.BOM_UTF16_LE) else "-be"
    with suppress(UnicodeError):
        text = checked(data.decode(codec, _KEEP_STRAYS), data, path)
        if not data or text.encode(codec, _KEEP_STRAYS) == data:
            return text, codec
    raise UsageError(f"{path} is not in {title(codec)}.")


def _check_writable(new: str, old: str, codec: str, path: str, named: bool) -> None:
    """A guess at the encoding is good enough for ASCII and for what is put back, and for nothing else."""
    if codec == GUESSED and not named and not set(_beyond_ascii(new)) <= set(_beyond_ascii(old)):
        raise Retry(
            f"{path} is not valid UTF-8, so it is not certain how to write text that is not ASCII in it. "
            "Give the file's encoding=, such as cp1252, gbk or utf-8."
        )
    try:
        new.encode(codec)
    except UnicodeEncodeError as error:
        raise Retry(f"The file's encoding, {codec}, cannot hold {new[error.start]!r}.") from None


def _beyond_ascii(text: str) -> list[str]:
    return re.findall(r"[^\0-\x7f]+", text)


def _form(change: Change) -> str:
    return "" if change.codec == "utf-8" else f", as {title(change.codec)}"


def _other_names(target: Path, path: str) -> list[str]:
    """A file's hard links. One that is out of reach can be neither changed nor left with the old contents."""
    if not target.exists() or (status := target.stat()).st_nlink == 1:
        return []
    names = []
    for folder, inner, files in os.walk("."):
        inner[:] = [name for name in inner if name.lower() not in VERSION_CONTROL]
        for name in (os.path.join(folder, file) for file in files):
            with suppress(OSError):
                if os.path.samestat(status, os.lstat(name)):
                    names.append(os.path.relpath(name))
        if len(names) == status.st_nlink:
            return sorted(set(names) - {os.path.relpath(target)})
    raise Retry(f"{path} is a hard link to a file outside the working directory, so it cannot be changed.")


def _in_the_form_of(old: str, new: str) -> str:
    """With the old text's BOM and line ends, which a model is not shown. Those that it wrote itself stand."""
    bom = _BOM if old.startswith(_BOM) or new.startswith(_BOM) else ""
    old, new = old.removeprefix(_BOM), new.removeprefix(_BOM)
    if "\r" in new or "\r" not in old:
        return bom + new
    pieces = re.split(f"({LINE_END})", old)
    ends = dict(
        zip(pieces[::2], pieces[1::2], strict=False)
    )  # In a file that mixes them, each keeps its own.
    [(usual, _)] = Counter(pieces[1::2]).most_common(1)
    *lines, rest = new.split("\n")
    return bom + "".join(line + ends.get(line, usual) for line in lines) + rest
