"""A running command and all that it has printed. A thread looks after it, so it outlives any event loop."""

import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from treadle.secrets import LONGEST
from treadle.toolbox.masks import masked_part

MOST_BYTES = 30_000_000
LEFT_RUNNING = "[What it left running was stopped. For a lasting job, use background=true and no &.]"

_NOT_UTF_8 = "[Read as UTF-8, with \ufffd for what is not valid in it. For another encoding, use iconv.]"
# The command waits for a line from us, so that it never runs before something is there to end it.
_WHEN_TOLD = 'read _ && "$@" </dev/null; exit $?'
_TICK = 0.05


class Launch(NamedTuple):
    arguments: Sequence[str]
    environment: dict[str, str]
    descriptors: Sequence[int] = ()
    minds_leftovers: bool = False  # It ends what the command leaves running, and says so itself.


# Makes ready for a command and clears up after it. It may add notes for the model to the list.
Launcher = Callable[[list[str]], AbstractContextManager[Launch]]


class Process:
    def __init__(self, launcher: Launcher) -> None:
        self.began = time.monotonic()
        self.output = Output()
        self.notes: list[str] = []
        self.ended: Future[int] = Future()  # with the exit code, once nothing of the command is left
        self.ended.set_running_or_notify_cancel()
        self.stopped = False
        threading.Thread(target=self._live, args=(launcher,), name="treadle-shell", daemon=True).start()

    def close(self) -> None:
        self.stopped = self.stopped or not self.ended.done()
        wait([self.ended], timeout=30)

    def _live(self, launcher: Launcher) -> None:
        try:
            with launcher(self.notes) as launch:
                code = self._run(launch)
        except BaseException as error:
            self.ended.set_exception(error)
        else:
            self.ended.set_result(code if code >= 0 else 128 - code)

    def _run(self, launch: Launch) -> int:
        with subprocess.Popen(
            ["/bin/sh", "-c", _WHEN_TOLD, "sh", *launch.arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=launch.environment,
            pass_fds=launch.descriptors,
            start_new_session=True,  # With no terminal, nothing can ask for a password.
        ) as shell:
            assert shell.stdin and shell.stdout
            pipe = shell.stdout.fileno()
            with _watcher(shell.pid) as watcher:
                try:
                    shell.stdin.write(b"" if self.stopped else b"\n")
                    while not self.stopped and shell.poll() is None:
                        if not self._read(pipe):
                            with suppress(subprocess.TimeoutExpired):
                                shell.wait(_TICK)
                finally:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(shell.pid, signal.SIGKILL)
                        if not self.stopped and not launch.minds_leftovers:
                            self.notes.append(LEFT_RUNNING)
                    watcher.kill()  # Only now, or our death in between would leave the group running.
            # Not for long: a daemon that has left the group may hold the pipe open for ever.
            until = time.monotonic() + 2
            while self._read(pipe) and time.monotonic() < until:
                pass
        return shell.returncode

    def _read(self, pipe: int) -> bool:
        """Whether the pipe is still open."""
        ready = select.poll()
        ready.register(pipe, select.POLLIN)
        if not ready.poll(_TICK * 1000):
            return True
        self.output.add(data := os.read(pipe, 2**20))
        return bool(data)


class Jobs:
    """A chat's commands. Those in the foreground are here too, so that closing it waits for them."""

    def __init__(self) -> None:
        self.numbered: dict[int, Process] = {}
        self.others: set[Process] = set()
        self.when_closed: set[Callable[[], object]] = set()

    @property
    def running(self) -> list[int]:
        return [number for number, job in self.numbered.items() if not job.ended.done()]

    def close(self) -> None:
        for process in [*self.numbered.values(), *self.others]:
            process.close()
        for callback in self.when_closed:
            callback()


def _watcher(group: int) -> subprocess.Popen[bytes]:
    """Kills the process group when we die, even by `kill -9`: it waits on a pipe that then closes."""
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    )


class Output:
    """Places in it count bytes. Past `MOST_BYTES`, its start and its end are kept."""

    def __init__(self) -> None:
        self.size = 0
        self.whole_lines = 0  # where the last one ends. A line that is still coming may end in half a secret.
        self._first, self._last = bytearray(), bytearray()
        self._lock = threading.Lock()

    def add(self, data: bytes) -> None:
        with self._lock:
            room = MOST_BYTES // 2 - len(self._first)
            self._first += data[:room]
            self._last += data[room:]
            del self._last[: -MOST_BYTES // 2]
            if line_end := max(data.rfind(b"\n"), data.rfind(b"\r")) + 1:
                self.whole_lines = self.size + line_end
            self.size += len(data)

    def text(self, start: int, end: int) -> str:
        """Masked as it would be within the whole."""
        with self._lock:
            origin, kept_from = max(start - LONGEST, 0), self.size - len(self._last)
            first = self._first[origin : end + LONGEST]
            last = self._last[max(origin - kept_from, 0) : max(end + LONGEST - kept_from, 0)]
            lost_from = len(self._first)
        if lost_from == kept_from:
            return _masked(first + last, start - origin, end - origin)
        # Nothing is shown from the edges of the gap, where a secret may have been cut in two.
        lost_from, resumes, last_origin = lost_from - LONGEST, kept_from + LONGEST, max(origin, kept_from)
        before = _masked(first, start - origin, min(end, lost_from) - origin) if start < lost_from else ""
        after = _masked(last, max(start, resumes) - last_origin, end - last_origin) if end > resumes else ""
        lost = min(end, resumes) - max(start, lost_from)
        return before + (f"\n[{lost:,} bytes were not kept.]\n" if lost > 0 else "") + after


def _masked(data: bytearray, start: int, end: int) -> str:
    first, last = (len(data[:place].decode(errors="replace")) for place in (start, end))
    return masked_part(data.decode(errors="replace"), first, last)


def with_notes(text: str, notes: Sequence[str]) -> str:
    caveat = [_NOT_UTF_8] if "\ufffd" in text else []
    return "\n".join([text.rstrip() or "[No output]", *caveat, *notes])
