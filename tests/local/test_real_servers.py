"""A small model's weights on real servers."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx2
import pytest

from treadle import Agent, Model
from treadle.local import find_weights
from treadle.toolbox import calculate

pytestmark = [pytest.mark.model, pytest.mark.slow, pytest.mark.timeout(1800)]

# These builds take many minutes over the default model's prompt.
SMALLER = "HuggingFaceTB/SmolLM2-360M-Instruct"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, ready_at, environment=None):
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as server:
        try:
            while True:
                assert server.poll() is None, f"{command[0]} ended as it started"
                with suppress(httpx2.TransportError):
                    if httpx2.get(ready_at, trust_env=False).is_success:
                        break
                time.sleep(0.2)
            yield
        finally:
            server.terminate()


@contextmanager
def llama_server(folder):
    port = free_port()
    command = [
        "llama-server",
        "-m",
        find_weights(SMALLER),
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "4096",
    ]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield Model("llamacpp:smol", base_url=f"http://127.0.0.1:{port}/v1")


@contextmanager
def ollama(folder):
    address = f"http://127.0.0.1:{free_port()}"
    environment = os.environ | {"OLLAMA_HOST": address, "HOME": str(folder), "OLLAMA_NO_CLOUD": "1"}
    (folder / "Modelfile").write_text(f"FROM {find_weights(SMALLER)}")
    try:
        with serving(["ollama", "serve"], address, environment):
            subprocess.run(["ollama", "create", "smol"], cwd=folder, env=environment, check=True)
            yield Model("ollama:smol", base_url=address, window=4096)
    finally:
        shutil.rmtree(folder)  # It holds a copy of the weights.


@pytest.mark.parametrize(("program", "start"), [("llama-server", llama_server), ("ollama", ollama)])
def test_tools_are_called_with_no_setting(program, start, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    with start(tmp_path) as model:
        agent = Agent(model, tools=[calculate])
        result = agent.run("What is 48213 times 977?")
        assert model.guided
        assert [call.result for call in result.calls] == [47104101]
        assert "47104101" in result.text.replace(",", "")
        assert Agent(model, settings={"temperature": 0}).run("What is the capital of Italy?").ok
