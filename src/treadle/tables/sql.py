"""Putting names and text from files into SQL, and into notes."""

from collections.abc import Iterable

from treadle.core.secrets import mask


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def cited(cells: Iterable[object], length: int = 60) -> str:
    """A row in a note. It is masked before it is cut, since half a secret is not recognised."""
    line = " ".join(mask(" | ".join(str(cell) for cell in cells if cell not in (None, ""))).split())
    return '"' + line[:length] + "…" * (len(line) > length) + '"'
