"""Finding text inside files."""

import os
import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from treadle import Retry, in_script, tool
from treadle.documents.charsets import codec_named
from treadle.toolbox.listing import Folder, folder_and_pattern, folders_under
from treadle.toolbox.masks import masked_part
from treadle.toolbox.readable import Unreadable, open_readable
from treadle.toolbox.sieve import suspects
from treadle.toolbox.text_file import Stretch, can_disguise_secrets
from treadle.toolbox.workspace import explained, has_secret_name, looks_secret, unix_newlines

MAX_MATCHES = 50
SCRIPT_MATCHES = 100_000
MAX_PATTERN = 1_000
LINE_CHARACTERS = 200
SEARCH_SECONDS = 20

_NAMED = 3  # files in one note


@tool(read_only=True)
def search_files(pattern: str, path: str = ".", encoding: str = "") -> str:
    """Find text or a regex inside files and notes, in any case. path is a folder, a file or a glob."""
    wanted = _Pattern(pattern)
    search = _Search(wanted, encoding)
    top, wildcard = folder_and_pattern(path)
    with explained(path):
        codec_named(encoding or "utf-8")  # A wrong name is an error, not a reason to pass over each file.
        if can_disguise_secrets(encoding):
            raise Retry(f"A search cannot be told to use {encoding}. Leave it out: a BOM is recognised.")
        if top.is_dir():
            search.through(folders_under(top, wildcard, search.failed))
        elif looks_secret(path):
            raise Retry(f"{path} may hold secrets, so it is not searched.")
        else:
            search.within(os.path.relpath(top))
    if in_script():
        if search.stopped:
            raise Retry(f"{search.stopped} Narrow the pattern or the path.")
        return "\n".join(search.found.values())
    nothing = f"No match for {pattern}{'' if wanted.is_expression else ', taken as plain text'}."
    if top.is_dir():
        nothing += " Ignored, binary and secret files were not searched."
    lines = list(search.found.values())
    return "\n".join([*(lines if lines or search.stopped else [nothing]), *search.notes()])


class _Search:
    def __init__(self, wanted: "_Pattern", encoding: str) -> None:
        self.found: dict[tuple[str, int], str] = {}
        self.stopped = ""  # why, if it was before the end
        self._matches, self._may_match = wanted.matches, wanted.may_match
        self._encoding = encoding
        self._deadline = time.monotonic() + SEARCH_SECONDS
        self._caveats: dict[str, list[str]] = {}  # with the files that each is about

    def through(self, folders: Iterable[Folder]) -> None:
        for folder in folders:
            for name in folder.names if self._encoding else suspects(folder, self._may_match):
                self._try(folder.prefix + name)
                if self._is_over(folder.prefix + name):
                    return
            if self._is_over(folder.prefix + folder.names[-1]):
                return

    def _try(self, name: str) -> None:
        try:
            if not has_secret_name(os.path.abspath(name)):
                self.within(name)
        except Unreadable as problem:
            self._caveats.setdefault(f"Not searched: {str(problem).replace(name, 'it', 1)}", []).append(name)
        except Retry as problem:  # Links and binary files are passed over without a word.
            if isinstance(problem.__cause__, OSError):
                self.failed(problem.__cause__)

    def within(self, name: str) -> None:
        earlier = len(self.found)
        with open_readable(name, name, self._encoding) as file:
            for stretch in file.stretches():
                if self._is_over(name):
                    break
                self._look_at(name, stretch)
        shown = "".join(list(self.found.values())[earlier:])
        if caveat := file.caveat(shown):  # Also with no match, which a wrong encoding can cause.
            self._caveats.setdefault(caveat, []).append(name)

    def failed(self, error: OSError) -> None:
        names = self._caveats.setdefault(f"Not searched: {error.strerror}.", [])
        names.append(os.path.relpath(error.filename or "."))

    def notes(self) -> Iterator[str]:
        for caveat, names in self._caveats.items():
            others = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
            yield f"[{', '.join(names[:_NAMED])}{others}: {caveat}]"
        if self.stopped:
            yield f"[{self.stopped} Narrow the pattern or the path.]"

    def _is_over(self, name: str) -> bool:
        if not self.stopped and time.monotonic() > self._deadline:
            self.stopped = f"Out of time at {name}."
        return bool(self.stopped)

    def _look_at(self, name: str, stretch: Stretch) -> None:
        # Parts of one long line overlap, so that no match falls between two.
        overlap = "" if stretch.text.endswith("\n") else stretch.after[:MAX_PATTERN].partition("\n")[0]
        if not self._matches(stretch.text + overlap):
            return
        # The masked text is what counts. Otherwise a key could be guessed, a character at a time.
        start = len(stretch.before)
        end = start + len(stretch.text + overlap)
        text = masked_part(stretch.before + stretch.text + stretch.after, start, end)
        for number, line in enumerate(text.removesuffix("\n").split("\n"), stretch.line):
            if (name, number) in self.found or not self._matches(line):
                continue
            if len(self.found) == (SCRIPT_MATCHES if in_script() else MAX_MATCHES):
                self.stopped = "There are more."
                return
            shown = line.strip() if in_script() else _excerpt(line.strip(), self._matches)
            self.found[name, number] = f"{name}:{number}: {shown}"


class _Pattern:
    """Matches in any case, both as plain text and, if it is one, as a regular expression."""

    def __init__(self, pattern: str) -> None:
        if not 0 < len(pattern) <= MAX_PATTERN or "\n" in pattern:
            raise Retry(f"The pattern must be one line, of 1 to {MAX_PATTERN} characters.")
        pattern = _as_it_looks(pattern)
        self.is_expression = _is_expression(pattern)
        self._is_words = re.fullmatch(r"[\w|-]+", pattern, re.ASCII) is not None
        literal = re.escape(pattern)
        self._test = _compiled(f"{literal}|{pattern}" if self.is_expression else literal)

    def matches(self, text: str) -> bool:
        return self._test(_as_it_looks(text))

    def may_match(self, data: bytes) -> bool:
        """False only for a file that is UTF-8 and has no match."""
        try:
            text = data.decode()
        except UnicodeError:
            return True
        if self._is_words:  # Respelling is half the work on accented text, and makes no new ASCII word.
            return self._test(data)
        return self.matches(unix_newlines(text.removeprefix("\ufeff")))


def _as_it_looks(text: str) -> str:
    """One spelling for accents, and for spaces, that nobody can tell apart."""
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\u202f", " ")


def _is_expression(pattern: str) -> bool:
    from pydantic_core import SchemaError

    try:
        # Read as expressions, "a || b" and "$" would match every line, and "c++" every c.
        return pattern == ".*" or not ("++" in pattern or _compiled(f"{re.escape(pattern)}|{pattern}")(""))
    except SchemaError:
        if re.search(r"\(\?<?[=!]|\\[1-9]", pattern):
            raise Retry("Patterns cannot use look-around or backreferences.") from None
        return False


def _compiled(expression: str) -> Callable[[str | bytes], bool]:
    # Pydantic's engine is Rust's, which takes linear time. Python's can take years, and cannot be stopped.
    from pydantic_core import SchemaValidator, core_schema

    return SchemaValidator(core_schema.str_schema(pattern=f"(?im){expression}")).isinstance_python


def _excerpt(line: str, matches: Callable[[str], bool]) -> str:
    """The line or, if it is long, the stretch that holds the match."""
    if len(line) <= LINE_CHARACTERS:
        return line
    starts = range(0, len(line), LINE_CHARACTERS // 2)
    start = next((at for at in starts if matches(line[at : at + LINE_CHARACTERS])), 0)
    end = start + LINE_CHARACTERS
    return "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
