"""Run an agent over thousands of rows, on one machine or many.

    run       the batch's own process: it feeds the queue, recovers lost rows and writes the results
    worker    runs rows, in that process and in any others
    rows      reads the input
    results   a row's outcome, and the file of them
    ledger    what the processes share, in the same database as each row's chat
    queue     DBOS, which decides who runs a row

The queue may hand out a row twice. Its chat's log is what keeps work from being done twice.
"""

from treadle.batch.run import Progress, Summary, run_batch
from treadle.batch.worker import run_worker

__all__ = ["Progress", "Summary", "run_batch", "run_worker"]
