"""What the command's exit code means."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2
    APPROVAL = 3
    LIMIT = 4
    NO_ANSWER = 5
    BLOCKED = 6
    INTERRUPTED = 130  # 128 + SIGINT, as shells report it
    CLOSED_PIPE = 141  # 128 + SIGPIPE


BY_STOP_REASON = {
    "done": Exit.DONE,
    "approval": Exit.APPROVAL,
    "max_steps": Exit.LIMIT,
    "token_budget": Exit.LIMIT,
    "cost_budget": Exit.LIMIT,
    "timeout": Exit.LIMIT,
    "stuck": Exit.NO_ANSWER,
    "truncated": Exit.NO_ANSWER,
    "refused": Exit.NO_ANSWER,
    "blocked": Exit.BLOCKED,
    "cancelled": Exit.INTERRUPTED,
}
