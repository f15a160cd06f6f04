"""Which files a name in a query stands for: one attached to the chat, or those of the working directory."""

import os
import re
from collections.abc import Iterable
from itertools import islice

from treadle import File, Retry, Transcript
from treadle.tables import Source, is_table
from treadle.toolbox.listing import files_under, folder_and_pattern
from treadle.toolbox.text_file import can_disguise_secrets
from treadle.toolbox.workspace import explained, locate, looks_secret, opened

MAX_FILES = 200
_LOOKED_AT = 20_000  # names, in search of one that was given loosely
_LISTED = 20


class TableFiles:
    def __init__(self, transcript: Transcript | None, folder: bool) -> None:
        """Without `folder`, nothing on disk is read, or even named."""
        files = transcript.attachments if transcript else ()
        self._attached: dict[str, File] = {
            file.name: file for file in files if file.name and file.kind == "other"
        }
        self._folder = folder
        self.notes: list[str] = []

    def find(self, name: str, sheet: str = "", encoding: str = "") -> list[Source]:
        if can_disguise_secrets(encoding):
            raise Retry(f"A query cannot be told to use {encoding}. Leave it out: a BOM is recognised.")
        if not self._exists(name) and (parts := re.fullmatch(r"(?i)(.+\.(?:xls[xm]?|ods))[#!:./](.+)", name)):
            name, sheet = parts.groups()
        if self._folder and not self._exists(name) and re.search(r"[*?]", name):
            return [_on_disk(each, sheet, encoding) for each in self._matching(name)]
        if not self._exists(name):
            name = self._meant(name)
        if name not in self._attached:
            return [_on_disk(name, sheet, encoding)]
        if self._folder and os.path.isfile(name):
            self.notes.append(f"This is {name} as it was attached. The one in the folder is './{name}'.")
        return [Source(name, self._attached[name].data, sheet, encoding)]

    def _exists(self, name: str) -> bool:
        return name in self._attached or (self._folder and locate(name).exists() and not os.path.isdir(name))

    def _matching(self, pattern: str) -> list[str]:
        top, wildcard = folder_and_pattern(pattern)
        with explained(pattern):
            names = list(islice(filter(is_table, files_under(top, wildcard)), MAX_FILES + 1))
        if not 0 < len(names) <= MAX_FILES:
            raise Retry(f"{pattern} must fit from 1 to {MAX_FILES} tables.")
        self.notes.append(f"{pattern} is {len(names)} file(s): {_listed(names)}.")
        return names

    def _meant(self, name: str) -> str:
        """The one table that is called this but for case, punctuation, its folder or its suffix."""
        nearby = islice(files_under(locate("."), ""), _LOOKED_AT) if self._folder else ()
        tables = list(
            dict.fromkeys([*self._attached, *(n for n in nearby if is_table(n) and not looks_secret(n))])
        )
        for spelling in (str, os.path.basename, lambda path: os.path.splitext(os.path.basename(path))[0]):
            if len(alike := [each for each in tables if _letters(spelling(each)) == _letters(name)]) == 1:
                self.notes.append(f"{name} was taken as '{alike[0]}'.")
                return alike[0]
        others = f" There are: {_listed(tables)}." if tables else ""
        raise Retry(f"There is no table file called {name}.{others}")


def _on_disk(name: str, sheet: str, encoding: str) -> Source:
    target = locate(name)
    if looks_secret(name):
        raise Retry(f"{name} may hold secrets, so it cannot be queried.")
    if not is_table(name) and not name.lower().endswith((".txt", ".tab", ".psv", ".dat")):
        raise Retry(f"{name} is not a table: its name does not end in .csv, .tsv, .xlsx, .parquet or .json.")
    with opened(target, name) as file:
        return Source.of(file, name, sheet, encoding)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def _listed(names: Iterable[str]) -> str:
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:_LISTED]) + (f" and {len(quoted) - _LISTED} more" if quoted[_LISTED:] else "")
