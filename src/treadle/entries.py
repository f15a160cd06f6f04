"""The kinds of entry in `chat.log`, for programs that show or count what a chat did."""

from treadle.core.entries import (
    Amended,
    Asked,
    Began,
    Briefed,
    Configured,
    Decided,
    Entry,
    Finished,
    Nested,
    Rewound,
    Spent,
    Started,
    Stopped,
    Summarised,
    Suspended,
)
from treadle.core.messages import Reply, Said

__all__ = [
    "Amended",
    "Asked",
    "Began",
    "Briefed",
    "Configured",
    "Decided",
    "Entry",
    "Finished",
    "Nested",
    "Reply",
    "Rewound",
    "Said",
    "Spent",
    "Started",
    "Stopped",
    "Summarised",
    "Suspended",
]
