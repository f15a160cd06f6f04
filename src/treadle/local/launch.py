"""What it takes to start llama.cpp's server, be it inside this process or as a program."""

from __future__ import annotations

import math
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from treadle.core.errors import Failure, UsageError

SET_ASIDE_MIB = 2048  # for prompts that wait while another is in use
# OpenMP's threads spin while they wait for each other, which wastes whole time slices as soon as another
# program wants a core.
SHORT_SPIN = {"GOMP_SPINCOUNT": "3000"}


class Launch(NamedTuple):
    weights: Path
    window: int
    socket: str | None  # None asks for a loopback port
    api_key: str
    prefixes: Path

    def failure(self, detail: str = "") -> Failure:
        causes = "The file may be damaged, too new for the engine, or too large for memory."
        return Failure("setup", f"llama.cpp could not load {self.weights}. {causes} {detail}".rstrip())


def threads() -> int | None:
    """None leaves it to llama.cpp, which counts the machine's cores even in a container that has fewer."""
    if chosen := os.environ.get("TREADLE_THREADS"):
        if not chosen.isdecimal() or int(chosen) < 1:
            raise UsageError(f"TREADLE_THREADS must be a whole number above zero, not {chosen!r}.")
        return int(chosen)
    allowed = cores = os.cpu_count() or 1
    if sys.platform == "linux":
        allowed = len(os.sched_getaffinity(0))
        with suppress(OSError, ValueError):  # no cgroup, or its quota is "max"
            quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
            allowed = min(allowed, math.ceil(quota / period))
    return allowed if allowed < cores else None
