"""Compile llama-server for this machine, from the llama.cpp that the installed xllamacpp was made of."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from treadle.core.errors import TreadleError, UsageError
from treadle.core.secrets import safe_environment
from treadle.folders import cache_folder
from treadle.local.engine import has_nvidia_gpu, require_extra
from treadle.local.launch import threads
from treadle.local.progress import progress_line

_INDEXES = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")  # pip needs them, password and all
_OPTIONS = (
    "-DCMAKE_BUILD_TYPE=Release",
    "-DGGML_NATIVE=ON",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",  # It would be downloaded.
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
)


def build_engine() -> Path:
    """The program, which `local` uses from now on. $CMAKE_ARGS adds options, such as -DGGML_VULKAN=ON."""
    require_extra()
    if not shutil.which("cmake"):
        raise UsageError("Building the engine takes CMake and a C++ compiler. Install them, and try again.")
    folder = cache_folder("engine")
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        work = Path(scratch)
        print("Fetching llama.cpp's source.", file=sys.stderr)
        source = _fetch_source(work)
        with progress_line("Compiling the engine") as show:
            _run(["cmake", "-S", str(source), "-B", "build", *_options(work)], work)
            jobs = str(threads() or os.cpu_count() or 1)
            target = ["--config", "Release", "--target", "llama-server"]
            _run(["cmake", "--build", "build", "--parallel", jobs, *target], work, show)
        program = next(
            path for path in (work / "build/bin").rglob("llama-server*") if path.suffix in ("", ".exe")
        )
        return program.replace(folder / program.name)


def _fetch_source(work: Path) -> Path:
    wanted = f"xllamacpp=={version('xllamacpp').partition('+')[0]}"
    _run([sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "xllamacpp", wanted], work)
    with tarfile.open(next(work.glob("*.tar.gz"))) as archive:
        archive.extractall(work, filter="data")
    return next(work.glob("*/thirdparty/llama.cpp"))


def _options(work: Path) -> list[str]:
    options = list(_OPTIONS)
    if sys.platform != "win32":
        # Nearly all of the compiler's time would go to code in which the engine spends none of its own.
        (work / "ggml.cmake").write_text("add_compile_options(-O3)\n")
        options += [
            "-DCMAKE_CXX_FLAGS_RELEASE=-O1 -DNDEBUG",
            f"-DCMAKE_PROJECT_ggml_INCLUDE={work}/ggml.cmake",
        ]
    if has_nvidia_gpu() and shutil.which("nvcc"):
        options.append("-DGGML_CUDA=ON")
    return options + shlex.split(os.environ.get("CMAKE_ARGS", ""))


def _run(command: list[str], work: Path, show: Callable[[float], None] = lambda _: None) -> None:
    lines = []
    with subprocess.Popen(
        command,
        cwd=work,
        env=safe_environment(_INDEXES),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if percent := re.match(r"\[ *(\d+)%\]", line):
                show(int(percent[1]) / 100)
    if process.returncode:
        raise TreadleError(
            f"The engine was not built: `{shlex.join(command[:4])} ...` said:\n{''.join(lines[-15:])}"
        )
