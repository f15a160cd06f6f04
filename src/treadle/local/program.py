"""llama.cpp's server as a program of its own, which can be built for this very CPU or GPU."""

from __future__ import annotations

import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx2

from treadle.core.errors import UsageError
from treadle.core.secrets import safe_environment
from treadle.folders import cache_folder
from treadle.local import tether
from treadle.local.launch import SET_ASIDE_MIB, SHORT_SPIN, Launch, threads


def find_program() -> Program | None:
    """The one that the user named, or else the one that `treadle build-engine` made."""
    if named := os.environ.get("TREADLE_LLAMA_SERVER"):
        if path := shutil.which(os.path.expanduser(named)):
            return Program(path)
        raise UsageError(f"TREADLE_LLAMA_SERVER is {named!r}, but there is no such program.")
    built = shutil.which(cache_folder("engine") / "llama-server")
    return Program(str(built)) if built else None


class Program:
    def __init__(self, path: str) -> None:
        self.name = path
        self._process: subprocess.Popen[bytes] | None = None

    def gpus(self) -> list[str]:
        listed = subprocess.run([self.name, "--list-devices"], env=_environment(), capture_output=True).stdout
        # Devices are numbered, as in "CUDA0: ...". Libraries that help the CPU, such as BLAS, are not.
        return re.findall(r"(?m)^ +\w+\d: (.+)$", listed.decode(errors="replace"))

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self, launch: Launch) -> str:
        """Gives the base URL."""
        command = [self.name, "--model", str(launch.weights), "--ctx-size", str(launch.window)]
        command += ["--slot-save-path", str(launch.prefixes), "--cache-ram", str(SET_ASIDE_MIB)]
        command += ["--parallel", "1", "--no-webui", "--no-warmup", "--host", launch.socket or "127.0.0.1"]
        address = "http://localhost"
        if not launch.socket:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            command += ["--port", str(port)]
            address = f"http://127.0.0.1:{port}"
        if count := threads():
            command += ["--threads", str(count)]
        if not self.gpus():  # On a CPU it slows short steps after a long prompt.
            command += ["--flash-attn", "off"]
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", tether.__file__, *command],
                env=_environment() | {"LLAMA_API_KEY": launch.api_key},  # Anyone can read a command line.
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,  # Ctrl-C is for the run, not for the engine.
            )
            if not self._comes_up(address, launch.socket):
                log.seek(0)
                last = " ".join(log.read().decode(errors="replace").splitlines()[-2:])
                raise launch.failure(f"The engine is {Path(self.name)}, and it said: {last or 'nothing'}")
        return address

    def stop(self) -> None:
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                # A forked child may hold the pipe open, so closing it is not enough.
                process.stdin.write(b"\n")
                process.stdin.close()
            process.wait()

    def _comes_up(self, address: str, socket: str | None) -> bool:
        with httpx2.Client(transport=httpx2.HTTPTransport(uds=socket, verify=False)) as client:
            while self.running:
                with suppress(httpx2.TransportError):
                    if client.get(f"{address}/health").is_success:
                        return True
                time.sleep(0.02)
        return False


def _environment() -> dict[str, str]:
    # The user's settings for a llama-server of their own could open this one to the network.
    return SHORT_SPIN | {
        name: value for name, value in safe_environment().items() if not name.startswith("LLAMA_")
    }
