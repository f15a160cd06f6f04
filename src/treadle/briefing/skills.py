"""Skills: folders with a SKILL.md, of which the model is told only the name and description until it asks."""

from __future__ import annotations

import os
import re
import warnings
from pathlib import Path
from typing import NamedTuple

from treadle import Retry, UsageError, tool
from treadle.briefing.project import project_folders, read_text, shown

_LONGEST_DESCRIPTION = 1024


class Skill(NamedTuple):
    name: str
    description: str
    folder: Path


def find_skills(warn: bool) -> dict[str, Skill]:
    """By name. Of two with one name, that nearest the working directory counts."""
    folders = project_folders()
    skills: dict[str, Skill] = {}
    for top, within in [*((folder, folders[0]) for folder in reversed(folders)), (Path.home(), None)]:
        for file in filter(os.path.isfile, sorted(top.glob(".agents/skills/*/SKILL.md"))):
            try:
                skill = _parse(file, read_text(file, within))
                skills.setdefault(skill.name, skill)
            except UsageError as problem:
                if warn:
                    warnings.warn(f"{problem} That skill is left out.", stacklevel=1)
    return skills


@tool(read_only=True)
def read_skill(name: str, file: str = "SKILL.md") -> str:
    """Read the instructions of a listed skill.

    Args:
        file: Another file of that skill, as its instructions name it.
    """
    skills = find_skills(warn=False)
    if name not in skills:
        raise Retry(f"There is no skill called {name}. The skills are: {', '.join(skills) or 'none'}.")
    folder = skills[name].folder
    if not os.path.isfile(folder / file):
        raise Retry(f"The skill {name} has no file {file}.")
    try:
        text = read_text(folder / file, None if file == "SKILL.md" else folder)
    except UsageError as problem:
        raise Retry(str(problem)) from None
    return f"[This skill's files are in {shown(folder)}]\n{text}"


def _parse(file: Path, text: str) -> Skill:
    header = re.match(r"---[ \t]*\n(.*?)\n---", text, re.DOTALL)
    name, description = (_field(header[1] if header else "", key) for key in ("name", "description"))
    if not description:
        raise UsageError(f"{shown(file)} has no description in a header between --- lines.")
    return Skill((name or file.parent.name)[:64], description[:_LONGEST_DESCRIPTION], file.parent)


def _field(header: str, key: str) -> str:
    """Not by a YAML parser, which would refuse the unquoted colons that many descriptions have."""
    found = re.search(rf"(?m)^{key}:(?:[ \t]*[|>][+-]?[ \t]*$)?(.*(?:\n(?:[ \t].*)?$)*)", header)
    value = " ".join(found[1].split()) if found else ""
    quote = value[:1]
    if quote in ("'", '"') and value.endswith(quote):
        return value[1:-1].replace("''" if quote == "'" else '\\"', quote)
    return value
