"""What the owner of a chat lets its users see."""

from typing import NamedTuple


class Shown(NamedTuple):
    calls: bool  # and reasoning. A call that needs the user's approval, and a call's files, are always shown.
    usage: bool
