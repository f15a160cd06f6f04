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

from treadle import Retry, UsageError, tool
from treadle.secrets import MASK
from treadle.toolbox.charsets import decode
from treadle.toolbox.masks import Masked
from treadle.toolbox.workspace import explained, locate, read_bytes, unix_newlines

_LINE_END = r"(?:\r\n|\r(?!\n)|(?<!\r)\n)"
_BOM = "\ufeff"
_VERSION_CONTROL = {".git", ".hg", ".svn", ".jj"}


class Change(NamedTuple):
    target: Path
    before: bytes | None  # None for a new file
    after: bytes


def _fingerprint(path: str) -> str:
    """Of the file that a path leads to, and its contents. A new file has none, as nothing can be lost."""
    target = locate(path)
    place = os.path.relpath(target)
    if not os.path.lexists(target):
        return "" if place == os.path.relpath(os.path.expanduser(path)) else place
    return f"{place} {hashlib.sha256(read_bytes(target, path)).hexdigest()}"


@tool(approval=True, fingerprint=_fingerprint)
def write_file(path: str, content: str) -> str:
    """Create or overwrite a text file."""
    with explained(path):
        _save(plan_write(path, content))
    return f"Wrote {path}."


@tool(approval=True, fingerprint=_fingerprint)
def edit_file(path: str, old_text: str, new_text: str) -> str:
    """Replace one piece of text in a file."""
    with explained(path):
        _save(plan_edit(path, old_text, new_text))
    return f"Edited {path}."


def plan_write(path: str, content: str) -> Change:
    target = _writable(path)
    before = read_bytes(target, path) if os.path.lexists(target) else None
    try:
        codec = _exact_codec(before, path) if before else "utf-8"
        old = (before or b"").decode(codec)
    except UsageError:  # It is binary, so it has no form to keep.
        codec, old = "utf-8", ""
    masked = Masked(old)
    after = masked.replace(0, len(masked.shown), _in_the_form_of(masked.shown, content))
    return Change(target, before, _encode(after, codec))


def plan_edit(path: str, old_text: str, new_text: str) -> Change:
    target = _writable(path)
    before = read_bytes(target, path)
    codec = _exact_codec(before, path)
    masked = Masked(before.decode(codec))
    text = masked.shown
    start, end = _only_place(old_text, text, path)
    nearest = re.compile(_LINE_END).search(text, start) or re.search(_LINE_END, text)
    new_text = unix_newlines(new_text).replace("\n", nearest[0] if nearest else "\n")
    # A new key that the user typed reaches the model as the same mask as the old one.
    if MASK in new_text and new_text == text[start:end]:
        raise Retry(f"That would change nothing: {MASK} stays the secret that it is. Leave that to the user.")
    return Change(target, before, _encode(masked.replace(start, end, new_text), codec))


PLANS: dict[str, Callable[..., Change]] = {"write_file": plan_write, "edit_file": plan_edit}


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


def _exact_codec(data: bytes, path: str) -> str:
    """The codec that gives the same bytes back: it has the file's byte order, and keeps a BOM as text."""
    encoding = decode(data, path).encoding
    if encoding in ("utf_16", "utf_32"):
        return encoding + ("_le" if data.startswith(codecs.BOM_UTF16_LE) else "_be")
    return encoding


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


def _encode(text: str, codec: str) -> bytes:
    try:
        return text.encode(codec)
    except UnicodeEncodeError as error:
        raise Retry(f"The file's encoding, {codec}, cannot hold {text[error.start]!r}.") from None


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
        if old:
            _inherit(draft, target, old)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _inherit(draft: Path, target: Path, old: os.stat_result) -> None:
    if hasattr(os, "chown"):
        with suppress(PermissionError):  # Only root may give a file away.
            os.chown(draft, old.st_uid, old.st_gid)
    if hasattr(os, "removexattr"):
        with suppress(OSError):  # It has one only if its folder hands one to every new file.
            os.removexattr(draft, "system.posix_acl_access")
    shutil.copystat(target, draft)  # The mode, the ACL and other extended attributes; and the times, so:
    os.utime(draft)
