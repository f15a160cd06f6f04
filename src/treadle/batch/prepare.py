"""Brings the ledger and the results file into line with the input, or says why they cannot be."""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from treadle import Agent, UsageError
from treadle.batch.changes import refuse_changes
from treadle.batch.ledger import Ledger
from treadle.batch.results import ResultsFile
from treadle.batch.rows import Reader, Row


class Input(NamedTuple):
    """The whole input, checked. It is read only once, so it may be a pipe, or change while the batch runs."""

    spool: IO[str]
    total: int
    digest: str

    def rows(self) -> Iterable[Row]:
        self.spool.seek(0)
        return (Row(*json.loads(line)) for line in self.spool)


@contextmanager
def spooled(reader: Reader) -> Iterator[Input]:
    digest = hashlib.sha256()
    total, usable, problem = 0, False, None
    with tempfile.TemporaryFile("w+") as spool:
        for row in reader:
            total += 1
            usable, problem = usable or not row.problem, problem or row.problem
            spool.write(json.dumps(row) + "\n")
            digest.update(json.dumps([row.fields, row.prompt]).encode())
        if not total:
            raise UsageError(f"{reader.name} has no rows.")
        if not usable:
            raise UsageError(
                f"{reader.name} has no row that can be run. {problem} "
                'A row needs a "prompt", or the fields that a template names.'
            )
        yield Input(spool, total, digest.hexdigest())


def prepare(
    ledger: Ledger,
    name: str,
    given: Input,
    agent: Agent[Any],
    results: ResultsFile,
    *,
    restart: bool,
    accept: bool,
) -> int:
    """Returns how many lines of the results file stay as they are."""
    batch = ledger.named(name)
    lines = size = 0
    if not restart:
        if batch and not accept:
            refuse_changes(ledger, batch, given.digest, agent)
        counts = ledger.counts(batch.id) if batch else {}
        lines, size = results.intact(lambda: ledger.rows(batch.id, 0, sum(counts.values())) if batch else ())
    same = batch and not restart and batch.input == given.digest
    # The file goes first, so that at no moment does it hold a line that the ledger has dropped.
    results.begin(size if same else 0, (row.fields for row in given.rows()))
    if same:
        return lines
    if batch and restart:
        ledger.forget(batch)
    staged = ledger.stage(name, given.rows())
    ledger.check_idle(staged)
    ledger.adopt(staged, given.digest)
    return 0
