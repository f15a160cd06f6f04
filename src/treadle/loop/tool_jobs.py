"""The tool functions that a run has going: starting them, their timeouts, and waiting for their ends."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Any, NamedTuple

from treadle.core.effects import Flow, Invoke, Spawn, Wait
from treadle.core.entries import Started
from treadle.core.events import ToolProgress
from treadle.core.messages import Call
from treadle.drivers.control import Halt
from treadle.drivers.jobs import Job
from treadle.loop import tool_errors, tracing
from treadle.loop.journal import Watcher
from treadle.loop.run import Run
from treadle.tools.catalog import AnyTool
from treadle.tools.progress import CURRENT, Progress
from treadle.tools.reader import IS_SCRIPT

_STRAGGLER_SECONDS = 5.0


class Running(NamedTuple):
    call: Call
    tool: AnyTool
    job: Job
    span: tracing.Span
    progress: Progress

    @classmethod
    def of(cls, call: Call, tool: AnyTool, job: Job, span: tracing.Span, for_script: bool = False) -> Running:
        span.enter(job.context)
        job.context.run(IS_SCRIPT.set, for_script)
        job.context.run(CURRENT.set, progress := Progress())
        return cls(call, tool, job, span, progress)

    @property
    def deadline(self) -> float:
        return math.inf if self.tool.timeout is None else (self.job.began or 0.0) + self.tool.timeout

    def result(self) -> Any:
        """Of a job that is done or overdue."""
        if self.job.done:
            return self.job.result()
        self.job.cancel()
        raise tool_errors.timed_out(self.tool)


class ToolJobs:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.running: list[Running] = []
        self._watcher: Watcher | None = None  # while one of these is changing files

    def abandon(self) -> None:
        for running in self.running:
            running.job.cancel()
        self.running = []
        if watcher := self._watcher:
            self._watcher = None
            watcher.after_call()

    def record_start(self, call: Call, tool: AnyTool, stage: int | None = None) -> None:
        self._run.check()
        self._run.journal.append(Started(call.id, "" if tool.name == call.name else tool.name, stage))

    def spawn(self, running: Running, alone: bool) -> Flow[None]:
        self.running.append(running)
        if running.tool.changes_files and (watcher := self._run.journal.root.watcher):
            self._watcher, job = watcher, running.job
            yield Invoke(partial(watcher.before_call, running.call, running.tool, lambda: job.running))
        if not running.tool.read_only:
            self._run.journal.root.note_write(running.job)
        yield Spawn(running.job, in_place=alone and running.tool.timeout is None)

    def within_timeout(self, tool: AnyTool, work: Flow[Any]) -> Flow[Any]:
        """For a chain or a script, whose work is a flow and not one job."""
        control = self._run.control
        try:
            with control.within(tool.timeout):
                return (yield from work)
        except Halt:
            control.check()  # Was it the tool's time that ran out, or the run's?
            if tool.timeout is None:  # An event loop's timer can ring just before its time.
                raise
            self.abandon()
            raise tool_errors.timed_out(tool) from None

    def is_held_up(self, tool: AnyTool) -> Flow[bool]:
        """Whether this is a write, and one that was given up on is still running after a wait."""
        straggler = None if tool.read_only else self.straggler()
        if straggler is None:
            return False
        yield Wait((straggler,), _STRAGGLER_SECONDS)
        return straggler.running

    def straggler(self) -> Job | None:
        job = self._run.journal.root.last_write
        return job if job and job.running else None

    def next_to_end(self) -> Flow[Running]:
        while True:
            now = time.monotonic()
            for index, running in enumerate(self.running):
                over = running.job.done or running.deadline <= now
                for _ in range(len(running.progress.unread)):
                    yield ToolProgress(running.call.id, running.progress.unread.popleft())
                if over:
                    if self._watcher and running.tool.changes_files:
                        yield Invoke(self._watcher.after_call)
                        self._watcher = None
                    return self.running.pop(index)
            soonest = min(running.deadline for running in self.running)
            awaited = [each for running in self.running for each in (running.job, running.progress)]
            yield Wait(awaited, None if soonest == math.inf else soonest - now)
