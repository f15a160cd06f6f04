"""Writing and editing files. A change is worked out first, so that what is previewed is what is written."""

import codecs
import hashlib
import os
import re
import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treadle import OutcomeUnknown, Retry, Tool, UsageError, tool
from treadle.documents.charsets import GUESSED, checked, codec_named, decode, title
from treadle.secrets import MASK
from treadle.toolbox.masks import Masked
from treadle.toolbox.workspace import explained, locate, looks_secret, read_bytes, unix_newlines

_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_BOM = "\ufeff"
_KEEP_STRAYS = "surrogateescape"  # Bytes that are not valid in the encoding are written back as they were.
_VERSION_CONTROL = {".git", ".hg", ".svn", ".jj"}


class Change(NamedTuple):
    target: Path
    before: bytes | None  # None for a new file
    after: bytes
    codec: str
    bare: bool  # whether it is a file of credentials
    links: list[str]  # the file's other names, which change with it


def _fingerprint(path: str) -> str:
    """Of the file that a path leads to, and its contents. A new file has none, as nothing can be lost."""
    target = locate(path)
    if not os.path.lexists(target):
        return "" if os.path.relpath(target) == os.path.relpath(os.path.expanduser(path)) else str(target)
    return f"{target} {target.stat().st_nlink} {hashlib.sha256(read_bytes(target, path)).hexdigest()}"


@tool(approval=True, fingerprint=_fingerprint, takes_masks=True, changes_files="path")
def write_file(path: str, content: str, encoding: str = "") -> str:
    """Create or overwrite a text file."""
    with explained(path):
        _save(change := plan_write(path, content, encoding))
    return f"Wrote {path}{_form(change)}."


@tool(approval=True, fingerprint=_fingerprint, takes_masks=True, changes_files="path")
def edit_file(path: str, old_text: str, new_text: str, encoding: str = "") -> str:
    """Replace one piece of text in a file."""
    with explained(path):
        _save(change := plan_edit(path, old_text, new_text, encoding))
    return f"Edited {path}{_form(change)}."


def plan_write(path: str, content: str, encoding: str = "") -> Change:
    target = _writable(path)
    before = read_bytes(target, path) if os.path.lexists(target) else None
    try:
        old, codec = _read(before or b"", path, encoding)
    except UsageError:  # It is binary, or in another encoding than the one named, so it has no form to keep.
        old, codec = _read(b"", path, encoding)
    masked = Masked(old, bare := looks_secret(path))
    after = masked.replace(0, len(masked.shown), _in_the_form_of(masked.shown, content))
    _check_writable(content, old, codec, path, named=bool(encoding))
    return Change(target, before, after.encode(codec, _KEEP_STRAYS), codec, bare, _other_names(target, path))


def plan_edit(path: str, old_text: str, new_text: str, encoding: str = "") -> Change:
    target = _writable(path)
    before = read_bytes(target, path)
    old, codec = _read(before, path, encoding)
    masked = Masked(old, bare := looks_secret(path))
    text = masked.shown
    start, end = _only_place(old_text, text, path)
    nearest = re.compile(_LINE_END).search(text, start) or re.search(_LINE_END, text)
    new_text = unix_newlines(new_text).replace("\n", nearest[0] if nearest else "\n")
    # A new key that the user typed reaches the model as the same mask as the old one.
    if MASK in new_text and new_text == text[start:end]:
        raise Retry(f"That would change nothing: {MASK} stays the secret that it is. Leave that to the user.")
    _check_writable(new_text, old_text, codec, path, named=bool(encoding))
    after = masked.replace(start, end, new_text).encode(codec, _KEEP_STRAYS)
    return Change(target, before, after, codec, bare, _other_names(target, path))


PLANS: dict[Tool[..., str], Callable[..., Change]] = {write_file: plan_write, edit_file: plan_edit}


def _writable(path: str) -> Path:
    target = locate(path)
    # A hook or a setting there runs later, unseen, and no diff of the project would show it.
    if _VERSION_CONTROL & {part.lower().rstrip(". ") for part in (*Path(path).parts, *target.parts)}:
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
        inner[:] = [name for name in inner if name.lower() not in _VERSION_CONTROL]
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
    pieces = re.split(f"({_LINE_END})", old)
    ends = dict(
        zip(pieces[::2], pieces[1::2], strict=False)
    )  # In a file that mixes them, each keeps its own.
    [(usual, _)] = Counter(pieces[1::2]).most_common(1)
    *lines, rest = new.split("\n")
    return bom + "".join(line + ends.get(line, usual) for line in lines) + rest


def _only_place(old_text: str, text: str, path: str) -> tuple[int, int]:
    if not old_text:
        raise Retry("old_text is empty. Give the text to replace.")
    # The model sees every line end as "\n".
    wanted = re.compile(_LINE_END.join(map(re.escape, unix_newlines(old_text).split("\n"))))
    place = wanted.search(text)
    if place is None:
        raise Retry(f"old_text is not in {path}. Read the file, and copy the text exactly.")
    if wanted.search(text, place.start() + 1):
        raise Retry(f"old_text is in {path} more than once. Include more of the text around it.")
    return place.span()


def _save(change: Change) -> None:
    """Write beside the file and rename, so that a crash or a full disk leaves the old contents whole."""
    target = change.target
    target.parent.mkdir(parents=True, exist_ok=True)
    old = None if change.before is None else target.stat()
    draft = target.with_name(f".treadle-{os.urandom(8).hex()}")
    mode = 0o600 if old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(change.after)
            file.flush()
            os.fsync(file.fileno())
        if change.links:  # Renaming would part it from them. The draft has shown that there is room.
            _overwrite(target, change.after)
            return
        if old:
            _inherit(draft, target, old)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(target: Path, data: bytes) -> None:
    """A crash leaves the draft, with the new contents whole."""
    try:
        with open(target, "r+b") as file:
            file.write(data)
            file.truncate()
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OutcomeUnknown(f"{target.name} may be half written: {error.strerror}.") from error


def _inherit(draft: Path, target: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # Only root may give a file away.
            os.chown(draft, old.st_uid, old.st_gid)
    if hasattr(os, "removexattr"):
        with suppress(OSError):  # It has one only if its folder hands one to every new file.
            os.removexattr(draft, "system.posix_acl_access")
    shutil.copystat(target, draft)  # The mode, the ACL and other extended attributes; and the times, so:
    os.utime(draft)
