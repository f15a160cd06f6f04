"""Answers, by row number, to the calls that the last run left waiting."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from treadle import Agent, UsageError
from treadle.batch.ledger import Ledger


class Decisions:
    def __init__(self, approve: Collection[int], deny: Collection[int], reason: str, total: int) -> None:
        if both := set(approve) & set(deny):
            raise UsageError(f"Row {min(both)} cannot be both approved and denied.")
        if missing := [number for number in (*approve, *deny) if number not in range(1, total + 1)]:
            raise UsageError(f"The batch has no row {missing[0]}. Rows are numbered from 1 to {total}.")
        self._approve, self._deny, self._reason = set(approve), set(deny), reason

    def apply(self, ledger: Ledger, name: str, agent: Agent[Any]) -> None:
        """The same command after a kill must not decide a row again: its next call has not been shown."""
        store = ledger.store
        info = store.info(name)
        decided = set(info.settings.get("decided", ())) if info else set()
        numbers = self._approve | self._deny
        for number, saved in ledger.waiting(name, numbers - decided):
            chat = agent.chat(saved, store=store)
            for call in chat.pending:
                if number in self._deny:
                    chat.deny(call, self._reason)
                elif not (call.form and call.form.schema.get("properties")):  # A bare yes fills nothing in.
                    chat.approve(call)
        store.describe(name, settings={"decided": sorted(decided | numbers)})


def allow_new_decisions(ledger: Ledger, name: str) -> None:
    """The run has come to its summary, which shows what waits now."""
    ledger.store.describe(name, settings={})
