"""Run an agent over thousands of rows, on one machine or many.

    run          sets a batch going: `rows` reads the input, and `prepare` compares it with the last run's
    changes      what a new input or agent means for the work done; `decisions` answers waiting calls
    coordinator  feeds the queue, recovers lost rows and writes `results`, in the batch's own process
    worker       runs rows, in that process and in any others, each as a chat on a `row_log`
    ledger       what the processes share, in the same database as each row's chat
    queue        DBOS, which decides who runs a row

The queue may hand out a row twice. Its chat's log is what keeps work from being done twice.
The queue may also drop a row, as in an `outage`. The coordinator's sweep is what puts it back.
"""

from treadle.batch.coordinator import Progress
from treadle.batch.run import Summary, run_batch
from treadle.batch.worker import run_worker

__all__ = ["Progress", "Summary", "run_batch", "run_worker"]
