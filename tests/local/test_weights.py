import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import httpx2
import numpy as np
import pytest
from local.tiny_model import write_model

from treadle import Agent, ModelError, UsageError
from treadle.drivers.threads import finish
from treadle.evaluation.plans import warm_up
from treadle.local import convert, engine, find_weights, hub, prefixes, start
from treadle.local.gguf_files import choose_gguf


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TREADLE_CACHE_DIR", str(folder))
    return folder


def test_conversion_keeps_the_values_and_pairs_the_rotated_rows(tmp_path):
    tensors = write_model(tmp_path)
    reader = gguf.GGUFReader(find_weights(str(tmp_path)))
    converted = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type) for tensor in reader.tensors}
    assert np.allclose(converted["blk.0.attn_v.weight"], tensors["layers.0.self_attn.v_proj"], atol=0.05)
    rows = tensors["layers.0.self_attn.q_proj"][[0, 16, 1, 17]]
    assert np.allclose(converted["blk.0.attn_q.weight"][:4], rows, atol=0.05)


def test_a_large_smollm3_keeps_its_architecture_and_takes_four_bits(tmp_path, monkeypatch):
    monkeypatch.setattr(convert, "_FOUR_BITS_FROM", 0)
    write_model(tmp_path, model_type="smollm3")
    tokenizer = json.loads((tmp_path / "tokenizer.json").read_text())
    tokenizer["pre_tokenizer"] = {"pretokenizers": [{"type": "Split"}, {"type": "ByteLevel"}]}
    (tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    reader = gguf.GGUFReader(find_weights(str(tmp_path)))
    assert reader.fields["general.architecture"].contents() == "smollm3"
    assert reader.fields["tokenizer.ggml.pre"].contents() == "smaug-bpe"
    kinds = {tensor.name: tensor.tensor_type.name for tensor in reader.tensors}
    assert (kinds["blk.0.ffn_up.weight"], kinds["token_embd.weight"]) == ("Q4_0", "Q8_0")


@pytest.fixture
def program(monkeypatch):
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not installed")
    monkeypatch.setenv("TREADLE_LLAMA_SERVER", "llama-server")


@pytest.fixture(params=["built in", "program"])
def either_engine(request):
    if request.param == "program":
        request.getfixturevalue("program")


def test_a_program_ends_with_a_process_that_is_killed(tmp_path, program):
    write_model(tmp_path)
    code = f"import treadle.local as local; print(local.start({str(tmp_path)!r}).socket, flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        socket = owner.stdout.readline().decode().strip()
        with httpx2.Client(transport=httpx2.HTTPTransport(uds=socket)) as client:
            assert client.get("http://localhost/health").is_success
            owner.send_signal(signal.SIGKILL)
            with pytest.raises(httpx2.TransportError):
                for _ in range(200):
                    client.get("http://localhost/health")
                    time.sleep(0.05)


@pytest.mark.parametrize(
    ("devices", "on_gpu"), [("CUDA0: RTX 4090 (24 GB)", True), ("BLAS: OpenBLAS", False)]
)
def test_a_gpu_is_left_to_the_program_and_its_failure_is_quoted(tmp_path, monkeypatch, devices, on_gpu):
    write_model(tmp_path)
    script = tmp_path / "server"
    script.write_text(
        f'#!/bin/sh\n[ $1 = --list-devices ] && echo "  {devices}" && exit\necho "$@"; exit 1\n'
    )
    script.chmod(0o700)
    monkeypatch.setenv("TREADLE_LLAMA_SERVER", str(script))
    assert engine.find_runner().gpus() == (["RTX 4090 (24 GB)"] if on_gpu else [])
    with pytest.raises(ModelError, match="it said: --model") as caught:
        Agent(f"local:{tmp_path}").run("Hello")
    assert ("--flash-attn off" in caught.value.message) != on_gpu


def test_the_engine_is_shared_private_and_quiet(tmp_path, capfd, either_engine):
    write_model(tmp_path)
    find_weights(str(tmp_path))
    capfd.readouterr()
    running = start(str(tmp_path))
    assert start(str(tmp_path)) is running
    assert stat.S_IMODE(Path(running.socket).parent.stat().st_mode) == 0o700
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=running.socket)) as client:
        url, body = f"{running.base_url}/tokenize", {"content": "ab"}
        assert client.post(url, json=body).status_code == 401
        keyed = client.post(url, json=body, headers={"authorization": f"Bearer {running.api_key}"})
    assert keyed.json() == {"tokens": [256]}
    running.close()
    assert not Path(running.socket).exists()
    assert capfd.readouterr() == ("", "")


def test_without_a_socket_the_engine_listens_on_loopback_with_a_key(tmp_path, monkeypatch, either_engine):
    monkeypatch.setattr(engine, "_LONGEST_SOCKET_PATH", 0)
    write_model(tmp_path)
    running = start(str(tmp_path))
    assert running.base_url.startswith("http://127.0.0.1:")
    assert httpx2.get(f"{running.base_url}/props", trust_env=False).status_code == 401
    running.close()


def test_a_model_whose_engine_has_gone_starts_another(tmp_path, either_engine):
    write_model(tmp_path)
    agent = Agent(f"local:{tmp_path}")
    warm_up(agent)
    start(str(tmp_path)).close()
    warm_up(agent)
    assert engine._engines[find_weights(str(tmp_path))].running


def test_a_damaged_gguf_is_a_clear_error(tmp_path, either_engine):
    (tmp_path / "model.gguf").write_bytes(b"GGUF" + bytes(40))
    with pytest.raises(ModelError, match="could not load"):
        Agent(f"local:{tmp_path}").run("Hello")


def test_an_interrupted_first_run_goes_on_and_concurrent_ones_download_once(monkeypatch):
    attempts = []

    def download(repo, pick, folder):
        attempts.append(repo)
        if len(attempts) == 1:
            (folder / "model.safetensors").write_bytes(b"half")
            raise KeyboardInterrupt
        write_model(folder)

    monkeypatch.setattr(hub, "download", download)
    with pytest.raises(KeyboardInterrupt):
        find_weights("someone/tiny")
    with ThreadPoolExecutor() as pool:
        (path,) = set(pool.map(find_weights, ["someone/tiny"] * 4))
    assert len(attempts) == 2
    assert path.read_bytes().startswith(b"GGUF")
    assert not list(path.parent.glob("*.safetensors"))


def test_bad_weights_are_refused_by_cause(tmp_path):
    with pytest.raises(UsageError, match="holds neither"):
        find_weights(str(tmp_path))
    with pytest.raises(UsageError, match="no file or folder"):
        find_weights("models/missing.gguf")
    write_model(tmp_path, model_type="qwen2")
    with pytest.raises(UsageError, match="only Llama"):
        find_weights(str(tmp_path))
    with pytest.raises(UsageError, match="not a GGUF"):
        find_weights(str(tmp_path / "config.json"))
    write_model(tmp_path)
    os.truncate(tmp_path / "model.safetensors", 9000)
    with pytest.raises(UsageError, match="damaged"):
        find_weights(str(tmp_path))


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(engine, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"\.\[local\]"):
        Agent().run("Hello")


def test_one_model_is_chosen_from_a_repository():
    parts = ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]
    files = ["README.md", "mmproj-Q4_K_M.gguf", "m-f16.gguf", "m-q4_k_m.gguf", *parts]
    assert choose_gguf(files, None) == ["m-q4_k_m.gguf"]
    assert choose_gguf(files, "q8_0") == parts
    with pytest.raises(UsageError, match="m-f16"):
        choose_gguf(files, "Q2_K")


def test_saved_prompts_are_private_and_the_oldest_go_first(tmp_path, monkeypatch):
    monkeypatch.setattr(prefixes, "MOST_BYTES", 25)
    (tmp_path / "verdict").write_bytes(b"no")
    (tmp_path / "verdict").chmod(0o600)
    os.utime(tmp_path / "verdict", (0, 0))
    for age, name in enumerate("abc", 1):
        (tmp_path / "draft").write_bytes(bytes(10))
        os.utime(tmp_path / "draft", (age, age))
        prefixes._keep(tmp_path / "draft", tmp_path / name)
    kept = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert kept == {"verdict": 0o600, "b": 0o600, "c": 0o600}


def test_many_agents_do_not_push_out_the_prompts_that_all_share(tmp_path, cache, monkeypatch):
    write_model(tmp_path)
    agent = Agent(f"local:{tmp_path}")
    warm_up(agent)
    model = prefixes.CachingCompleter(agent.models[0]._server, {})
    examples, quiz = "examples " * 20, "a quiz " * 20
    for shared in (examples, quiz):
        finish(model.preload([shared]))
    shared = set((cache / "prompts").iterdir())
    monkeypatch.setattr(prefixes, "MOST_BYTES", 2 * max(file.stat().st_size for file in shared))
    for number in range(4):
        finish(model.preload([examples, f"{examples}and the tools of agent {number}"]))
    kept = set((cache / "prompts").iterdir())
    assert (len(shared), len(kept)) == (2, 3)
    assert shared < kept
