import json

import numpy as np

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
