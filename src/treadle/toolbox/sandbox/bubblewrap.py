"""Confining a command on Linux."""

import errno
import os
import socket
import struct
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from treadle import Retry
from treadle.toolbox.processes import LEFT_RUNNING, Launch
from treadle.toolbox.sandbox.git import index_without, settings_without_passwords
from treadle.toolbox.sandbox.loopback import Loopback
from treadle.toolbox.sandbox.paths import is_within
from treadle.toolbox.sandbox.survey import Survey
from treadle.toolbox.sandbox.view import private_settings, readable

PROGRAM = "bwrap"
MISSING = "bubblewrap is not installed. On Debian or Ubuntu: sudo apt install bubblewrap"

_MOST_MOUNTS = 1_000
# The command's processes are all that this shell can see, and they end with it.
_RUN = '"$(command -v bash || echo sh)" -c "$1"; code=$?; kill -0 -1 2>/dev/null && echo "\n$2"; exit $code'
# The architecture's id; socket; socketpair; and the calls of the kernel's keyring.
_SYSTEM_CALLS = {
    "x86_64": (0xC000003E, 41, 53, (248, 249, 250)),
    "aarch64": (0xC00000B7, 198, 199, (217, 218, 219)),
}
_IO_URING = 425  # It can open sockets without `socket`.


@contextmanager
def launch(
    program: str, survey: Survey, command: str, environment: dict[str, str], loopback: Loopback | None
) -> Iterator[Launch]:
    with ExitStack() as stack:
        descriptors: list[int] = []

        def passed(data: bytes) -> str:
            # Not os.memfd_create, which conda's builds of Python lack.
            descriptors.append(handle := stack.enter_context(tempfile.TemporaryFile()).fileno())
            os.pwrite(handle, data, 0)
            return str(handle)

        arguments = [program, "--unshare-all", "--cap-drop", "ALL", "--die-with-parent"]
        if loopback:
            arguments = [*loopback.entering, *arguments, "--share-net"]
        arguments += ["--seccomp", passed(_filter()), *_mounts(survey)]
        index = index_without(survey.hidden, survey.folder, survey.top) if survey.git_folders else ()
        for path, data in (*settings_without_passwords(survey.git_folders), *index):
            arguments += ["--ro-bind-data", passed(data), path]
        arguments += ["--remount-ro", "/", "--chdir", survey.folder]
        arguments += ["/bin/sh", "-c", _RUN, "sh", command, LEFT_RUNNING]
        scratch = {"TMPDIR": "/tmp", "XDG_CACHE_HOME": "/tmp/.cache"}
        yield Launch(arguments, environment | scratch, descriptors, minds_leftovers=True)


def _mounts(survey: Survey) -> Iterator[str]:
    folder, outside = survey.folder, readable(survey)
    read_only, hidden = _outermost(survey.read_only), _outermost([*survey.hidden, *private_settings()])
    if len(read_only) + len(hidden) > _MOST_MOUNTS:
        raise Retry(f"more than {_MOST_MOUNTS:,} files here are secrets or hard links, too many to guard.")
    # A write beside a working directory in /tmp must fail, and not just be lost.
    beside = ["/".join(folder.split("/")[:3])] * (is_within(folder, "/tmp") and folder.count("/") > 2)
    yield from ("--dev", "/dev", "--proc", "/proc")
    for path in ["/tmp", *beside]:
        yield from ("--tmpfs", path)
    for path in _outermost(outside):
        yield from ("--ro-bind", path, path)
    yield from ("--bind", folder, folder)
    for path in read_only:
        yield from ("--ro-bind-try", path, path)
    for path in hidden:
        if os.path.isdir(path):
            yield from ("--tmpfs", path, "--remount-ro", path)
        elif os.path.exists(path):
            yield from ("--ro-bind", os.devnull, path)
    for path in set(beside) - set(outside):
        yield from ("--remount-ro", path)


def _outermost(paths: Iterable[str]) -> list[str]:
    kept: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):
        if not (kept and is_within(path, kept[-1])):
            kept.append(path)
    return kept


def _filter() -> bytes:
    """A seccomp program. No mount or namespace keeps a command from a Unix socket that it can see."""
    if (machine := os.uname().machine) not in _SYSTEM_CALLS:
        raise Retry(f"it is not made for {machine} processors.")
    architecture, open_socket, open_pair, keyring = _SYSTEM_CALLS[machine]
    load, mask, if_equal, if_at_least, answer = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, refuse = (answer, 0, 0, 0x7FFF0000), (answer, 0, 0, 0x50000 | errno.EPERM)
    Step = tuple[int, int, int, int]  # what to do, the steps to skip if true and if false, and a value

    def when(value: int, *steps: Step) -> list[Step]:
        return [(if_equal, 0, len(steps), value), *steps]

    def only(*values: int) -> list[Step]:
        return [*(step for value in values for step in when(value, allow)), refuse]

    # These lead nowhere but to the command's own loopback. A pair of datagram sockets can send to any path.
    families = only(socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    pairs = only(socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    program = [
        *[(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse],
        *[(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse],  # x32 numbers its calls from there.
        *when(open_socket, (load, 0, 0, 16), *families),
        *when(open_pair, (load, 0, 0, 24), (mask, 0, 0, 0xF), *pairs),
        *(step for number in (*keyring, _IO_URING) for step in when(number, refuse)),
        allow,
    ]
    return b"".join(struct.pack("HBBI", *step) for step in program)
