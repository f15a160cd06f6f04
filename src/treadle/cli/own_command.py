"""`!command`: the user's own command, run in their shell, whose output the model gets to see."""

from __future__ import annotations

import codecs
import os
import subprocess
from collections.abc import Iterator

from treadle.cli.sanitise import plain
from treadle.cli.screen import Screen
from treadle.secrets import LONGEST, mask
from treadle.toolbox.masks import masked_part

_TOLD = 8_000  # characters, from the end


def run_own_command(command: str, screen: Screen) -> str:
    """Shows the output as it comes. Gives the note for the model."""
    kept, length = "", 0
    with subprocess.Popen(
        command,
        shell=True,
        executable=os.environ.get("SHELL") if os.name == "posix" else None,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout
        try:
            for text in _texts(process.stdout.fileno()):
                screen.write(screen.err, "\r".join(map(plain, text.split("\r"))), own_line=False)
                kept, length = (kept + text)[-_TOLD - LONGEST :], length + len(text)
        except BaseException:
            process.kill()
            raise
    ending = f"Exit code {process.returncode}"
    if process.returncode:
        screen.note(screen.style(ending, fg="yellow"))
    cut = f"[{length - _TOLD:,} characters left out]\n" if length > _TOLD else ""
    output = masked_part(kept, max(0, len(kept) - _TOLD), len(kept)).rstrip()
    return f"The user ran a command themselves.\n$ {mask(command, labelled=True)}\n{cut}{output}\n[{ending}]"


def _texts(descriptor: int) -> Iterator[str]:
    return codecs.iterdecode(iter(lambda: os.read(descriptor, 65_536), b""), "utf-8", "replace")
