"""The batch's own process: it feeds the queue, recovers lost rows and writes the results in order."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, NamedTuple

from treadle import ModelError, StoreError, Usage, UsageError
from treadle.batch.ledger import Batch
from treadle.batch.outage import outlast
from treadle.batch.results import ResultsFile, RowResult
from treadle.batch.worker import Worker
from treadle.store import Disconnected

if TYPE_CHECKING:
    from treadle.batch.queue import Queue

_TICK = 0.1  # seconds between looks for new results
_SWEEP = 1.0  # seconds between looks for lost rows
_WRITE = 0.5  # seconds between writes to the results file
_GRACE = 2.0  # seconds after an outage for workers to say that they are alive


class Progress(NamedTuple):
    finished: int
    total: int
    failed: int  # of those finished, the ones with no answer
    tokens: int
    cost: float | None


class Coordinator:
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
        self._next_sweep = self._next_write = self._grace_until = 0.0

    def run(self, queue: Queue, concurrency: int, work: bool, report: Callable[[Progress], object]) -> None:
        worker = self._worker
        with ExitStack() as stack:
            queue.open(self._run, concurrency)
            stack.callback(self._end, queue)
            stack.enter_context(worker.alive())
            stack.enter_context(queue.launched(worker.id, worker.run_row if work else None))
            stack.callback(worker.close)
            while not worker.leaving.is_set():
                outlast(lambda: self._tick(queue, concurrency), worker.leaving)
                finished = self._counts.total()
                failed = finished - self._counts["done"]
                report(Progress(finished, self._total, failed, self.batch.tokens, self.batch.cost))
                if self._written == self._total:
                    return
                worker.leaving.wait(_TICK)
        if worker.fault:
            raise worker.fault

    def _tick(self, queue: Queue, concurrency: int) -> None:
        try:
            self._advance(queue, concurrency)
        except Disconnected:
            self._grace_until = time.monotonic() + _GRACE
            raise

    def _advance(self, queue: Queue, concurrency: int) -> None:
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
        if not self._queued or time.monotonic() > self._next_write:
            self._write()

    def _sweep(self, queue: Queue, concurrency: int) -> None:
        """Whatever went wrong, leave each row with no result in the queue or with a live worker."""
        ledger, batch = self._ledger, self.batch
        active = queue.taken(self._run)
        alive = ledger.alive(self._worker.signature)  # after the queue, or a new worker would seem dead
        self._workers = max(1, len(alive))
        dead = {worker for worker in active.values() if worker and worker not in alive}
        if dead and time.monotonic() > self._grace_until:
            queue.recover(dead)
        if not batch.stop_reason:
            lost = self._queued.difference(active)
            queue.put(self._run, lost.difference(ledger.finished_among(batch.id, lost)), concurrency)
            if not self._queued:
                self._fed = self._written  # A standby that took over may lack results that were seen.
        elif not any(active.values()):
            ledger.finish(
                self._run, None, RowResult.failed(batch.stop_message, Usage(billed=0), batch.stop_reason)
            )
        self._next_sweep = time.monotonic() + _SWEEP

    def _write(self) -> None:
        self._next_write = time.monotonic() + _WRITE
        gaps = self._ledger.unfinished(self.batch.id, self._written, 1)
        last = gaps[0] - 1 if gaps else self._total
        if last > self._written:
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
            if self._ledger.shared:
                queue.remove(self._run)
