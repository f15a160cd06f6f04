"""A tool whose work is calls to other tools, and the making of those calls: from the log, and then anew."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from treadle.core import notes
from treadle.core.attachments import File
from treadle.core.effects import Flow
from treadle.core.entries import Called, Finished, Launched
from treadle.core.errors import StoreError
from treadle.core.events import ToolFinished, ToolStarted
from treadle.core.messages import Call, Reply
from treadle.core.relay import relay
from treadle.core.secrets import each_string, mask, mask_known
from treadle.core.slot import Slot
from treadle.loop.chain_steps import Paused
from treadle.loop.journal import NestedJournal
from treadle.loop.run import Run
from treadle.loop.tracing import Span
from treadle.tools import results
from treadle.tools.catalog import ToolOfTools
from treadle.tools.plain import Flattener, TextOfData
from treadle.tools.schema import Json


class Script(ToolOfTools):
    """It is never logged as started: after any stop it runs from the top, and the log answers its calls."""

    def perform(self, values: Json, calls: ScriptCalls) -> Flow[object]:
        raise NotImplementedError


class RunsCalls(Protocol):
    def run_all(self) -> Flow[None]: ...
    def abandon(self) -> None: ...


class Diverged(Exception):
    """A replay did not make the calls that the log has."""

    def __init__(self, logged: Call, instead: Call | None) -> None:
        self.logged, self.instead = logged, instead


class ScriptCalls:
    def __init__(
        self, parent: Run, script: Script, slot: Slot, span: Span, runner: Callable[[Run], RunsCalls]
    ) -> None:
        agent = replace(parent.agent, tools=script.sources)
        self._run = parent.nested(agent, NestedJournal(parent.journal, slot.call.id, 0))
        self._run.catalog, self._run.span = script.catalog, span
        self._runner = runner(self._run)
        self._id = slot.call.id
        self.logged = slot.children
        self.taken = 0  # how many of those the script has come to

    def launch(self, fresh: Launched) -> Launched:
        """What the script was first launched with."""
        if self._run.state.launched is None:
            self._run.journal.append(fresh)
        return self._run.state.launched or fresh

    def recall(self, wanted: Sequence[Call]) -> list[Slot] | None:
        """The next calls, if they are finished in the log. It changes no state, so any thread may ask."""
        slots = self.logged[self.taken : self.taken + len(wanted)]
        for slot, call in zip(slots, wanted, strict=False):
            if not _is_same(slot.proposed, call):
                raise Diverged(slot.proposed, call)
        if not slots:
            return None
        if len(slots) < len(wanted):  # They were logged together, so there were fewer then.
            raise Diverged(slots[-1].proposed, wanted[len(slots)])
        if all(slot.finished for slot in slots):
            self.taken += len(slots)
            return slots
        self._check_none_after(self.taken + len(slots))
        return None

    def make(self, wanted: Sequence[Call]) -> Flow[list[Slot]]:
        """Take calls that `recall` did not give to their results. Raises `Paused`."""
        run = self._run
        if self.taken == len(self.logged):
            numbered = enumerate(wanted, self.taken + 1)
            calls = tuple(replace(call, id=f"{self._id}.{n}", script=self._id) for n, call in numbered)
            run.journal.append(Called(tuple(run.state.with_unique_ids(Reply(calls)).calls)))
        try:
            yield from relay(self._run_open(), lambda event: replace(event, parent=event.parent or self._id))
        except StoreError:
            raise
        except Exception as error:  # From a hook or `approve`, say. It is no failure of the script.
            raise Paused(error) from None
        finally:
            self._runner.abandon()
        if run.state.slots:
            raise Paused
        self.taken += len(wanted)
        return self.logged[-len(wanted) :]

    def end(self) -> None:
        """The script is over, so a replay must have come to every call in the log."""
        self._check_none_after(self.taken)

    def _check_none_after(self, count: int) -> None:
        if count < len(self.logged):
            raise Diverged(self.logged[count].proposed, None)

    def _run_open(self) -> Flow[None]:
        for slot in list(self._run.state.slots.values()):
            if slot.started and not slot.finished:  # in a run that was killed or stopped
                yield ToolStarted(slot.call)
                self._run.journal.append(slot.abandoned())
                yield ToolFinished(slot.call)
        yield from self._runner.run_all()


def finished(call_id: str, returned: Any, seconds: float) -> Finished:
    """The result of a script's call. It is never cut, and it keeps its type."""
    from pydantic_core import to_json

    output = returned if isinstance(returned, results.ToolOutput) else results.ToolOutput(returned)
    attachments: list[File] = []
    plain = Flattener(attachments).plain(
        output.value.data if isinstance(output.value, TextOfData) else output.value
    )
    is_json = not isinstance(plain, str)
    text = to_json(plain, inf_nan_mode="constants").decode() if is_json else plain
    if is_json and "\\" in text:  # An escape could hide a secret from the mask, but not from the script.
        text = to_json(each_string(plain, mask), inf_nan_mode="constants").decode()
    if len(text) > results.MOST_KEPT:
        raise ValueError(f"The tool ran, but its result has over {results.MOST_KEPT:,} characters.")
    if isinstance(printout := output.value, results.Printout):  # Only an error's message is cut.
        text = printout if printout.error else str(printout)
    entry = results.finished(call_id, output._replace(value=text), sys.maxsize, seconds)
    return replace(entry, attachments=tuple(attachments), is_json=is_json, value=output.value)


def with_effects(failure: Finished, script: Slot, tokens: int) -> Finished:
    """However a script failed, the model is told all that it had done, in pages if need be."""
    told = results.finished(failure.call_id, f"{failure.content}\n{notes.effects(script.effects())}", tokens)
    return replace(failure, content=told.content, whole=told.whole)


def _is_same(logged: Call, call: Call) -> bool:
    if logged.name != call.name:
        return False
    return logged.arguments == call.arguments or logged.arguments == each_string(call.arguments, mask_known)
