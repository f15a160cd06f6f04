import json
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gguf
import httpx2
import numpy as np
import pytest

from treadle import Agent, ModelError, UsageError
from treadle.local import engine, find_weights, hub, prefixes, start
from treadle.local.weights import choose_gguf

WIDTH = 64
LAYER = ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"]
LAYER += ["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"]


def write_model(folder, **changes):
    """A one-layer Llama of random weights, as Transformers saves one."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, printable), *map(chr, range(256, 256 + 68)), "ab"]
    config = {
        "model_type": "llama",
        "vocab_size": 288,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_attention_heads": 2,
        "num_hidden_layers": 1,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "bos_token_id": 257,
        "eos_token_id": 257,
    }
    tokenizer = {
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": 257, "content": "<|end|>", "special": True}],
        "model": {"vocab": {token: id for id, token in enumerate(tokens)}, "merges": ["a b"]},
    }
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    shapes = {f"layers.0.{name}": (WIDTH, WIDTH) for name in LAYER} | {"embed_tokens": (288, WIDTH)}
    shapes |= dict.fromkeys(
        ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"], (WIDTH,)
    )
    random, index, data, tensors = np.random.default_rng(0), {}, b"", {}
    for name, shape in shapes.items():
        tensors[name] = random.normal(size=shape).astype(np.float32)
        stored = (tensors[name].view(np.uint32) >> 16).astype(np.uint16).tobytes()
        offsets = [len(data), len(data) + len(stored)]
        index[f"model.{name}.weight"] = {"dtype": "BF16", "shape": shape, "data_offsets": offsets}
        data += stored
    header = json.dumps(index).encode()
    (folder / "model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + data)
    return tensors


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


def test_the_engine_is_shared_private_and_quiet(tmp_path, capfd):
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


def test_without_a_socket_the_engine_listens_on_loopback_with_a_key(tmp_path, monkeypatch):
    monkeypatch.setattr(engine, "_LONGEST_SOCKET_PATH", 0)
    write_model(tmp_path)
    running = start(str(tmp_path))
    assert running.base_url.startswith("http://127.0.0.1:")
    assert httpx2.get(f"{running.base_url}/props", trust_env=False).status_code == 401
    running.close()


def test_a_damaged_gguf_is_a_clear_error(tmp_path):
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
    for age, name in enumerate("abc"):
        (tmp_path / "draft").write_bytes(bytes(10))
        os.utime(tmp_path / "draft", (age, age))
        prefixes._keep(tmp_path / "draft", tmp_path / name)
    kept = {file.name: stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()}
    assert kept == {"b": 0o600, "c": 0o600}
