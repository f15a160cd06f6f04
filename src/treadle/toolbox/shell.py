"""Running commands, at once or as jobs. The tools are async because that is what lets a cancel reach them."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable
from contextlib import nullcontext

from treadle import (
    ChatResources,
    OutcomeUnknown,
    Printout,
    Retry,
    UsageError,
    in_script,
    report_progress,
    tool,
)
from treadle.secrets import safe_environment
from treadle.toolbox.processes import MOST_BYTES, Jobs, Launch, Launcher, Process, with_notes

MAX_SECONDS = 3_600
MAX_JOBS = 20  # running at once in a chat
PASSED_ON = "TREADLE_SHELL_ENV"

_TICK = 0.1
_STREAMED_BYTES = 16_000  # in a tick. Nobody reads faster, and the result has the rest.
# Git's editor accepts the message as it stands, as `rebase --continue` needs, and an empty one aborts.
UNATTENDED = {
    **dict.fromkeys(["PAGER", "GIT_PAGER", "MANPAGER"], "cat"),
    **dict.fromkeys(["EDITOR", "VISUAL", "GIT_SEQUENCE_EDITOR", "SSH_ASKPASS", "SUDO_ASKPASS"], "false"),
    "GIT_EDITOR": "true",
    "GIT_ASKPASS": "",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GPG_TTY": "",
    "DEBIAN_FRONTEND": "noninteractive",
    "TERM": "dumb",
    "PYTHONUNBUFFERED": "1",
}


def check_timeout(timeout: int) -> None:
    if not 0 < timeout <= MAX_SECONDS:
        raise Retry(f"The timeout must be 1 to {MAX_SECONDS} seconds.")


@tool(approval=True, changes_files=True, fingerprint=lambda: os.getcwd(), precheck=check_timeout)
async def run_shell(
    command: str, timeout: int = 60, background: bool = False, chat: ChatResources = None
) -> str:
    """Run a bash command in the working directory, with no input. cd and variables do not carry over.

    It is killed after timeout seconds. For a server or a long task use background=true, not &.
    """
    return await run(unconfined(command), command, timeout, background, chat)


RUNNERS: list[Callable[..., object]] = [run_shell.function]  # whose `command` is shown for approval


@tool(read_only=True, changes_files=True)  # The job may, while it is waited for.
async def read_job(job: int, wait: int = 0, offset: int = 0, chat: ChatResources = None) -> str:
    """Get a background job's output and state, after waiting up to `wait` seconds for it to end."""
    process = _job(job, chat)
    await _follow(process, min(wait, MAX_SECONDS), offset := max(offset, 0))
    return await _report(process, offset, job)


@tool(changes_files=True)
async def stop_job(job: int, chat: ChatResources = None) -> str:
    """Stop a background job."""
    await asyncio.to_thread((process := _job(job, chat)).close)
    state = "was stopped" if process.stopped else "had ended already"
    return "\n".join([f"Job {job} {state}.", *process.notes])


def bash() -> str:
    return shutil.which("bash") or "/bin/sh"


def unconfined(command: str) -> Launcher:
    environment = safe_environment(keep=os.environ.get(PASSED_ON, "").replace(",", " ").split())
    return lambda notes: nullcontext(Launch([bash(), "-c", command], environment | UNATTENDED))


async def run(launcher: Launcher, command: str, timeout: int, background: bool, chat: ChatResources) -> str:
    if os.name != "posix":
        raise UsageError("run_shell needs Linux, macOS or WSL.")
    check_timeout(timeout)
    run_shell.refuse_masks({"command": command})  # It may be called directly.
    if "\0" in command:
        raise Retry("A command cannot hold a NUL.")
    if background:
        return await _start_job(launcher, chat)
    running = chat.get(Jobs).others if chat else set()
    running.add(process := Process(launcher))
    process.ended.add_done_callback(lambda _: running.discard(process))
    try:
        await _follow(process, timeout, 0)
    finally:
        if not process.ended.done():
            process.stopped = True
            await _follow(process, 30, process.output.size)
    result = await _report(process, 0)
    if process.stopped:
        advice = "Give a longer timeout, or use background=true."
        told = f"The command was stopped after {timeout} s. {advice} Its output so far:\n{result}\n[Stopped]"
        raise OutcomeUnknown(Printout(told))
    return result


async def _start_job(launcher: Launcher, chat: ChatResources) -> str:
    if chat is None:
        raise UsageError("A background job belongs to a chat, so only an agent can start one.")
    jobs = chat.get(Jobs).numbered
    if len(running := chat.get(Jobs).running) >= MAX_JOBS:
        raise Retry(f"Too many jobs are running. Stop one of these first: {running}")
    # Not 1, 2, 3: in a reopened chat, the number of a job that is gone must not come to mean another.
    while (number := 1000 + int.from_bytes(os.urandom(2)) % 9000) in jobs:
        pass
    process = jobs[number] = Process(launcher)
    await _follow(process, 1, 0)  # Most of what goes wrong does so at once.
    return await _report(process, 0, number)


def _job(number: int, chat: ChatResources) -> Process:
    jobs = chat.get(Jobs).numbered if chat else {}
    if number not in jobs:
        known = ", ".join(map(str, jobs)) or "none"
        raise Retry(f"There is no job {number}. Jobs end when a chat is closed. The jobs are: {known}.")
    return jobs[number]


async def _follow(process: Process, seconds: float, shown: int) -> None:
    """Wait this long for its end, and show the person what it prints meanwhile."""
    until, output = time.monotonic() + seconds, process.output
    ended = asyncio.wrap_future(process.ended)
    try:
        while not ended.done() and (left := until - time.monotonic()) > 0:
            await asyncio.wait([ended], timeout=min(left, _TICK))
            if (end := output.size if ended.done() else output.whole_lines) > shown:
                start = max(shown, end - _STREAMED_BYTES)
                report_progress("…" * (start > shown) + output.text(start, end))
                shown = end
    finally:
        if not ended.cancel():
            ended.exception()  # It is raised from the report, and asyncio need not warn of it.


async def _report(process: Process, start: int, job: int | None = None) -> Printout:
    code = process.ended.result() if process.ended.done() else None
    end = process.output.whole_lines if code is None else process.output.size
    text = await asyncio.to_thread(process.output.text, min(start, end), end)
    if in_script() and code == 0 and not (job or process.stopped):
        if end > MOST_BYTES:
            raise OutcomeUnknown(f"The command ran, but printed over {MOST_BYTES:,} bytes.")
        return Printout(text.removesuffix("\n"))
    notes, error = list(process.notes), None
    if code is None:
        # The time also keeps one wait from looking like a repeat of the last.
        seconds = time.monotonic() - process.began
        more = f"For what follows: read_job(job={job}, offset={end})"
        notes.append(f"[Job {job} has been running for {seconds:.0f} s. {more}]")
    elif process.stopped:
        notes += [f"[Job {job} was stopped.]"] if job else []
    elif code:
        error = f"Exit code {code}"
        notes.append(f"[{error}]")
    elif job:
        notes.append(f"[Job {job} has ended, with exit code 0.]")
    return Printout(with_notes(text, notes), error)
