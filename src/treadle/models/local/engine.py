"""llama.cpp's server, inside this process, where nobody else can reach it."""

from __future__ import annotations

import atexit
import math
import os
import secrets
import shutil
import sys
import tempfile
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from treadle.core.errors import Failure, UsageError, needs_extra
from treadle.folders import cache_folder
from treadle.models.local.weights import find_weights

DEFAULT_WINDOW = 8192
_LONGEST_SOCKET_PATH = 100  # macOS allows 104 bytes, and Linux 108

_engines: dict[Path, Engine] = {}
_starting = threading.Lock()


class Engine:
    """A running server. `socket` is None where it listens on a loopback port instead."""

    def __init__(self, weights: Path, window: int) -> None:
        self.weights = weights
        self.window = window
        self.api_key = secrets.token_urlsafe()
        self.prefixes = cache_folder("prompts")
        self._folder = tempfile.mkdtemp(prefix="treadle-")
        self._owner = os.getpid()
        self._server: Any = None
        atexit.register(self.close)
        path = os.path.join(self._folder, "llama.sock")
        usable = sys.platform != "win32" and len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH
        self.socket = path if usable else None
        llama = _import_llama()
        try:
            self._server = llama.Server(self._configure(llama.CommonParams()))
        except RuntimeError as error:
            causes = "The file may be damaged, too new for the installed xllamacpp, or too large for memory."
            raise Failure("setup", f"llama.cpp could not load {weights}. {causes}") from error
        self.base_url: str = "http://localhost" if self.socket else self._server.listening_address

    def _configure(self, params: Any) -> Any:
        params.model.path = str(self.weights)
        params.n_ctx = self.window
        params.hostnames = [self.socket or "127.0.0.1"]
        params.api_keys = [self.api_key]
        params.ui = False
        params.verbosity = -1
        params.warmup = False
        params.slot_save_path = f"{self.prefixes}{os.sep}"
        params.cache_ram_mib = 2048  # for prompts that are set aside while another is in use
        if threads := _threads():
            params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
        return params

    @property
    def running(self) -> bool:
        # A forked child has none of the server's threads, and cleaners empty the temporary folder.
        return self._owner == os.getpid() and self._server is not None and os.path.isdir(self._folder)

    def close(self) -> None:
        if self._owner == os.getpid():
            self._server = None  # Its destructor stops the server.
            shutil.rmtree(self._folder, ignore_errors=True)


def start(spec: str = "", window: int | None = None) -> Engine:
    """The engine for these weights, which every agent in the process shares. Blocks until it is ready."""
    if not all(map(find_spec, ["xllamacpp", "huggingface_hub", "gguf", "filelock"])):
        raise needs_extra("local", "The local model")
    with _starting:
        try:
            weights = find_weights(spec)
            engine = _engines.get(weights)
            if engine is None or not engine.running or engine.window < (window or 0):
                engine = _engines[weights] = Engine(weights, window or DEFAULT_WINDOW)
        except OSError as error:
            advice = "TREADLE_CACHE_DIR sets where models are kept."
            raise Failure("setup", f"Could not prepare the local model: {error}. {advice}") from error
        return engine


def _import_llama() -> Any:
    # OpenMP's threads spin while they wait for each other, which wastes whole time slices as soon as
    # another program wants a core. It reads this once, on loading; child processes need not inherit it.
    chosen = "GOMP_SPINCOUNT" in os.environ
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    try:
        import xllamacpp
    finally:
        if not chosen:
            del os.environ["GOMP_SPINCOUNT"]
    return xllamacpp


def _threads() -> int | None:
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
