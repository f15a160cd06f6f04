"""`treadle build-engine`: compile llama.cpp for this machine."""

import click

from treadle.cli.sanitise import one_line


@click.command()
def command() -> None:
    """Compile the local model's engine for this CPU, and for an NVIDIA GPU if the CUDA toolkit is here.

    It takes CMake, a C++ compiler and a few minutes. CMAKE_ARGS adds options, such as -DGGML_VULKAN=ON.
    """
    from treadle.local.build import build_engine

    click.echo(f"The local model now runs on {one_line(str(build_engine()))}. Delete that file to go back.")
