"""Where to look for what a provider objects to, when leaving out the last message has not helped."""

from __future__ import annotations

from collections.abc import Sequence, Set

from treadle.core.messages import Message, Reply, Said


def narrowings(transcript: Sequence[Message], left_out: Set[int]) -> list[int]:
    """Ever earlier places from which to go without all but the new message: 0, 1, 2, 4… answered turns.

    There are none at a first failure, since the new message is then the likely cause.
    """
    last = len(transcript) - 1
    if last < 1 or not _is_prompt(transcript[last]) or isinstance(transcript[last - 1], Reply):
        return []
    answered = max((at for at, message in enumerate(transcript) if isinstance(message, Reply)), default=-1)
    turns = [at for at in range(answered, -1, -1) if _is_prompt(transcript[at])]
    doubling = [turns[2**power - 1] for power in range(len(turns).bit_length())]
    starts = dict.fromkeys([answered + 1, *doubling, 0])
    return [start for start in starts if not left_out >= set(range(start, last))]


def _is_prompt(message: Message) -> bool:
    return isinstance(message, Said) and message.by != "treadle"
