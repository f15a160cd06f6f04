"""Sets a batch going, and sums it up."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from treadle import Agent, ChatBusy, UsageError
from treadle.batch.coordinator import Coordinator, Progress
from treadle.batch.decisions import Decisions, allow_new_decisions
from treadle.batch.ledger import Batch, Budget, Ledger
from treadle.batch.outage import outlast
from treadle.batch.prepare import prepare, spooled
from treadle.batch.results import ResultsFile, escape
from treadle.batch.rows import Reader, Source
from treadle.batch.worker import Worker, shared_store
from treadle.store import Store, open_store

MAX_CONCURRENCY = 1000  # each row in progress has a thread


@dataclass(frozen=True)
class Summary:
    """How the whole batch stands, earlier runs of it included."""

    total: int
    counts: dict[str, int]  # rows by stop reason
    earlier: int  # rows that an earlier run had finished
    tokens: int
    cost: float | None
    seconds: float
    stopped: str | None  # why it ended early, if a budget ran out
    first_error: tuple[int, str] | None  # a row's number, and its error
    pending: dict[int, list[dict[str, Any]]]  # by row number, the calls that wait for approval
    notes: list[str]  # about how the input was read

    @property
    def ok(self) -> bool:
        return self.counts.get("done") == self.total


def run_batch(
    agent: Agent[Any],
    rows: Source,
    output: str | os.PathLike[str],
    *,
    template: str | None = None,
    encoding: str | None = None,
    context: object = None,
    concurrency: int = 8,
    rate: float | None = None,
    total_tokens: int | None = None,
    total_cost: float | None = None,
    approve: Collection[int] = (),
    deny: Collection[int] = (),
    reason: str = "",
    accept_changes: bool = False,
    restart: bool = False,
    database: str | None = None,
    work: bool = True,
    on_progress: Callable[[Progress], object] = lambda progress: None,
) -> Summary:
    """Run the agent on each row of a file or iterable, and write a line of JSON or CSV for each, in order.

    Called again with the same `output`, it goes on where it stopped. `concurrency` is for each process;
    `rate` (model requests a minute) and the totals are for all of them together. `approve` and `deny`
    are row numbers, from 1. With a Postgres URL as `database`, workers can join in, and `work=False`
    leaves the rows to them. Raises `ModelError` if no request can succeed, as with a bad key.
    """
    began = time.monotonic()
    limits = Budget(rate, total_tokens, total_cost)
    results, reader = ResultsFile(output), Reader(rows, template, encoding)
    if not 1 <= concurrency <= MAX_CONCURRENCY or any(
        limit is not None and not limit > 0 for limit in limits
    ):
        raise UsageError(f"Concurrency is from 1 to {MAX_CONCURRENCY}, and a rate or a total is above 0.")
    if not work and not database:
        raise UsageError("Workers need a Postgres database to share. Name one, or run the rows here.")
    with suppress(OSError):
        if isinstance(rows, str | os.PathLike) and results.path.samefile(rows):
            raise UsageError("The results would overwrite the input. Give them another name.")
    from treadle.batch.queue import Queue

    with ExitStack() as stack:
        given = stack.enter_context(spooled(reader))
        decisions = Decisions(approve, deny, reason, given.total)
        store, name = stack.enter_context(_held_store(results.path, database))
        ledger = Ledger(store)
        worker = Worker(agent, ledger, context)
        before = ledger.named(name)
        written = prepare(ledger, name, given, agent, results, restart=restart, accept=accept_changes)
        decisions.apply(ledger, name, agent)
        coordinator = Coordinator(worker, ledger.start(name, worker.signature, limits), results, written)
        where = database or os.path.join(os.path.dirname(store.database.location), "queue.db")

        def coordinate() -> None:
            with closing(Queue(where, worker.signature)) as queue:
                if before and database:
                    queue.remove(before.run)
                coordinator.run(queue, concurrency, work, on_progress)

        # On a thread, Ctrl-C cannot land in the middle of a write, and DBOS sees no notebook's event loop.
        with ThreadPoolExecutor(1, "treadle-batch") as thread:
            try:
                job = thread.submit(coordinate)
                while not job.done():
                    wait([job], 0.1)  # A signal that lands on another thread does not end a wait.
                job.result()
            finally:
                worker.leaving.set()
        outlast(lambda: allow_new_decisions(ledger, name))
        batch = coordinator.batch
        same = before and (before.id, before.input) == (batch.id, batch.input)
        earlier, notes = coordinator.earlier if same else 0, list(reader.notes)
        return outlast(lambda: _summary(ledger, ledger.named(name) or batch, earlier, began, notes))


def _summary(ledger: Ledger, batch: Batch, earlier: int, began: float, notes: list[str]) -> Summary:
    counts = ledger.counts(batch.id)
    total = sum(counts.values())
    errors, waiting = ledger.stopped(batch.id, "error", 1), ledger.stopped(batch.id, "approval", total)
    return Summary(
        total=total,
        counts={stop: count for stop, count in counts.items() if stop},
        earlier=earlier,
        tokens=batch.tokens,
        cost=batch.cost,
        seconds=time.monotonic() - began,
        stopped=batch.stop_message or None,
        first_error=next(((number, result["error"]) for number, result in errors), None),
        pending={number: result["pending"] for number, result in waiting},
        notes=notes,
    )


@contextmanager
def _held_store(output: Path, database: str | None) -> Iterator[tuple[Store, str]]:
    """Where the batch is kept, and its name there."""
    if database:
        store, name = shared_store(database), escape(str(output.resolve()))
    else:
        store, name = open_store(f"{output}.state/batch.db"), "batch"
    with closing(store), ExitStack() as stack:
        try:
            stack.enter_context(store.hold(name))
        except ChatBusy:
            raise ChatBusy(f"Another process is running the batch for {output}.") from None
        yield store, name
