"""Runs the rows that the queue hands to this process, and tells the others that it is alive."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import socket
import threading
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any

from treadle import (
    Agent,
    Chat,
    ChatBusy,
    Hooks,
    ModelError,
    Result,
    Said,
    StopReason,
    StoreError,
    TreadleError,
    Usage,
    UsageError,
    redact,
)
from treadle.batch.ledger import Batch, Ledger
from treadle.batch.outage import outlast
from treadle.batch.results import RowResult
from treadle.batch.row_log import RowLog
from treadle.code import unpacked
from treadle.entries import EarlierWrites
from treadle.store import Disconnected, Store

DEAD_AFTER = 20.0  # seconds of silence
_PAUSE = 0.25  # seconds between cancels, for a chat whose run had not yet begun
_PAUSES = (StopReason.APPROVAL, StopReason.CANCELLED)
_log = logging.getLogger("treadle.batch")


def run_worker(
    agent: Agent[Any],
    database: str,
    *,
    context: object = None,
    dead_after: float = DEAD_AFTER,
    notify: Callable[[str], None] = _log.info,
) -> None:
    """Run the rows of every batch in this Postgres database that has the same agent, until interrupted."""
    from treadle.batch.queue import Queue

    with closing(shared_store(database)) as store:
        worker = Worker(agent, Ledger(store), context, dead_after)
        with (
            closing(Queue(database, worker.signature)) as queue,
            worker.alive(),
            queue.launched(worker.id, worker.run_row),
            closing(worker),
        ):
            notify(f"Worker {worker.id} is ready for rows.")
            skipped: set[str] = set()
            while not worker.leaving.wait(1):
                with suppress(StoreError):
                    for name in set(worker.ledger.for_others(worker.signature)) - skipped:
                        skipped.add(name)
                        notify(f"Not helping with {name}: its model, instructions, tools or output differ.")
    if worker.fault:
        raise worker.fault


def shared_store(url: str) -> Store:
    """Not the one that `open_store` shares, since its locks are only leased."""
    if not url.startswith(("postgres://", "postgresql://")):
        raise UsageError("A shared database is a URL that starts with postgresql://.")
    from treadle.store.postgres import Postgres

    return Store(Postgres(url))


def signature(agent: Agent[Any]) -> str:
    """What must be the same wherever a batch's rows run. Keys, addresses and limits may differ."""
    facts = [
        [model.name for model in agent.models],
        getattr(agent.instructions, "__qualname__", "function")
        if callable(agent.instructions)
        else agent.instructions,
        sorted(tool.name for tool in unpacked(agent.list_tools())),
        agent.output_schema,
    ]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


def _terms(agent: Agent[Any]) -> str:
    """If this differs, a row that stopped with no answer may now get one."""
    facts = [signature(agent), agent.limits, dict(agent.settings)]
    return hashlib.sha256(json.dumps(facts, default=str).encode()).hexdigest()[:16]


class _Halt(Exception):
    """The row may make no more requests in this run. If the budget is why, `reason` says which."""

    def __init__(self, reason: str = "", message: str = "") -> None:
        self.reason, self.message = reason, message


class Worker:
    def __init__(
        self, agent: Agent[Any], ledger: Ledger, context: object, dead_after: float = DEAD_AFTER
    ) -> None:
        self.id = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:6]}"
        self.signature = signature(agent)
        self.ledger = ledger
        self.leaving = threading.Event()
        self.fault: TreadleError | None = None  # why it had to leave
        self._agent = agent
        self._terms = _terms(agent)
        self._context = context
        self._dead_after = dead_after
        self._changed = threading.Condition()
        self._rows: set[tuple[str, int]] = set()  # in hand, by run and number
        self._reading = threading.Lock()
        self._earlier: dict[str, tuple[str, EarlierWrites]] = {}  # by batch, with the run that it is for
        self._chats: set[Chat[Any]] = set()
        self._shifts: weakref.WeakValueDictionary[str, _RunShare] = weakref.WeakValueDictionary()

    @contextmanager
    def alive(self) -> Iterator[None]:
        gone = threading.Event()

        def keep_beating() -> None:
            while not gone.wait(self._dead_after / 8):
                with suppress(StoreError):
                    outlast(self._beat, gone)

        self._beat()
        heart = threading.Thread(target=keep_beating, name="treadle-heartbeat", daemon=True)
        heart.start()
        try:
            yield
        finally:
            gone.set()
            heart.join()
            with suppress(StoreError):
                self.ledger.beat(self.id, self.signature, -1)

    def _beat(self) -> None:
        self.ledger.store.database.lease(self._dead_after)
        self.ledger.beat(self.id, self.signature, self._dead_after)

    def close(self) -> None:
        """Take no more rows, cancel those in hand, and wait for their tools to return."""
        self.leaving.set()
        with self._changed:
            while self._rows:
                for chat in self._chats:
                    chat.cancel()
                self._changed.wait(_PAUSE)

    def run_row(self, run: str, number: int, concurrency: int) -> None:
        """A row that is left without a result goes back in the queue, if its batch is still running."""
        with self._changed:
            if (run, number) in self._rows:
                return
            self._rows.add((run, number))
            shift = self._shifts.get(run) or _RunShare(self._paced(run), concurrency)
            self._shifts[run] = shift
        try:
            self._run_row(run, number, shift)
        except ChatBusy:
            pass  # Another process has the row.
        except StoreError as error:
            if not self.ledger.shared:  # A server may come back; a full disk needs the user.
                self._give_up(error)
        finally:
            with self._changed:
                self._rows.remove((run, number))
                self._changed.notify_all()

    def _run_row(self, run: str, number: int, shift: _RunShare) -> None:
        batch = None if self.leaving.is_set() else self.ledger.running(run)
        if not batch or batch.stop_reason or not (job := self.ledger.job(run, number)):
            return
        name, prompt = job
        with self._reading:
            if shift.common_start is None:
                shift.common_start = self.ledger.common_start(run)
        shared = len(shift.common_start) if prompt.startswith(shift.common_start) else 0
        # In a file, the whole batch is held, and a lock for each row would only use up descriptors.
        with self.ledger.store.hold(name) if self.ledger.shared else nullcontext():
            try:
                chat = shift.agent.chat(name, store=RowLog(self.ledger, batch.id, name, self.leaving))
                chat.distrust(self._set_aside(run, batch.id))
                with closing(chat), self._in_hand(chat), shift.slots:
                    outcome = None if self.leaving.is_set() else self._outcome(run, chat, prompt, shared)
            except (ChatBusy, Disconnected):
                raise
            except Exception as error:  # With no result, the row would be queued again for ever.
                outcome = _crashed(error, Usage(billed=0))
        if outcome:
            self.ledger.finish(run, number, outcome)

    def _set_aside(self, run: str, batch: str) -> EarlierWrites:
        """Which old row a new one stands for cannot be known, so none repeats what any of them did."""
        with self._reading:
            if batch not in self._earlier or self._earlier[batch][0] != run:
                logs = map(self.ledger.store.read, self.ledger.set_aside(batch))
                self._earlier[batch] = run, EarlierWrites(logs)
            return self._earlier[batch][1]

    @contextmanager
    def _in_hand(self, chat: Chat[Any]) -> Iterator[None]:
        with self._changed:
            self._chats.add(chat)
        try:
            yield
        finally:
            with self._changed:
                self._chats.remove(chat)

    def _outcome(self, run: str, chat: Chat[Any], prompt: str, shared: int) -> RowResult | None:
        try:
            result = self._result(chat, Said((prompt,), id=str(chat.name), shared=shared))
            return None if result.stop_reason == "cancelled" else RowResult.of(result, chat.usage)
        except (ChatBusy, Disconnected):
            raise
        except _Halt as halt:
            return RowResult.failed(halt.message, chat.usage, halt.reason) if halt.reason else None
        except (ModelError, UsageError) as error:
            if isinstance(error, ModelError) and error.kind != "setup":
                return RowResult.failed(str(error), chat.usage)
            self._give_up(error)  # Every other row would fail in the same way.
            self.ledger.stop(run, "setup", f"Worker {self.id}: {error}")
            return None
        except BaseException as error:  # such as a tool that calls sys.exit()
            return _crashed(error, chat.usage)

    def _result(self, chat: Chat[Any], prompt: Said) -> Result[Any]:
        store, name = self.ledger.store, str(chat.name)
        result = chat.last_result
        if not chat.transcript:
            result = chat.run(prompt, context=self._context)
        elif result and (result.ok or self._would_stop_again(name, result)):
            return result
        else:
            result = chat.resume(context=self._context)
        if not result.ok:
            outlast(lambda: store.describe(name, settings={"terms": self._terms}), self.leaving)
        return result

    def _would_stop_again(self, name: str, result: Result[Any]) -> bool:
        """Going on gives fresh limits, which a mere rerun must not."""
        info = self.ledger.store.info(name)
        same_terms = info is not None and info.settings.get("terms") == self._terms
        return same_terms and result.stop_reason not in _PAUSES

    def _give_up(self, error: TreadleError) -> None:
        self.fault = self.fault or error
        self.leaving.set()

    def _paced(self, run: str) -> Agent[Any]:
        def on_request() -> None:
            turn = time.monotonic()
            if self._permitted(run).rate:
                turn += self.ledger.book_request(run)
            while (wait := turn - time.monotonic()) > 0:
                self.leaving.wait(min(wait, 1))
                self._permitted(run)

        return self._agent.replace(hooks=(Hooks(on_request=on_request), *self._agent.hooks))

    def _permitted(self, run: str) -> Batch:
        batch = self.ledger.running(run)
        if self.leaving.is_set() or not batch:
            raise _Halt
        if spent := _overspent(batch):
            self.ledger.stop(run, *spent)
            raise _Halt(*spent)
        if batch.stop_reason:
            raise _Halt
        return batch


def _crashed(error: BaseException, usage: Usage) -> RowResult:
    _log.debug("A row failed.", exc_info=error)
    return RowResult.failed(redact(f"{type(error).__name__}: {error}"), usage)


def _overspent(batch: Batch) -> tuple[str, str] | None:
    """A stop reason and its message, if the batch has used up a budget."""
    if batch.token_budget is not None and batch.tokens >= batch.token_budget:
        return "token_budget", f"The batch has spent its budget of {batch.token_budget:,} tokens."
    if batch.cost_budget is None:
        return None
    if batch.cost is None:
        return "cost_budget", "The model has no known price, so a cost budget cannot be kept. Budget tokens."
    if batch.cost >= batch.cost_budget:
        return "cost_budget", f"The batch has spent its budget of ${batch.cost_budget:g}."
    return None


class _RunShare:
    """What one run's rows share in this process."""

    def __init__(self, agent: Agent[Any], concurrency: int) -> None:
        self.agent = agent
        self.slots = threading.Semaphore(concurrency)
        self.common_start: str | None = None  # of their prompts
