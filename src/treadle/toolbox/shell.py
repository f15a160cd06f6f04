"""Running a command. The tool is async because that is what lets a cancel reach it."""

import asyncio
import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import cast

from treadle import OutcomeUnknown, Retry, UsageError, tool
from treadle.secrets import LONGEST, safe_environment
from treadle.toolbox.masks import masked_part

MAX_SECONDS = 3_600
KEPT_BYTES = 8_000  # at each end of the output
PASSED_ON = "TREADLE_SHELL_ENV"

_NOT_UTF_8 = "[Read as UTF-8, with \ufffd for what is not valid in it. For another encoding, use iconv.]"
_HELD_BYTES = KEPT_BYTES + LONGEST  # The rest is for recognising a secret that the cut goes through.
# The command waits for a line from us, so that it never runs before something is there to end it.
_WHEN_TOLD = 'read _ && exec "$0" -c "$1" </dev/null'


@tool(approval=True, changes_files=True, fingerprint=lambda: os.getcwd())
async def run_shell(command: str, timeout: int = 60) -> str:
    """Run a shell command."""
    if os.name != "posix":
        raise UsageError("run_shell needs Linux, macOS or WSL.")
    if not 0 < timeout <= MAX_SECONDS:
        raise Retry(f"The timeout must be 1 to {MAX_SECONDS} seconds.")
    run_shell.refuse_masks({"command": command})  # It may be called directly.
    process, output = await asyncio.get_running_loop().subprocess_exec(
        _Output,
        *("/bin/sh", "-c", _WHEN_TOLD, shutil.which("bash") or "/bin/sh", command),
        stderr=subprocess.STDOUT,
        env=safe_environment(keep=os.environ.get(PASSED_ON, "").replace(",", " ").split()),
        start_new_session=True,
    )
    with closing(process):
        try:
            with _ending(process.get_pid()):
                go = cast(asyncio.WriteTransport, process.get_pipe_transport(0))
                go.write(b"\n")
                go.close()
                finished, _ = await asyncio.wait([output.exited], timeout=timeout)
        finally:
            # After a cancel too: closing first would race asyncio for the exit code, and it would complain.
            await asyncio.wait([output.exited], timeout=1)
        # Not for long: a daemon that has left the group may hold the pipe open for ever.
        await asyncio.wait([output.drained], timeout=2)
    if not finished:
        raise OutcomeUnknown(f"The command was stopped after {timeout} s. Its output so far:\n{output}")
    code = process.get_returncode()
    return f"{output}\n[Exit code {code}]" if code else str(output)


@contextmanager
def _ending(group: int) -> Iterator[None]:
    """Kill the process group on the way out, or when this process dies, even by `kill -9`."""
    # The watcher waits on a pipe that closes when we die.
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read _; kill -s KILL -- -{group}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={},
        start_new_session=True,
    ) as watcher:
        try:
            yield
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(group, signal.SIGKILL)
            watcher.kill()  # Only now, or our death in between would leave the group running.


class _Output(asyncio.SubprocessProtocol):
    """The start and the end of what a command prints, in constant memory."""

    def __init__(self) -> None:
        self.exited: asyncio.Future[None] = asyncio.Future()
        self.drained: asyncio.Future[None] = asyncio.Future()
        self._kept = bytearray()
        self._size = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept += data
        self._size += len(data)
        del self._kept[_HELD_BYTES:-_HELD_BYTES]

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set_result(None)

    def __str__(self) -> str:
        text = self._ends()
        return f"{text}\n{_NOT_UTF_8}" if "\ufffd" in text else text

    def _ends(self) -> str:
        left_out = self._size - 2 * KEPT_BYTES
        if left_out <= 0:
            return self._text(0, self._size).rstrip() or "[No output]"
        tail = self._text(len(self._kept) - KEPT_BYTES, len(self._kept))
        return f"{self._text(0, KEPT_BYTES)}\n[{left_out} bytes left out]\n{tail}".rstrip()

    def _text(self, start: int, end: int) -> str:
        first, last = (len(self._kept[:place].decode(errors="replace")) for place in (start, end))
        return masked_part(self._kept.decode(errors="replace"), first, last)
