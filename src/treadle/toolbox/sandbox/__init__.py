"""The shell, with commands that are confined and so need no approval."""

import os
import shutil
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from treadle import ChatResources, Retry, Tool, tool
from treadle.secrets import safe_environment
from treadle.toolbox import shell
from treadle.toolbox.processes import Launch, Process
from treadle.toolbox.sandbox import bubblewrap, seatbelt
from treadle.toolbox.sandbox.aftermath import cleared_up
from treadle.toolbox.sandbox.loopback import Loopback
from treadle.toolbox.sandbox.paths import holds_home, system_path
from treadle.toolbox.sandbox.survey import Survey


def sandboxed_shell(protect: Iterable[str | os.PathLike[str]] = ()) -> list[Tool[..., Any]]:
    """The `shell` set, with commands confined to the working directory, and kept from changing `protect`.

    Where no sandbox works, a warning says why, and each command asks.
    """
    sandbox = Sandbox(os.path.realpath("."), [os.path.abspath(path) for path in protect])
    if why := sandbox.problem():
        warnings.warn(f"There is no sandbox, so commands will ask first: {why}", stacklevel=2)
        first: Tool[..., Any] = shell.run_shell
    else:
        first = tool(
            partial(run_shell, sandbox=sandbox),
            approval=lambda outside_sandbox: outside_sandbox,
            changes_files=True,
            fingerprint=shell.run_shell.fingerprint,
            precheck=shell.run_shell.precheck,
        )
        if not sandbox.shares_loopback:
            first = first.replace(description=f"{first.description}\nNo command can reach another's server.")
    return [first.replace(in_person=True), shell.read_job, shell.stop_job]


class Sandbox:
    def __init__(self, folder: str, protected: list[str]) -> None:
        self.folder = folder
        self._protected = protected
        self._kind = seatbelt if sys.platform == "darwin" else bubblewrap
        programs = os.pathsep.join(system_path(folder))
        self._program = shutil.which(self._kind.PROGRAM, path=programs)
        self._nsenter = shutil.which("nsenter", path=programs)
        self.shares_loopback = False

    def problem(self) -> str:
        """Why commands cannot be confined here, if they cannot. Only trying tells."""
        if sys.platform not in ("linux", "darwin"):
            return "it needs Linux, macOS or WSL."
        if self._program is None:
            return str(self._kind.MISSING)
        if holds_home(self.folder):
            return "the working directory holds your home folder. Start in a project's folder."
        with suppress(OSError):  # Some systems let only bwrap itself into a namespace.
            self.shares_loopback = bool(self._nsenter) and not self._try(self.new_loopback())
        return "" if self.shares_loopback else self._try(None)

    def new_loopback(self) -> Loopback:
        assert self._program and self._nsenter
        return Loopback(self._program, self._nsenter)

    def _try(self, loopback: Loopback | None) -> str:
        trial = Process(partial(self.launch, "true", loopback))
        if error := trial.ended.exception():
            return str(error)
        if trial.ended.result():
            return f"{self._kind.PROGRAM} failed: {trial.output.text(0, trial.output.size).strip()}"
        return ""

    @contextmanager
    def launch(self, command: str, loopback: Loopback | None, notes: list[str]) -> Iterator[Launch]:
        assert self._program
        with (
            cleared_up(self.folder, partial(Survey, self.folder, self._protected), notes) as survey,
            self._kind.launch(
                self._program, survey, command, safe_environment() | shell.UNATTENDED, loopback
            ) as launch,
        ):
            yield launch


async def run_shell(
    command: str,
    timeout: int = 60,
    background: bool = False,
    outside_sandbox: bool = False,
    chat: ChatResources = None,
    *,
    sandbox: Sandbox,
) -> str:
    """Run a bash command in the working directory, with no input. cd and variables do not carry over.

    It is killed after timeout seconds. For a server or a long task use background=true, not &.
    A sandbox lets it write only here, not in .git or a venv, and hides secrets and the user's other files.
    Its only network is a private localhost, and /tmp is new each time. outside_sandbox=true asks the user.
    """
    if outside_sandbox:
        return await shell.run(shell.unconfined(command), command, timeout, background, chat)
    if os.path.realpath(".") != sandbox.folder:
        raise Retry(f"The sandbox is for {sandbox.folder}, which is no longer the working directory.")
    loopback = chat.get(sandbox.new_loopback) if chat and sandbox.shares_loopback else None
    return await shell.run(partial(sandbox.launch, command, loopback), command, timeout, background, chat)


shell.RUNNERS.append(run_shell)
