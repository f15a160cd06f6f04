"""Rules out, at little more than the cost of reading them, the plain files in which a search finds nothing.

It shows nothing and says nothing. Whatever it cannot rule out is read in the usual way, with every check.
"""

import os
from collections.abc import Callable, Iterator

from treadle.documents import may_be_document
from treadle.toolbox.listing import Folder
from treadle.toolbox.workspace import live_databases

_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)
_IN_A_ROW = 500
_SMALL, _LARGE = 2**16, 2**22  # bytes. Asking for more than the first costs a mapping of memory.


def suspects(folder: Folder, may_match: Callable[[bytes], bool]) -> Iterator[str]:
    """The files that may match, or of which there may be something to say."""
    prefix, entries, names = folder
    databases = live_databases(entries)
    for number, name in enumerate(names, 1):
        entry = entries.get(name)
        # One in so many is let through, so that the search can look at its clock.
        if not (number % _IN_A_ROW and entry and entry.is_file(follow_symlinks=False)) or name in databases:
            yield name
            continue
        try:
            file = os.open(prefix + name, _READING)
            try:
                data = os.read(file, _SMALL)
                while len(data) < _LARGE and (
                    more := os.read(file, _SMALL if len(data) < _SMALL else _LARGE)
                ):
                    data += more
            finally:
                os.close(file)
            if not (len(data) >= _LARGE or may_be_document(data) or may_match(data)):
                continue
        except OSError:
            pass
        yield name
