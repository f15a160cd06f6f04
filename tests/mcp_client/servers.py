"""Starts the servers that these tests talk to."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from treadle import Agent
from treadle.testing import ScriptedModel, call

HERE = Path(__file__).parent
AWKWARD = [sys.executable, "-S", str(HERE / "awkward_server.py")]
MODERN = [sys.executable, str(HERE / "modern_server.py")]
OFFICE = [sys.executable, str(HERE / "office_server.py")]


def reference(name, *node_options):
    script = HERE / f"node_modules/@modelcontextprotocol/server-{name}/dist/index.js"
    if not (script.exists() and shutil.which("node")):
        pytest.skip("needs: npm install --prefix tests/mcp_client")
    return ["node", *node_options, str(script)]


def use(server, tool, /, **arguments):
    """The finished call, after a model has asked for this tool."""
    result = Agent(ScriptedModel([call(tool, **arguments), "Done."]), tools=[server]).run("Go.")
    assert result.ok, result.text
    return result.calls[0]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def listening(command, port):
    def accepts():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    env = {"PATH": os.environ["PATH"], "PORT": str(port)}
    with subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(accepts)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def everything_over(transport, port):
    return listening([*reference("everything", "--require", str(HERE / "loopback.cjs")), transport], port)
