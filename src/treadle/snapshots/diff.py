"""A change as a unified diff, for people."""

from __future__ import annotations

import difflib
import re
import stat
from collections.abc import Callable, Iterator

from treadle.core.secrets import mask
from treadle.snapshots.turns import Change

_MOST_LINES = 20_000  # Comparing more can take minutes.


def describe(path: str, change: Change, read: Callable[[str], bytes]) -> Iterator[str]:
    old, new = change.before, change.after
    if not (old.copy or new.copy):
        return
    name = path if path.isprintable() else ascii(path)
    yield f"--- a/{name}" if old.copy else "--- /dev/null"
    yield f"+++ b/{name}" if new.copy else "+++ /dev/null"
    modes = [version.mode for version in (old, new) if version.mode]
    if len(set(modes)) > 1 or stat.S_ISLNK(modes[0]):
        yield f"Mode: {' to '.join(dict.fromkeys(map(stat.filemode, modes)))}"
    contents = [read(version.copy) if version.copy else b"" for version in (old, new)]
    if old.copy == new.copy:
        return
    if any(b"\0" in data or data.count(b"\n") > _MOST_LINES for data in contents):
        yield f"Binary or very long: {len(contents[0]):,} bytes to {len(contents[1]):,}"
        return
    texts = [mask(data.decode(errors="backslashreplace"), labelled=True) for data in contents]
    before, after = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in texts)
    for line in list(difflib.unified_diff(before, after))[2:]:
        yield line.removesuffix("\n").removesuffix("\r")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
