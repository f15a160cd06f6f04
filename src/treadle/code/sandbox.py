"""One script in a Monty worker process: run up to its next new call, and given each call's outcome."""

from __future__ import annotations

import contextlib
import os
import re
import signal
import threading
from collections.abc import Generator
from datetime import datetime
from functools import partial
from itertools import filterfalse
from typing import Any

import pydantic_monty as monty

from treadle.code.functions import Functions
from treadle.code.script_limits import ScriptLimits
from treadle.code.source import prepared
from treadle.code.values import Exports, outcome_of
from treadle.core.entries import Launched
from treadle.core.errors import Retry
from treadle.core.messages import Call
from treadle.core.secrets import mask
from treadle.core.slot import Slot
from treadle.core.text import shorten
from treadle.drivers import background
from treadle.drivers.jobs import Job
from treadle.loop.scripts import ScriptCalls

_SLEEPS = ("time.sleep", "asyncio.sleep")
_PRINTED_IN_ERRORS = 1000
_LONGEST_CAUSE = 2000
# Sound Python that the checker faults: a condition that is always true, say, or `re.match(...).group()`.
_PEDANTRY = re.compile(r"^[^ ]* warning\[(?!unused-awaitable)|on `None` in union `Match\[")

Steps = Generator[list[Call], list[Slot], Any]
"""Yields the calls that the log cannot answer, and is sent them when they are finished."""


class WorkerLost(Retry):
    """The process was killed or crashed, which may be no fault of the script."""


class Sandbox:
    def __init__(
        self, code: str, functions: Functions, limits: ScriptLimits, launched: Launched, calls: ScriptCalls
    ) -> None:
        self._code, self._functions, self._limits, self._calls = code, functions, limits, calls
        self._steps = self._run(launched)
        self._stepping = threading.Lock()
        self._closed = threading.Event()
        self._worker: int | None = None
        self._futures: dict[int, Call] = {}  # started by the script, and not yet waited for
        self._exports = Exports(limits.max_memory)
        self._slept = 0.0
        self._prints: list[str] = []
        self._print_length = 0
        self.value: Any = None

    def job(self, made: list[Slot]) -> Job:
        """Goes on with these outcomes. Gives the next calls to make; none, once the script has ended."""
        return Job(partial(self._step, made))

    @property
    def printed(self) -> str:
        # Masked before the cut, which might otherwise leave half a key.
        text, most = mask("".join(self._prints)), self._limits.max_output
        if self._print_length <= most:
            return text
        return f"{text[:most]}\n[The other {self._print_length - most:,} printed characters are left out.]"

    def close(self) -> None:
        self._closed.set()
        if not self._stepping.locked():
            return self._end()
        if worker := self._worker:  # It is computing, and nobody waits for it.
            with contextlib.suppress(OSError):
                os.kill(worker, signal.SIGTERM)
        return background.submit(self._end)

    def _end(self) -> None:
        with self._stepping:
            self._steps.close()

    def _step(self, made: list[Slot]) -> list[Call]:
        with self._stepping:
            try:
                return self._steps.send(made) if made else next(self._steps)
            except StopIteration as end:
                self.value = end.value
                return []

    def _run(self, launched: Launched) -> Steps:
        limits = self._limits
        # A pool of its own: a shared one would be held up by scripts that wait, and could not cross a fork.
        with (
            monty.Monty(max_processes=1) as pool,
            pool.checkout(
                script_name="script",
                limits={
                    "max_feed_duration_secs": limits.max_seconds,
                    "max_memory": limits.max_memory,
                    "max_suspensions": 5 * limits.max_calls + 1000,
                },
                type_check=not self._calls.logged,
                type_check_stubs=self._functions.stubs,
                type_check_format="concise",
                # The same clock and dice in every replay.
                os_policy={
                    "datetime": datetime.fromisoformat(launched.time),
                    "random_start": {"seed": launched.seed},
                    "sleep": "call_host",
                },
            ) as session,
        ):
            self._worker = session.worker_pid
            try:
                value = yield from self._check_and_interpret(session)
            except monty.MontyCrashedError as crash:
                if crash.timed_out:
                    raise self._failure(None, f"it ran for over {limits.max_seconds:g} s") from None
                raise WorkerLost(f"the script's process died ({crash}).") from None
            except RecursionError:
                raise self._failure(None, "a value was nested too deeply") from None
            except (monty.MontyRuntimeError, monty.MontySyntaxError) as error:
                self._calls.end()
                line = next((frame.line for frame in reversed(error.traceback())), None)
                raise self._failure(line, error.display("type-msg")) from None
            finally:
                self._worker = None
        self._calls.end()
        if self._futures:
            raise self._failure(None, f"{next(iter(self._futures.values())).name} was never awaited, or run")
        return value

    def _check_and_interpret(self, session: monty.MontySession) -> Steps:
        code = prepared(self._code, self._functions)
        try:
            return (yield from self._interpret(session, code, checked=False))
        except monty.MontyTypingError as error:
            if faults := self._faults(error):
                raise Retry(f"the script was not run. Correct it:\n{faults}") from None
        return (yield from self._interpret(session, code, checked=True))

    def _interpret(self, session: monty.MontySession, code: str, checked: bool) -> Steps:
        at = session.feed_start(code, print_callback=self._print, skip_type_check=checked)
        while not self._closed.is_set():
            if isinstance(at, monty.MontyComplete):
                return self._exports.plain(at.output)
            if isinstance(at, monty.NameLookupSnapshot):
                known = at.variable_name in self._functions.called
                at = at.resume(value=_stand_in(at.variable_name)) if known else at.resume()
            elif isinstance(at, monty.FutureSnapshot):
                ids = sorted(at.pending_call_ids)
                outcomes = yield from self._outcomes([self._futures.pop(id) for id in ids])
                at = at.resume(dict(zip(ids, outcomes, strict=True)))
            elif not at.is_os_function:
                at = at.resume((yield from self._answer(at)))
            elif at.function_name in _SLEEPS:
                at = at.resume(self._sleep(at.args[0]))
            else:
                at = at.resume_not_handled()
        return None

    def _answer(self, at: monty.FunctionSnapshot) -> Generator[list[Call], list[Slot], monty.ExternalResult]:
        name = at.function_name
        try:
            if name in self._functions.types.declared:  # A TypedDict is called to make a dict.
                return {"return_value": dict(*at.args, **at.kwargs)}
            if not (function := self._functions.called.get(name)):
                return {"exception": NameError(f"name {name!r} is not defined")}
            call = function.call(self._exports.plain(at.args), self._exports.plain(at.kwargs))
        except (TypeError, ValueError) as error:
            return {"exception": error}
        if name != function.name:
            self._futures[at.call_id] = call
            return {"future": ...}
        [outcome] = yield from self._outcomes([call])
        return outcome

    def _outcomes(
        self, wanted: list[Call]
    ) -> Generator[list[Call], list[Slot], list[monty.ExternalSettledResult]]:
        slots = self._calls.recall(wanted)
        if slots is None:
            if self._calls.taken + len(wanted) > self._limits.max_calls:
                why = f"it came to its limit of {self._limits.max_calls:,} calls, before {wanted[0].name}"
                raise self._failure(None, why)
            slots = yield wanted
        return [outcome_of(slot) for slot in slots]

    def _sleep(self, seconds: float) -> monty.ExternalResult:
        self._slept += seconds
        if self._slept > self._limits.max_seconds:
            raise self._failure(None, f"it would sleep for over {self._limits.max_seconds:g} s")
        if self._calls.taken == len(self._calls.logged):  # A replay has no need to.
            self._closed.wait(seconds)
        return {"return_value": None}

    def _print(self, _stream: str, text: str) -> None:
        if self._print_length <= self._limits.max_output:
            self._prints.append(text)
        self._print_length += len(text)

    def _failure(self, line: int | None, cause: str) -> Retry:
        where = f" at line {line}, {self._quote(line)}" if line else ""
        printed = self.printed[-_PRINTED_IN_ERRORS:].strip()
        told = f"the script stopped{where}: {shorten(cause, _LONGEST_CAUSE).rstrip('.')}."
        return Retry(f"{told} It last printed:\n{printed}\n" if printed else told)

    def _faults(self, error: monty.MontyTypingError) -> str:
        lines = []
        for diagnostic in filterfalse(_PEDANTRY.search, error.display().splitlines()):
            _, number, _, problem = [*diagnostic.split(":", 3), "", "", ""][:4]
            known = number.isdigit()
            lines.append(f"line {number}, {self._quote(int(number))}:{problem}" if known else diagnostic)
        return "\n".join(dict.fromkeys(lines))

    def _quote(self, line: int) -> str:
        return f"`{shorten(''.join(self._code.split(chr(10))[line - 1 : line]).strip(), 120)}`"


def _stand_in(name: str) -> object:
    """For a function that the script passes round. Monty takes only its name."""

    def function() -> None: ...

    function.__name__ = name
    return function
