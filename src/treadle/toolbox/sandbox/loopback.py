"""A network of nothing but a loopback, which one chat's confined commands share. Linux only."""

import os
import subprocess
import weakref
from contextlib import ExitStack


class Loopback:
    """No process keeps it: its namespaces last while we hold them open, or a command runs in them."""

    def __init__(self, bwrap: str, nsenter: str) -> None:
        held = ExitStack()
        weakref.finalize(self, held.close)
        self.entering = [nsenter, "--preserve-credentials"]  # the start of a command line that runs in it
        with subprocess.Popen(
            [
                bwrap,
                "--unshare-user",
                "--unshare-net",
                "--ro-bind",
                "/",
                "/",
                "/bin/sh",
                "-c",
                "echo $$; read _",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        ) as maker:
            assert maker.stdout
            if not (inside := maker.stdout.readline().decode().strip()):
                raise OSError("bwrap could not make a network.")
            for kind in ("user", "net"):
                held.callback(os.close, handle := os.open(f"/proc/{inside}/ns/{kind}", os.O_RDONLY))
                # By our own name for it, so that the command inherits no descriptor.
                self.entering.append(f"--{kind}=/proc/{os.getpid()}/fd/{handle}")
                if os.path.samestat(os.fstat(handle), os.stat(f"/proc/self/ns/{kind}")):
                    raise OSError("bwrap made no network of its own.")

    def close(self) -> None:
        """It goes with its last user instead: a command that is starting still needs it."""
