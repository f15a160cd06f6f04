"""Telling a model where it works: the directory, system and date, AGENTS.md, and the skills on offer."""

from __future__ import annotations

import platform
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import TypeVar

from treadle import Agent, Hooks
from treadle.briefing.project import agents_files, project_folders, shown
from treadle.briefing.skills import Skill, find_skills, read_skill
from treadle.entries import Briefing

__all__ = ["briefed"]

T = TypeVar("T")

_CHARACTERS = 32 * 1024  # of all the AGENTS.md files together
_SHORT_CHARACTERS = 1_500
_SKILLS, _SHORT_SKILLS = 100, 8
_SHORT_DESCRIPTION = 100


def briefed(agent: Agent[T]) -> Agent[T]:
    """A copy whose chats each start with a briefing on the working directory, and keep it."""
    if any(hooks.brief is _brief for hooks in agent.hooks):
        return agent
    tools = [*agent.tools, read_skill] if find_skills(warn=False) else agent.tools
    return agent.replace(tools=tools, hooks=[*agent.hooks, Hooks(brief=_brief)])


def _brief() -> Briefing:
    files, skills = agents_files(), list(find_skills(warn=True).values())
    system = platform.system().replace("Darwin", "macOS")
    today = f"{date.today():%A %Y-%m-%d}"
    repository = " (in a git repository)" if (project_folders()[0] / ".git").exists() else ""
    full = [
        f"# Where you are\nWorking directory: {Path.cwd()}{repository}\n"
        f"System: {system} {platform.machine()}\nThis chat began on {today}.\n"
        "Relative paths start at the working directory. Change only what the user's request calls for, "
        "and say what you could not do or check.",
        *_instructions(files, _CHARACTERS),
        *(
            ["A folder below may have its own AGENTS.md. Read it before you change files there."]
            if files
            else []
        ),
        *_skills(skills, _SKILLS, None),
    ]
    short = [
        f"Working directory: {Path.cwd()}\nSystem: {system}\nThis chat began on {today}.",
        *_instructions(files, _SHORT_CHARACTERS),
        *_skills(skills, _SHORT_SKILLS, _SHORT_DESCRIPTION),
    ]
    length = sum(map(len, files.values()))
    loaded = [shown(path) for path in files] + (
        [f"{len(skills)} skill{'s' * (len(skills) > 1)}"] if skills else []
    )
    return Briefing(
        "\n\n".join(full),
        "\n\n".join(short),
        tuple(loaded),
        cut=length > _CHARACTERS or len(skills) > _SKILLS,
        short_cut=length > _SHORT_CHARACTERS or len(skills) > _SHORT_SKILLS,
    )


def _instructions(files: dict[Path, str], room: int) -> Iterator[str]:
    """Each file gets an equal share of the room, and what a short one leaves goes to the others."""
    shares = {}
    for count, path in enumerate(sorted(files, key=lambda path: len(files[path]))):
        shares[path] = min(len(files[path]), room // (len(files) - count))
        room -= shares[path]
    for path, text in files.items():
        if len(text) > shares[path]:
            start = text[: shares[path]]
            text = f"{start.rpartition(chr(10))[0] or start}\n[The rest of this file is left out.]"
        yield f"# Instructions from {shown(path)}\n{text}"
    if len(files) > 1:
        yield "Where these files disagree, the later one holds."


def _skills(skills: list[Skill], most: int, description: int | None) -> Iterator[str]:
    if skills:
        rows = [f"- {skill.name}: {skill.description[:description]}" for skill in skills[:most]]
        yield "\n".join(["# Skills", "Before a task that one of these fits, read it with read_skill.", *rows])
