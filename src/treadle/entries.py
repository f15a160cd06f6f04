"""The kinds of entry in `chat.log`, for programs that show or count what a chat did."""

from treadle.core.earlier import EarlierWrites
from treadle.core.entries import (
    Amended,
    Asked,
    Began,
    Configured,
    Continued,
    Decided,
    Entry,
    Finished,
    InstructionsImported,
    Nested,
    Rejected,
    Rewound,
    Spent,
    Started,
    Stopped,
    Summarised,
    Suspended,
    TakenBack,
)
from treadle.core.messages import Reply, Said

__all__ = [
    "Amended",
    "Asked",
    "Began",
    "Configured",
    "Continued",
    "Decided",
    "EarlierWrites",
    "Entry",
    "Finished",
    "InstructionsImported",
    "Nested",
    "Rejected",
    "Reply",
    "Rewound",
    "Said",
    "Spent",
    "Started",
    "Stopped",
    "Summarised",
    "Suspended",
    "TakenBack",
]
