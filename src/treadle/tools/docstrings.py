"""Parts a docstring into what describes each parameter, and the rest.

Only a parameter's own entry is taken out, so what is not understood stays in the description. Libraries
work the other way round, and drop what they have no field for.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import takewhile

_HEADING = r"(?i)(?:keyword |other )?(?:args|arguments|parameters|params):?"
_UNDERLINE = r"-{3,}"
_GOOGLE = r"(?:- )?\*?(?P<name>\w+)(?: ?\((?P<type>.*?)\))?:(?P<text>.*)"
_NUMPY = r"\*?(?P<name>\w+)(?: ?:(?P<type>.*))?(?P<text>)"
_SPHINX = r"[:@](?:param|parameter|arg|argument|keyword) (?:(?P<type>[^:]+) )?\*?(?P<name>\w+) ?:(?P<text>.*)"
_SPHINX_TYPE = r"[:@]type (?P<name>\w+) ?:(?P<type>.*)(?P<text>)"
_PLAIN_TYPE = r"(?:[\w.]+(?:\[.*\])?)?(?:,? ?optional)?"  # The schema says as much.


def split(docstring: str, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The description, and that of each parameter in `names` that has an entry."""
    lines, position = docstring.split("\n"), 0
    kept: list[str] = []
    described: dict[str, str] = {}
    while position < len(lines):
        if re.fullmatch(_HEADING, lines[position].strip()):
            position = _take_section(lines, position, names, kept, described)
        elif end := _take_entry(lines, position, (_SPHINX, _SPHINX_TYPE), names, described):
            position = end
        else:
            kept.append(lines[position])
            position += 1
    return re.sub(r"\n{3,}", "\n\n", "\n".join(kept)).strip(), described


def _take_section(
    lines: list[str], start: int, names: Collection[str], kept: list[str], described: dict[str, str]
) -> int:
    """Take the entries under a heading, and give the position after them."""
    underlined = _is_underlined(lines, start)
    first = position = start + 1 + underlined
    depth = next((_indent(line) for line in lines[first:] if line.strip()), 0)
    others = []
    while position < len(lines) and not _ends_section(lines, position, depth, names):
        at_depth = _indent(lines[position]) == depth
        forms = (_NUMPY if underlined else _GOOGLE,) if at_depth else ()
        if end := _take_entry(lines, position, forms, names, described):
            position = end
        else:
            others.append(lines[position])
            position += 1
    kept += [*lines[start:first], *others] if any(map(str.strip, others)) else [""]
    return position


def _ends_section(lines: list[str], position: int, depth: int, names: Collection[str]) -> bool:
    line = lines[position]
    if not line.strip() or _indent(line) > depth:
        return False
    is_heading = re.fullmatch(r"[A-Z][\w ]*:", line.strip()) and line.strip(" :") not in names
    return _indent(line) < depth or bool(is_heading) or _is_underlined(lines, position)


def _take_entry(
    lines: list[str], start: int, forms: tuple[str, ...], names: Collection[str], described: dict[str, str]
) -> int | None:
    """If a parameter's entry starts here, note what it says, and give the position after it."""
    matches = (re.fullmatch(form, lines[start].strip()) for form in forms)
    entry = next(filter(None, matches), None)
    if entry is None or entry["name"] not in names:
        return None
    depth = _indent(lines[start])
    more = list(takewhile(lambda line: not line.strip() or _indent(line) > depth, lines[start + 1 :]))
    while more and not more[-1].strip():
        more.pop()
    text = "\n".join(line.strip() for line in [entry["text"], *more]).strip()
    kind = (entry["type"] or "").strip()
    parts = [described.get(entry["name"]), text, "" if re.fullmatch(_PLAIN_TYPE, kind) else f"({kind})"]
    if any(parts):
        described[entry["name"]] = " ".join(filter(None, parts))
    return start + 1 + len(more)


def _is_underlined(lines: list[str], position: int) -> bool:
    return any(re.fullmatch(_UNDERLINE, line.strip()) for line in lines[position + 1 : position + 2])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
