"""The batch's own process: it feeds the queue, recovers lost rows and writes the results in order."""

from __future__ import annotations

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from treadle import Agent, ChatBusy, ModelError, StoreError, Usage, UsageError
from treadle.batch.ledger import Batch, Ledger, Limits
from treadle.batch.prepare import prepare, spooled
from treadle.batch.results import Outcome, ResultsFile, escape
from treadle.batch.rows import Reader, Source
from treadle.batch.worker import Worker, shared_store
from treadle.store import Store, open_store

if TYPE_CHECKING:
    from treadle.batch.queue import Queue

MAX_CONCURRENCY = 1000  # each row in progress has a thread
_TICK = 0.05  # seconds between looks for new results
_SWEEP = 1.0  # seconds between looks for lost rows
_WRITE = 0.5  # seconds between writes to the results file
_OUTAGE = 60.0  # seconds to wait for a database server to come back


class Progress(NamedTuple):
    finished: int
    total: int
    failed: int  # of those finished, the ones with no answer
    tokens: int
    cost: float | None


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
    """Run the agent on each row of a file or iterable, and write a JSON line for each, in order.

    Called again with the same `output`, it goes on where it stopped. `concurrency` is for each process;
    `rate` (model requests a minute) and the totals are for all of them together. `approve` and `deny`
    are row numbers, from 1. With a Postgres URL as `database`, workers can join in, and `work=False`
    leaves the rows to them. Raises `ModelError` if no request can succeed, as with a bad key.
    """
    began = time.monotonic()
    limits = Limits(rate, total_tokens, total_cost)
    results, reader = ResultsFile(output), Reader(rows, template)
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
        store, name = stack.enter_context(_held_store(results.path, database))
        ledger = Ledger(store)
        worker = Worker(agent, ledger)
        before = ledger.named(name)
        written = prepare(
            ledger, name, given, worker.signature, results, restart=restart, accept=accept_changes
        )
        _decide(agent, ledger, name, approve, deny, reason)
        coordinator = _Coordinator(worker, ledger.start(name, worker.signature, limits), results, written)
        where = database or os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "queue.db")

        def coordinate() -> None:
            with closing(Queue(where, worker.signature)) as queue:
                if before and database:
                    queue.remove(before.run)
                coordinator.run(queue, concurrency, work, on_progress, _OUTAGE if database else 0)

        # On a thread, Ctrl-C cannot land in the middle of a write, and DBOS sees no notebook's event loop.
        with ThreadPoolExecutor(1, "treadle-batch") as thread:
            try:
                thread.submit(coordinate).result()
            finally:
                worker.leaving.set()
        batch = coordinator.batch
        return Summary(
            given.total,
            {stop: count for stop, count in ledger.counts(batch.id).items() if stop},
            coordinator.earlier if before and before.id == batch.id and before.input == batch.input else 0,
            batch.tokens,
            batch.cost,
            time.monotonic() - began,
            batch.stop_message or None,
            next(
                ((number, result["error"]) for number, result in ledger.stopped(batch.id, "error", 1)), None
            ),
            {
                number: result["pending"]
                for number, result in ledger.stopped(batch.id, "approval", given.total)
            },
            list(reader.notes),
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


def _decide(
    agent: Agent[Any], ledger: Ledger, name: str, approve: Collection[int], deny: Collection[int], reason: str
) -> None:
    if both := set(approve) & set(deny):
        raise UsageError(f"Row {min(both)} cannot be both approved and denied.")
    batch = ledger.named(name)
    for number in (*approve, *deny):
        if not batch or not (saved := ledger.chat(batch.id, number)):
            raise UsageError(f"The batch has no row {number}.")
        chat = agent.chat(saved, store=ledger.store)
        for call in chat.pending:
            if number in approve:
                chat.approve(call)
            else:
                chat.deny(call, reason)


class _Coordinator:
    def __init__(self, worker: Worker, run: str, results: ResultsFile, written: int) -> None:
        self._worker, self._ledger, self._run = worker, worker.ledger, run
        self._results, self._written = results, written
        self.batch = self._current()
        self._counts = Counter(self._ledger.counts(self.batch.id))
        self._total = self._counts.total()
        self.earlier = self._total - self._counts.pop(None, 0)
        self._fed = 0  # the last row put in the queue
        self._queued: set[int] = set()  # rows in the queue, with no result yet
        self._workers = 1
        self._next_sweep = self._next_write = 0.0

    def run(
        self, queue: Queue, concurrency: int, work: bool, report: Callable[[Progress], object], outage: float
    ) -> None:
        worker = self._worker
        with ExitStack() as stack:
            queue.open(self._run, concurrency)
            stack.callback(self._end, queue)
            stack.enter_context(worker.alive())
            stack.enter_context(queue.launched(worker.id, worker.run_row if work else None))
            stack.callback(worker.close)
            failing_since = None
            while not worker.leaving.is_set():
                try:
                    self._tick(queue, concurrency)
                    failing_since = None
                except StoreError:
                    failing_since = failing_since or time.monotonic()
                    if time.monotonic() - failing_since >= outage:
                        raise
                finished = self._counts.total()
                failed = finished - self._counts["done"]
                report(Progress(finished, self._total, failed, self.batch.tokens, self.batch.cost))
                if self._written == self._total:
                    return
                worker.leaving.wait(_TICK)
        if worker.fault:
            raise worker.fault

    def _tick(self, queue: Queue, concurrency: int) -> None:
        self.batch = batch = self._current()
        if batch.stop_reason == "setup":
            raise self._worker.fault or ModelError(batch.stop_message, "setup")
        if batch.stop_reason or time.monotonic() > self._next_sweep:
            self._sweep(queue, concurrency)
        for number, stop_reason in self._ledger.finished_among(batch.id, self._queued).items():
            self._queued.remove(number)
            self._counts[stop_reason] += 1
        # Only a few rounds of work are queued at a time, so that memory stays flat and a stop is prompt.
        room = (3 * concurrency + 32) * self._workers - len(self._queued)
        if (
            room > 0
            and not batch.stop_reason
            and (more := self._ledger.unfinished(batch.id, self._fed, room))
        ):
            queue.put(self._run, more, concurrency)
            self._queued.update(more)
            self._fed = more[-1]
        self._write()
        self.batch = self._current()

    def _sweep(self, queue: Queue, concurrency: int) -> None:
        """Put back the rows of dead workers, and any that came off the queue with no result."""
        ledger, batch, signature = self._ledger, self.batch, self._worker.signature
        self._workers = max(1, len(ledger.alive(signature)))
        active = queue.tend(self._run, lambda: ledger.alive(signature))
        if not batch.stop_reason:
            lost = self._queued.difference(active)
            queue.put(self._run, lost.difference(ledger.finished_among(batch.id, lost)), concurrency)
            if not self._queued:
                self._fed = self._written  # A server that crashed may have lost results that were seen.
        elif not any(active.values()):
            ledger.finish(
                self._run, None, Outcome.failed(batch.stop_message, Usage(billed=0), batch.stop_reason)
            )
        self._next_sweep = time.monotonic() + _SWEEP

    def _write(self) -> None:
        gaps = self._ledger.unfinished(self.batch.id, self._written, 1)
        last = gaps[0] - 1 if gaps else self._total
        if last > self._written and (last == self._total or time.monotonic() > self._next_write):
            self._next_write = time.monotonic() + _WRITE
            self._ledger.flush(self._run)  # so that the file never has a line that the ledger could lose
            self._results.add(self._counted(self._ledger.rows(self.batch.id, self._written, last)))

    def _counted(self, rows: Iterator[tuple[str, str, bool]]) -> Iterator[tuple[str, str]]:
        for fields, result, _ in rows:
            self._written += 1
            yield fields, result

    def _current(self) -> Batch:
        if batch := self._ledger.running(self._run):
            return batch
        raise UsageError("Another process has taken over this batch.")

    def _end(self, queue: Queue) -> None:
        with suppress(StoreError):  # The next run clears up instead.
            self._ledger.stop(self._run, "ended", "")
            queue.remove(self._run)
