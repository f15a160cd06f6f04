"""A system prompt in sections."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Instructions:
    """Each section is a text, or a list of points. Those left empty are left out."""

    goal: str | Sequence[str] = ""
    returns: str | Sequence[str] = ""
    warnings: str | Sequence[str] = ""
    context: str | Sequence[str] = ""

    def __str__(self) -> str:
        sections = {
            "Goal": self.goal,
            "What to return": self.returns,
            "Warnings": self.warnings,
            "Context": self.context,
        }
        return "\n\n".join(
            f"# {title}\n"
            + (body.strip() if isinstance(body, str) else "\n".join(f"- {point}" for point in body))
            for title, body in sections.items()
            if body
        )
