"""Confining a command on macOS. It has not been tried on a Mac."""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from treadle.toolbox.processes import Launch
from treadle.toolbox.sandbox.survey import Survey
from treadle.toolbox.sandbox.view import readable

PROGRAM = "sandbox-exec"
MISSING = "sandbox-exec is not on PATH."

_SYSTEM = ["/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot", "/Library/Developer", "/dev"]
_SYSTEM += [
    "/Library/Frameworks",
    "/Applications/Xcode.app",
    "/private/var/db/timezone",
    "/private/var/select",
]


@contextmanager
def launch(
    program: str, survey: Survey, command: str, environment: dict[str, str], loopback: object
) -> Iterator[Launch]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as made:
        scratch = os.path.realpath(made)
        arguments = [program, "-p", profile(survey, scratch), "/bin/bash", "-c", command]
        yield Launch(arguments, environment | {"TMPDIR": scratch, "XDG_CACHE_HOME": scratch})


def profile(survey: Survey, scratch: str) -> str:
    """Of two rules that match, the later wins. What none allows, such as any socket, is denied."""
    return f"""(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") {_under([*_SYSTEM, *readable(survey)])})
(allow file-read* file-write* (literal "/dev/null") {_under(["/dev/fd", survey.folder, scratch])})
(deny file-write* (regex #"/\\.git(/|$)") {_under(survey.read_only | survey.trusted)})
(deny file-read* file-write* (literal "/dev/tty") {_under(survey.hidden)})
"""


def _under(paths: Iterable[str]) -> str:
    return " ".join(f"(subpath {json.dumps(path, ensure_ascii=False)})" for path in sorted(paths))
