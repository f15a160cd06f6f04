"""Turn Llama or SmolLM3 safetensors into the one GGUF file that llama.cpp loads, a tensor at a time."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from treadle.core.errors import UsageError

# llama.cpp knows a way of splitting text by name, where tokenizer.json lists its steps.
_SPLITTERS = {
    ("llama", "Digits", "ByteLevel"): "smollm",
    ("llama", "ByteLevel"): "gpt-2",
    ("smollm3", "Split", "ByteLevel"): "smaug-bpe",
}
_Q4, _Q8 = gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q8_0
_FOUR_BITS_FROM = 2_000_000_000  # parameters. A smaller model loses too much by it.
_STORED_AS = {"BF16": np.uint16, "F16": np.float16, "F32": np.float32}


class _Tensor(NamedTuple):
    name: str
    stored: NDArray[Any]  # mapped, not yet read

    def kind(self, usual: gguf.GGMLQuantizationType) -> gguf.GGMLQuantizationType:
        if self.stored.ndim != 2:
            return gguf.GGMLQuantizationType.F32
        return usual if ".layers." in self.name else _Q8  # The vocabulary's tables suffer most from rounding.

    def values(self) -> NDArray[np.float32]:
        if self.stored.dtype == np.uint16:  # bfloat16 is the upper half of a float32
            return (np.array(self.stored, np.uint32) << 16).view(np.float32)
        return np.array(self.stored, np.float32)


def check(folder: Path) -> None:
    """Refuse what would convert wrongly. It reads only the small files, so it can precede the download."""
    try:
        config, tokenizer = _read(folder, "config.json"), _read(folder, "tokenizer.json")
    except (OSError, ValueError) as error:
        raise UsageError(f"This model has no GGUF file, and its description is unreadable: {error}") from None
    scaled = config.get("rope_scaling") or _rope(config).get("rope_type", "default") != "default"
    if scaled or _splitter(config, tokenizer) is None:
        raise UsageError(
            "Treadle converts only Llama weights with a GPT-2 style tokenizer, such as SmolLM2, and SmolLM3. "
            "Name a GGUF of this model instead; its repository's name usually ends in -GGUF."
        )


def convert(folder: Path, target: Path, progress: Callable[[float], None]) -> None:
    """Write the model in `folder` to `target`, telling `progress` the fraction done."""
    check(folder)
    config = _read(folder, "config.json")
    heads = config["num_attention_heads"]
    heads_of = {"q_proj": heads, "k_proj": config.get("num_key_value_heads", heads)}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = [tensor for path in sorted(folder.glob("*.safetensors")) for tensor in _tensors(path)]
    usual = _Q4 if sum(tensor.stored.size for tensor in tensors) >= _FOUR_BITS_FROM else _Q8

    writer = gguf.GGUFWriter(target, config["model_type"])
    try:
        writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{usual.name}"])
        _describe_network(writer, config)
        _describe_tokenizer(writer, folder, config)
        for tensor in tensors:
            name = names.get_name(tensor.name, try_suffixes=(".weight", ".bias"))
            if name is None:
                raise UsageError(f"These weights hold a tensor that llama.cpp does not know: {tensor.name}.")
            block, block_bytes = gguf.GGML_QUANT_SIZES[tensor.kind(usual)]
            size = tensor.stored.size // block * block_bytes
            writer.add_tensor_info(name, tensor.stored.shape, np.dtype(np.float32), size, tensor.kind(usual))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, tensor in enumerate(tensors, 1):
            values = tensor.values()
            if count := heads_of.get(tensor.name.split(".")[-2]):
                # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring pairs.
                values = values.reshape(count, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)
            writer.write_tensor_data(gguf.quantize(values, tensor.kind(usual)))
            progress(done / len(tensors))
    finally:
        writer.close()


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_rope(config).get("rope_theta", 10000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(folder, "tokenizer.json")
    entries = {id: (text, gguf.TokenType.NORMAL) for text, id in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = added["content"], kind
    tokens = [entries.get(id, (f"[PAD{id}]", gguf.TokenType.UNUSED)) for id in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(_splitter(config, tokenizer) or "default")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)  # and the chat template


def _tensors(path: Path) -> Iterator[_Tensor]:
    # The safetensors package cannot give bfloat16 to numpy, and the format is only a JSON index.
    try:
        data = np.memmap(path, mode="r")
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if name != "__metadata__":
                first, last = entry["data_offsets"]
                stored = data[start + first : start + last].view(_STORED_AS[entry["dtype"]])
                yield _Tensor(name, stored.reshape(entry["shape"]))
    except (KeyError, ValueError) as error:
        raise UsageError(f"{path} is damaged, or does not hold 16- or 32-bit floats ({error}).") from None


def _splitter(config: dict[str, Any], tokenizer: dict[str, Any]) -> str | None:
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = (step.get("type") for step in splitter.get("pretokenizers", [splitter]))
    return _SPLITTERS.get((config.get("model_type", ""), *steps))


def _rope(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_parameters") or config  # Transformers 5 moved these settings.


def _read(folder: Path, name: str) -> dict[str, Any]:
    return dict(json.loads((folder / name).read_bytes()))
