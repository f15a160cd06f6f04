"""What a change of input or agent means for the work that a batch has done."""

from __future__ import annotations

import operator
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import takewhile
from typing import Any

from treadle import Agent, Reply, StopReason, UsageError, toolbox
from treadle.batch.ledger import Batch, Ledger, Place
from treadle.batch.worker import signature
from treadle.entries import Entry, Started, Stopped


def refuse_changes(ledger: Ledger, batch: Batch, digest: str, agent: Agent[Any]) -> None:
    """Raises `UsageError` if something has changed, and any row has an answer or has had an effect."""
    if batch.input != digest:
        change = "The input has changed since this batch began."
    elif batch.agent == signature(agent):
        return
    elif not agent.tools and batch.agent == signature(agent.replace(tools=toolbox.DEFAULT)):
        if not any(isinstance(entry, Reply) and entry.calls for entry in ledger.entries(batch.id)):
            return  # Nothing that was done rests on them.
        change = "This batch has used the default tools. To go on with them, give --tools default."
    else:
        change = "The model, instructions or tools have changed since this batch began."
    if any(_is_effect(entry) or _is_answer(entry) for entry in ledger.entries(batch.id)):
        raise UsageError(
            f"{change} --accept-changes keeps the answers to prompts that are the same, and runs the rest. "
            "--restart runs every row again, and repeats what its tools did."
        )


def carry_over_effects(ledger: Ledger, batch: str) -> None:
    """A row whose prompt changes gets a new chat, which must know what the old one did.

    So it is given the old log. The worker takes that back, and doing the same again then needs approval.
    """
    store = ledger.store
    for old, new in _successions(ledger, batch):
        with store.hold(old) if ledger.shared else nullcontext():
            past = store.read(old)
        present = store.read(new)  # from a try that was cut short, or from when the row last had this prompt
        shared = sum(takewhile(bool, map(operator.eq, past, present)))
        if any(map(_is_effect, past[shared:])):
            missing = past[shared:] if shared == len(present) else past
            for position, entry in enumerate(missing, len(present)):
                store.append(new, position, entry)


def _successions(ledger: Ledger, batch: str) -> Iterator[tuple[str, str]]:
    """Chats that leave, each with the one that arrives for the same fields or else the same number."""
    by_fields: dict[int, deque[Place]] = defaultdict(deque)
    for old in ledger.leaving(batch):
        by_fields[old.fields].append(old)
    if not by_fields:
        return
    by_number = {}
    for new in ledger.arriving(batch):
        if alike := by_fields.get(new.fields):
            yield alike.popleft().chat, new.chat
        else:
            by_number[new.number] = new
    for alike in by_fields.values():
        yield from ((old.chat, by_number[old.number].chat) for old in alike if old.number in by_number)


def _is_effect(entry: Entry) -> bool:
    """A nested agent's effects lie within a call that was started too."""
    return isinstance(entry, Started)


def _is_answer(entry: Entry) -> bool:
    return isinstance(entry, Stopped) and entry.reason is StopReason.DONE
