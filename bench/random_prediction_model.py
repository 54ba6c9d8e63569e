#!/usr/bin/env python3
"""Writes a model with a multi-token prediction block and random weights, for bench/prediction.cpp.

qwen3.5-4b has its block in the file. For gemma4-e2b, the assistant is written beside the file in both published forms:
as mtp-NAME.gguf, which scores every token, and as the folder NAME-assistant, which scores clusters of them.
"""

import argparse
import json
import math
import random
import struct
from collections.abc import Iterator
from pathlib import Path

from random_model import F32, MIXES, Q8_0, BlockType, Tensor, metadata_with, write_gguf, write_repeated

QWEN = {
    "context_length": 262144,
    "block_count": 33,
    "nextn_predict_layers": 1,
    "embedding_length": 2560,
    "feed_forward_length": 9216,
    "attention.head_count": 16,
    "attention.head_count_kv": 4,
    "attention.key_length": 256,
    "rope.dimension_count": 64,
    "ssm.conv_kernel": 4,
    "ssm.state_size": 128,
    "ssm.group_count": 16,
    "ssm.time_step_rank": 32,
    "ssm.inner_size": 4096,
}
QWEN_VOCABULARY = 248320
GEMMA_COMMON = {
    "context_length": 131072,
    "attention.head_count_kv": 1,
    "attention.key_length": 512,
    "attention.key_length_swa": 256,
    "attention.sliding_window": 512,
}
GEMMA = GEMMA_COMMON | {
    "block_count": 35,
    "embedding_length": 1536,
    "embedding_length_per_layer_input": 256,
    "feed_forward_length": 9728,  # the mean of the layers, where those that share a cache are twice as wide
    "attention.head_count": 8,
    "attention.shared_kv_layers": 20,
    "attention.sliding_window_pattern": 5,
}
ASSISTANT = GEMMA_COMMON | {
    "block_count": 4,
    "embedding_length": 256,
    "embedding_length_out": 1536,
    "feed_forward_length": 2048,
    "attention.head_count": 4,
    "attention.shared_kv_layers": 4,
    "attention.sliding_window_pattern": 4,
}
GEMMA_VOCABULARY = 262144
CLUSTERS = 2048
FOLDER_NAMES = {
    "token_embd": "model.embed_tokens.weight",
    "output_norm": "model.norm.weight",
    "nextn.pre_projection": "pre_projection.weight",
    "nextn.post_projection": "post_projection.weight",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_output": "self_attn.o_proj",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}

Shapes = dict[str, tuple[int, ...]]


def layer_of(layer: int, shapes: Shapes, usual: BlockType, fine: BlockType) -> Iterator[Tensor]:
    for name, dimensions in shapes.items():
        is_fine = layer % 2 == 1 and name in ("attn_v", "attn_qkv", "ffn_down")
        is_float = len(dimensions) == 1 or name == "ssm_conv1d"
        yield f"blk.{layer}.{name}", dimensions, F32 if is_float else fine if is_fine else usual


def mlp(settings: dict[str, int]) -> Shapes:
    width, hidden = settings["embedding_length"], settings["feed_forward_length"]
    return {"ffn_gate": (hidden, width), "ffn_up": (hidden, width), "ffn_down": (width, hidden)}


def qwen_tensors(usual: BlockType, fine: BlockType) -> Iterator[Tensor]:
    width, size, inner = QWEN["embedding_length"], QWEN["attention.key_length"], QWEN["ssm.inner_size"]
    queries, keys = QWEN["attention.head_count"] * size, QWEN["attention.head_count_kv"] * size
    heads, channels = QWEN["ssm.time_step_rank"], inner + 2 * QWEN["ssm.group_count"] * QWEN["ssm.state_size"]
    attention: Shapes = {"attn_q": (2 * queries, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    attention |= {"attn_output": (width, queries), "attn_q_norm": (size,), "attn_k_norm": (size,)}
    delta_net: Shapes = {"attn_qkv": (channels, width), "attn_gate": (inner, width), "ssm_out": (width, inner)}
    delta_net |= {"ssm_alpha": (heads, width), "ssm_beta": (heads, width), "ssm_dt": (heads,), "ssm_a": (heads,)}
    delta_net |= {"ssm_conv1d": (channels, QWEN["ssm.conv_kernel"]), "ssm_norm": (inner // heads,)}
    block = attention | {f"nextn.{name}": (width,) for name in ("enorm", "hnorm", "shared_head_norm")}
    block["nextn.eh_proj"] = (width, 2 * width)
    yield "token_embd", (QWEN_VOCABULARY, width), fine
    yield "output_norm", (width,), F32
    for layer in range(QWEN["block_count"]):
        mixer = block if layer + 1 == QWEN["block_count"] else attention if layer % 4 == 3 else delta_net
        norms: Shapes = {"attn_norm": (width,), "post_attention_norm": (width,)}
        yield from layer_of(layer, mixer | norms | mlp(QWEN), usual, fine)


def gemma_tensors(settings: dict[str, int], usual: BlockType, fine: BlockType) -> Iterator[Tensor]:
    width, layers = settings["embedding_length"], settings["block_count"]
    yield "token_embd", (GEMMA_VOCABULARY, width), fine
    yield "output_norm", (width,), F32
    if inputs := settings.get("embedding_length_per_layer_input"):
        yield "per_layer_token_embd", (GEMMA_VOCABULARY, layers * inputs), usual
        yield "per_layer_model_proj", (layers * inputs, width), usual
        yield "per_layer_proj_norm", (inputs,), F32
    if outer := settings.get("embedding_length_out"):
        yield "nextn.pre_projection", (width, 2 * outer), usual
        yield "nextn.post_projection", (outer, width), usual
    for layer in range(layers):
        is_full = (layer + 1) % settings["attention.sliding_window_pattern"] == 0
        size = settings["attention.key_length" if is_full else "attention.key_length_swa"]
        queries = settings["attention.head_count"] * size
        shapes = mlp(settings) | {"attn_q": (queries, width), "attn_q_norm": (size,), "attn_output": (width, queries)}
        shapes |= {f"{name}_norm": (width,) for name in ("attn", "post_attention", "ffn", "post_ffw")}
        if layer + settings["attention.shared_kv_layers"] < layers:
            shapes |= {"attn_k": (size, width), "attn_v": (size, width), "attn_k_norm": (size,)}
        if inputs:
            shapes |= {"inp_gate": (inputs, width), "proj": (width, inputs), "post_norm": (width,)}
        yield from layer_of(layer, shapes, usual, fine)


def assistant_config() -> dict[str, object]:
    text = {
        "model_type": "gemma4_text",
        "max_position_embeddings": ASSISTANT["context_length"],
        "num_hidden_layers": ASSISTANT["block_count"],
        "hidden_size": ASSISTANT["embedding_length"],
        "intermediate_size": ASSISTANT["feed_forward_length"],
        "num_attention_heads": ASSISTANT["attention.head_count"],
        "num_key_value_heads": ASSISTANT["attention.head_count_kv"],
    }
    return {"model_type": "gemma4_assistant", "text_config": text, "use_ordered_embeddings": True}


def write_assistant_folder(folder: Path) -> None:
    """In BF16, which is the upper half of a float."""
    shapes: Shapes = {"masked_embedding.centroids.weight": (CLUSTERS, ASSISTANT["embedding_length"])}
    for name, dimensions, _ in gemma_tensors(ASSISTANT, Q8_0, Q8_0):
        layer, part = name.split(".")[1:] if name.startswith("blk.") else ("", name)
        shapes[f"model.layers.{layer}.{FOLDER_NAMES[part]}.weight" if layer else FOLDER_NAMES[part]] = dimensions
    ordering = struct.pack(f"<{GEMMA_VOCABULARY}q", *random.sample(range(GEMMA_VOCABULARY), GEMMA_VOCABULARY))
    end = len(ordering)
    header = {"masked_embedding.token_ordering": {"dtype": "I64", "shape": [end // 8], "data_offsets": [0, end]}}
    for name, dimensions in shapes.items():
        start, end = end, end + 2 * math.prod(dimensions)
        header[name] = {"dtype": "BF16", "shape": list(dimensions), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(assistant_config()))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text + ordering)
        pool = b"".join(struct.pack("<f", random.gauss(0, 0.1))[2:] for _ in range(100_003))
        write_repeated(file, pool, 0, end - len(ordering))


def write_gemma(path: Path, usual: BlockType, fine: BlockType) -> None:
    write_gguf(path, metadata_with("gemma4", GEMMA, GEMMA_VOCABULARY), list(gemma_tensors(GEMMA, usual, fine)))
    metadata = metadata_with("gemma4-assistant", ASSISTANT, GEMMA_VOCABULARY)
    write_gguf(path.with_name(f"mtp-{path.name}"), metadata, list(gemma_tensors(ASSISTANT, Q8_0, Q8_0)))
    write_assistant_folder(path.with_name(f"{path.stem}-assistant"))


def write_qwen(path: Path, usual: BlockType, fine: BlockType) -> None:
    write_gguf(path, metadata_with("qwen35", QWEN, QWEN_VOCABULARY), list(qwen_tensors(usual, fine)))


WRITERS = {"qwen3.5-4b": write_qwen, "gemma4-e2b": write_gemma}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=WRITERS)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("output", type=Path)
    given = parser.parse_args()
    WRITERS[given.shape](given.output, *MIXES[given.mix])
