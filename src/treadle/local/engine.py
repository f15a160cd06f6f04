"""llama.cpp's server, started for this process alone, where nobody else can reach it."""

from __future__ import annotations

import atexit
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
from importlib.util import find_spec
from pathlib import Path

from treadle.core.errors import Failure, needs_extra
from treadle.folders import cache_folder
from treadle.local.embedded import Embedded
from treadle.local.launch import Launch
from treadle.local.program import Program, find_program
from treadle.local.weights import find_weights

DEFAULT_WINDOW = 8192
_LONGEST_SOCKET_PATH = 100  # macOS allows 104 bytes, and Linux 108

_engines: dict[Path, Engine] = {}
_starting = threading.Lock()


class Engine:
    """A running server. `socket` is None where it listens on a loopback port instead."""

    def __init__(self, weights: Path, window: int) -> None:
        self.window = window
        self.api_key = secrets.token_urlsafe()
        self._runner = find_runner()
        self._folder = tempfile.mkdtemp(prefix="treadle-")
        self._owner = os.getpid()
        atexit.register(self.close)
        path = os.path.join(self._folder, "llama.sock")
        usable = sys.platform != "win32" and len(os.fsencode(path)) <= _LONGEST_SOCKET_PATH
        self.socket = path if usable else None
        self.base_url = self._runner.start(
            Launch(weights, window, self.socket, self.api_key, cache_folder("prompts"))
        )

    @property
    def running(self) -> bool:
        # A forked child has none of the server's threads, and cleaners empty the temporary folder.
        return self._owner == os.getpid() and self._runner.running and os.path.isdir(self._folder)

    def close(self) -> None:
        if self._owner == os.getpid():
            self._runner.stop()
            shutil.rmtree(self._folder, ignore_errors=True)


def start(spec: str = "", window: int | None = None) -> Engine:
    """The engine for these weights, which every agent in the process shares. Blocks until it is ready."""
    require_extra()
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


def find_runner() -> Program | Embedded:
    return find_program() or Embedded()


def require_extra() -> None:
    if not all(map(find_spec, ["xllamacpp", "huggingface_hub", "gguf", "filelock"])):
        raise needs_extra("local", "The local model")


def describe() -> tuple[str, str]:
    """What the engine is and runs on, and how it could be faster, if it could."""
    runner = find_runner()
    if gpus := runner.gpus():
        return f"{runner.name}, on {' and '.join(gpus)}", ""
    advice = ""
    if has_nvidia_gpu():
        advice = "It cannot use your NVIDIA GPU. Install the CUDA toolkit, and run `treadle build-engine`."
    elif isinstance(runner, Embedded) and sys.platform != "darwin":
        advice = "It is built for any CPU. `treadle build-engine` makes a faster one for yours."
    return f"{runner.name}, on the CPU", advice


def has_nvidia_gpu() -> bool:
    program = shutil.which("nvidia-smi")
    return program is not None and subprocess.run([program, "-L"], capture_output=True).returncode == 0
