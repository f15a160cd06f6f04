"""What a batch's processes share: its settings, spending, rows and results, and which workers are alive."""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from collections.abc import Collection, Iterable, Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from treadle import Usage
from treadle.batch.results import RowResult, escape
from treadle.batch.rows import Row
from treadle.entries import Entry
from treadle.secrets import find, mask
from treadle.store import Store

_SCHEMA = (
    """CREATE TABLE treadle_batches (
        name TEXT PRIMARY KEY, id TEXT NOT NULL, run TEXT NOT NULL DEFAULT '',
        input TEXT NOT NULL DEFAULT '', agent TEXT NOT NULL DEFAULT '',
        rate DOUBLE PRECISION, token_budget BIGINT, cost_budget DOUBLE PRECISION,
        tokens BIGINT NOT NULL DEFAULT 0, cost DOUBLE PRECISION DEFAULT 0,
        stop_reason TEXT, stop_message TEXT, next_request DOUBLE PRECISION NOT NULL DEFAULT 0,
        flushes BIGINT NOT NULL DEFAULT 0)""",
    """CREATE TABLE treadle_rows (
        batch TEXT NOT NULL, number INTEGER NOT NULL, chat TEXT NOT NULL,
        stop_reason TEXT, final INTEGER, result TEXT, fields TEXT NOT NULL, prompt TEXT NOT NULL,
        PRIMARY KEY (batch, number))""",
    """CREATE TABLE treadle_workers (
        id TEXT PRIMARY KEY, agent TEXT NOT NULL, expires DOUBLE PRECISION NOT NULL)""",
)
_PAGE = 100  # rows read or written at a time
_OF_RUN = "batch = (SELECT id FROM treadle_batches WHERE run = ?)"
# A row that has its answer, or can never be run. Every run takes up the others.
_SETTLED = "(stop_reason = 'done' OR (stop_reason = 'error' AND final = 1))"


class Budget(NamedTuple):
    rate: float | None  # model requests a minute
    token_budget: int | None
    cost_budget: float | None


class Batch(NamedTuple):
    id: str  # new when the batch is restarted
    run: str  # new each time that the command is run; work for an earlier run is ignored
    input: str  # a digest of the rows; "" until they are all in the ledger
    agent: str
    rate: float | None
    token_budget: int | None
    cost_budget: float | None
    tokens: int
    cost: float | None  # None once any request had no price
    stop_reason: str | None  # why this run starts no more requests
    stop_message: str


class Ledger:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.shared = "://" in store.database.location  # on a server, and not in a file
        self._execute = store.database.execute
        self._now = store.database.now
        store.database.create("treadle_batches", _SCHEMA)

    def named(self, name: str) -> Batch | None:
        return self._batch("name", name)

    def running(self, run: str) -> Batch | None:
        """None if a later run has taken over."""
        return self._batch("run", run)

    def _batch(self, column: str, value: str) -> Batch | None:
        rows = self._execute(
            f"SELECT {', '.join(Batch._fields)} FROM treadle_batches WHERE {column} = ?", [value]
        )
        return Batch(*rows[0]) if rows else None

    def entries(self, batch: str) -> Iterator[Entry]:
        """All that is in the batch's chats, those of rows that have left the input too."""
        for name in self.store.names(_chat_prefix(batch)):
            yield from self.store.read(name)

    def forget(self, batch: Batch) -> None:
        """The batch's own record goes last, so that whatever a kill leaves can still be found."""
        self._execute("UPDATE treadle_batches SET run = '', input = '' WHERE id = ?", [batch.id])
        self.store.delete_all(_chat_prefix(batch.id))
        self._execute("DELETE FROM treadle_rows WHERE batch IN (?, ?)", [batch.id, _staged(batch.id)])
        self._execute("DELETE FROM treadle_batches WHERE id = ?", [batch.id])

    def stage(self, name: str, rows: Iterable[Row]) -> str:
        """Put new rows beside the old, and give the batch's id.

        A chat is named after its prompt, so work done before is found again.
        """
        [(batch,)] = self._execute(
            """INSERT INTO treadle_batches (name, id) VALUES (?, ?)
            ON CONFLICT (name) DO UPDATE SET run = '' RETURNING id""",
            [name, uuid.uuid4().hex[:12]],
        )
        staged = _staged(batch)
        self._execute("DELETE FROM treadle_rows WHERE batch = ?", [staged])
        records = (_record(batch, number, row) for number, row in enumerate(rows, 1))
        while page := list(islice(records, _PAGE)):
            places = ", ".join(["(?, ?, ?, ?, ?, ?, ?, ?)"] * len(page))
            self._execute(f"INSERT INTO treadle_rows VALUES {places}", [item for row in page for item in row])
        self._execute(
            """UPDATE treadle_rows SET chat = chat || '-' || copy FROM (
                SELECT number AS twin, row_number() OVER (PARTITION BY chat ORDER BY number) AS copy
                FROM treadle_rows WHERE batch = ?) AS copies
            WHERE batch = ? AND number = twin AND copy > 1""",
            [staged, staged],
        )
        return str(batch)

    def set_aside(self, batch: str) -> list[str]:
        """The chats that no row has any longer, so that no result tells of what they did."""
        kept = {chat for (chat,) in self._execute("SELECT chat FROM treadle_rows WHERE batch = ?", [batch])}
        return [name for name in self.store.names(_chat_prefix(batch)) if name not in kept]

    def check_idle(self, batch: str) -> None:
        """Raises `ChatBusy` if a worker still has a chat that is about to be set aside."""
        sql = "SELECT chat FROM treadle_rows WHERE batch = ?"
        for (chat,) in self._execute(f"{sql} EXCEPT {sql}", [batch, _staged(batch)]) if self.shared else ():
            with self.store.hold(chat):
                pass

    def adopt(self, batch: str, digest: str) -> None:
        """The staged rows replace the old."""
        self._execute("UPDATE treadle_batches SET input = '' WHERE id = ?", [batch])
        self._execute("DELETE FROM treadle_rows WHERE batch = ?", [batch])
        self._execute("UPDATE treadle_rows SET batch = ? WHERE batch = ?", [batch, _staged(batch)])
        self._execute("UPDATE treadle_batches SET input = ? WHERE id = ?", [digest, batch])

    def start(self, name: str, agent: str, limits: Budget) -> str:
        """Begin a run, in which every row that is not settled is taken up."""
        run = uuid.uuid4().hex
        self._execute(
            """UPDATE treadle_batches SET run = ?, agent = ?, rate = ?, token_budget = ?, cost_budget = ?,
            stop_reason = NULL, stop_message = '', next_request = 0 WHERE name = ?""",
            [run, agent, *limits, name],
        )
        self._execute(
            f"UPDATE treadle_rows SET result = NULL, stop_reason = NULL WHERE {_OF_RUN} AND NOT {_SETTLED}",
            [run],
        )
        self.flush(run)
        return run

    def flush(self, run: str) -> None:
        """Wait until every result so far would outlast a power cut."""
        self._execute("UPDATE treadle_batches SET flushes = flushes + 1 WHERE run = ?", [run], durable=True)

    def stop(self, run: str, reason: str, message: str) -> None:
        self._execute(
            """UPDATE treadle_batches SET stop_reason = ?, stop_message = ?
            WHERE run = ? AND stop_reason IS NULL""",
            [reason, escape(message).replace("\0", ""), run],
        )

    def spend(self, batch: str, usage: Usage) -> None:
        self._execute(
            "UPDATE treadle_batches SET tokens = tokens + ?, cost = cost + ? WHERE id = ?",
            [usage.total_tokens, usage.cost, batch],
        )

    def book_request(self, run: str) -> float:
        """Take the next turn under the rate limit. Returns the seconds until it comes."""
        turn = f"CASE WHEN next_request > {self._now} THEN next_request ELSE {self._now} END"
        rows = self._execute(
            f"""UPDATE treadle_batches SET next_request = {turn} + 60 / rate WHERE run = ?
            RETURNING next_request - 60 / rate - {self._now}""",
            [run],
        )
        return float(rows[0][0]) if rows else 0.0

    def job(self, run: str, number: int) -> tuple[str, str] | None:
        """A row's chat and prompt, unless it has a result."""
        rows = self._execute(
            f"SELECT chat, prompt FROM treadle_rows WHERE {_OF_RUN} AND number = ? AND result IS NULL",
            [run, number],
        )
        return (rows[0][0], json.loads(rows[0][1])) if rows else None

    def common_start(self, run: str) -> str:
        """What the prompts of all the rows that are still to be run start with."""
        [extremes] = self._execute(
            f"SELECT min(prompt), max(prompt) FROM treadle_rows WHERE {_OF_RUN} AND result IS NULL", [run]
        )
        first, last = (json.loads(prompt or '""') for prompt in extremes)
        return "".join(
            one for one, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last, strict=False))
        )

    def waiting(self, name: str, numbers: Collection[int]) -> list[tuple[int, str]]:
        """Those whose result says that they wait for approval, with their chats."""
        return self._execute(
            f"""SELECT number, chat FROM treadle_rows JOIN treadle_batches ON batch = id
            WHERE name = ? AND number IN {_listed(numbers)} AND treadle_rows.stop_reason = 'approval'""",
            [name],
        )

    def finish(self, run: str, number: int | None, outcome: RowResult) -> None:
        """Give a row its result or, with no number, every row that lacks one. The first result stands."""
        self._execute(
            f"""UPDATE treadle_rows SET stop_reason = ?, final = ?, result = ?
            WHERE {_OF_RUN} AND number BETWEEN ? AND ? AND result IS NULL""",
            [outcome.stop_reason, int(outcome.final), outcome.result, run, number or 0, number or 2**31 - 1],
        )

    def unfinished(self, batch: str, after: int, limit: int) -> list[int]:
        rows = self._execute(
            """SELECT number FROM treadle_rows WHERE batch = ? AND number > ? AND result IS NULL
            ORDER BY number LIMIT ?""",
            [batch, after, limit],
        )
        return [number for (number,) in rows]

    def finished_among(self, batch: str, numbers: Collection[int]) -> dict[int, str]:
        """The stop reasons of those that have one."""
        return dict(
            self._execute(
                f"""SELECT number, stop_reason FROM treadle_rows
                WHERE batch = ? AND number IN {_listed(numbers)} AND result IS NOT NULL""",
                [batch],
            )
        )

    def rows(self, batch: str, after: int, last: int) -> Iterator[tuple[str, Any, bool]]:
        """Each row's fields, its result if it has one, and whether it is settled."""
        for start in range(after, last, _PAGE):
            page = self._execute(
                f"""SELECT fields, result, {_SETTLED} FROM treadle_rows
                WHERE batch = ? AND number > ? AND number <= ? ORDER BY number""",
                [batch, start, min(start + _PAGE, last)],
            )
            yield from page

    def counts(self, batch: str) -> dict[str | None, int]:
        """How many rows have each stop reason, or none yet."""
        sql = "SELECT stop_reason, count(*) FROM treadle_rows WHERE batch = ? GROUP BY stop_reason"
        return dict(self._execute(sql, [batch]))

    def stopped(self, batch: str, stop_reason: str, limit: int) -> list[tuple[int, dict[str, Any]]]:
        """The first rows that stopped for this reason, with their results."""
        rows = self._execute(
            """SELECT number, result FROM treadle_rows WHERE batch = ? AND stop_reason = ?
            ORDER BY number LIMIT ?""",
            [batch, stop_reason, limit],
        )
        return [(number, json.loads(result)) for number, result in rows]

    def beat(self, worker: str, agent: str, seconds: float) -> None:
        """Say that a worker is alive, and is to be taken for dead if it is silent for this long."""
        self._execute(
            f"""INSERT INTO treadle_workers VALUES (?, ?, {self._now} + ?)
            ON CONFLICT (id) DO UPDATE SET expires = excluded.expires""",
            [worker, agent, seconds],
        )

    def alive(self, agent: str) -> set[str]:
        self._execute(f"DELETE FROM treadle_workers WHERE expires < {self._now}")
        return {
            worker for (worker,) in self._execute("SELECT id FROM treadle_workers WHERE agent = ?", [agent])
        }

    def for_others(self, agent: str) -> list[str]:
        """The names of running batches that need a different agent."""
        sql = "SELECT name FROM treadle_batches WHERE stop_reason IS NULL AND run <> '' AND agent <> ?"
        return [name for (name,) in self._execute(sql, [agent])]


def _listed(numbers: Collection[int]) -> str:
    return f"({', '.join(str(int(number)) for number in numbers) or 'NULL'})"


def _chat_prefix(batch: str) -> str:
    return f"batch-{batch}-"


def _staged(batch: str) -> str:
    return f"{batch}-staged"


def _record(batch: str, number: int, row: Row) -> tuple[object, ...]:
    prompt = json.dumps(row.prompt)
    chat = _chat_prefix(batch) + hashlib.sha256(prompt.encode()).hexdigest()[:24]
    stop_reason, _, result = RowResult.failed(row.problem) if row.problem else (None, None, None)
    final = 1 if row.problem else None
    return (
        _staged(batch),
        number,
        chat,
        stop_reason,
        final,
        result,
        escape(_masked(row.fields)),
        _masked(prompt),
    )


def _masked(json_text: str) -> str:
    """String by string, so that it stays JSON and its numbers keep every digit."""

    def change(string: re.Match[str]) -> str:
        text = json.loads(string[0])
        return json.dumps(mask(text)) if find(text) else string[0]

    return re.sub(r'"(?:[^"\\]++|\\.)*+"', change, json_text) if find(json_text) else json_text
