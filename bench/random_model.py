#!/usr/bin/env python3
"""Writes a GGUF file of a published model's shape with random weights, for measuring speed without a download."""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

Type = gguf.GGMLQuantizationType


class Shape(NamedTuple):
    family: str
    layers: int
    width: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    experts: int = 0  # of which 8 are active


SHAPES = {
    "tiny": Shape("llama", 2, 256, 256, 4, 1, 64, 512),
    "qwen3-0.6b": Shape("qwen3", 28, 1024, 3072, 16, 8, 128, 151936),
    "llama-3.1-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, 128),
}
# For each mix: the type of most matrices, and that of the output matrix and of every second layer's
# V and down projections.
MIXES = {"q4_k_m": (Type.Q4_K, Type.Q6_K), "q4_0": (Type.Q4_0, Type.Q4_0), "q8_0": (Type.Q8_0, Type.Q8_0)}
# The byte offsets of a block's f16 scales, with values that give random weights a standard deviation of about 0.015.
SCALES = {Type.Q4_0: {0: 3e-3}, Type.Q8_0: {0: 2e-4}, Type.Q4_K: {0: 6.2e-5, 2: 4.65e-4}, Type.Q6_K: {208: 1.1e-5}}
DISTINCT_BLOCKS = 100_003  # a prime, so that rows do not repeat with the blocks


def matrices(shape: Shape, usual: Type, fine: Type) -> Iterator[tuple[str, tuple[int, ...], Type]]:
    queries, keys = shape.heads * shape.head_size, shape.kv_heads * shape.head_size
    stack, suffix = ((shape.experts,), "_exps") if shape.experts else ((), "")
    yield "token_embd", (shape.vocabulary, shape.width), usual
    yield "output", (shape.vocabulary, shape.width), fine
    for layer in range(shape.layers):
        mixed = (usual, fine)[layer % 2]
        yield f"blk.{layer}.attn_q", (queries, shape.width), usual
        yield f"blk.{layer}.attn_k", (keys, shape.width), usual
        yield f"blk.{layer}.attn_v", (keys, shape.width), mixed
        yield f"blk.{layer}.attn_output", (shape.width, queries), usual
        yield f"blk.{layer}.ffn_gate{suffix}", (*stack, shape.hidden, shape.width), usual
        yield f"blk.{layer}.ffn_up{suffix}", (*stack, shape.hidden, shape.width), usual
        yield f"blk.{layer}.ffn_down{suffix}", (*stack, shape.width, shape.hidden), mixed


def floats(shape: Shape, random: np.random.Generator) -> Iterator[tuple[str, NDArray[np.float32]]]:
    norms = {"attn_norm": shape.width, "ffn_norm": shape.width}
    if shape.family != "llama":
        norms |= {"attn_q_norm": shape.head_size, "attn_k_norm": shape.head_size}
    yield "output_norm", np.ones(shape.width, np.float32)
    for layer in range(shape.layers):
        for name, size in norms.items():
            yield f"blk.{layer}.{name}", np.ones(size, np.float32)
        if shape.experts:
            router = random.normal(0, 0.02, (shape.experts, shape.width))
            yield f"blk.{layer}.ffn_gate_inp", router.astype(np.float32)


def blocks_of(kind: Type, random: np.random.Generator) -> NDArray[np.uint8]:
    blocks = random.integers(0, 256, (DISTINCT_BLOCKS, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
    signs = random.choice([-1, 1], (DISTINCT_BLOCKS, 1))
    for offset, scale in SCALES[kind].items():
        blocks[:, offset : offset + 2] = (signs * scale).astype("<f2").view(np.uint8)
    return blocks


def describe(writer: gguf.GGUFWriter, shape: Shape) -> None:
    settings = {
        "context_length": 131072,
        "block_count": shape.layers,
        "embedding_length": shape.width,
        "feed_forward_length": shape.hidden,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.key_length": shape.head_size,
        "attention.value_length": shape.head_size,
    }
    if shape.experts:
        settings |= {"expert_count": shape.experts, "expert_used_count": 8, "expert_feed_forward_length": shape.hidden}
    for key, value in settings.items():
        writer.add_uint32(f"{shape.family}.{key}", value)
    writer.add_layer_norm_rms_eps(1e-5)

    kinds = gguf.TokenType
    pieces = {"<unk>": kinds.UNKNOWN, "<s>": kinds.CONTROL, "</s>": kinds.CONTROL}
    pieces |= {f"<0x{byte:02X}>": kinds.BYTE for byte in range(256)}
    pieces |= {f"word{index}": kinds.NORMAL for index in range(len(pieces), shape.vocabulary)}
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(pieces))
    writer.add_token_types(list(pieces.values()))
    writer.add_token_scores([0.0] * len(pieces))


def write(path: Path, shape: Shape, usual: Type, fine: Type) -> None:
    """The matrices are made one at a time, as they are written."""
    random = np.random.default_rng(0)
    pools = {kind: blocks_of(kind, random) for kind in (usual, fine)}
    small = dict(floats(shape, random))
    writer = gguf.GGUFWriter(path, shape.family)
    describe(writer, shape)
    for name, values in small.items():
        writer.add_tensor_info(f"{name}.weight", values.shape, values.dtype, values.nbytes)
    sizes = []
    for name, dimensions, kind in matrices(shape, usual, fine):
        stored = gguf.quant_shape_to_byte_shape(dimensions, kind)
        writer.add_tensor_info(f"{name}.weight", stored, np.dtype(np.uint8), math.prod(stored), kind)
        sizes.append((kind, math.prod(stored)))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for values in small.values():
        writer.write_tensor_data(values)
    for kind, size in sizes:
        writer.write_tensor_data(np.resize(np.roll(pools[kind], random.integers(DISTINCT_BLOCKS), axis=0), size))
    writer.close()


def costs_of(shape: Shape, usual: Type, fine: Type) -> dict[str, int]:
    """The least that a token must read and multiply. A slot is one earlier token in an f16 KV cache."""
    weights, sizes = {}, {}
    for name, dimensions, kind in matrices(shape, usual, fine):
        active = (8, *dimensions[1:]) if len(dimensions) == 3 else dimensions
        weights[name] = math.prod(active)
        sizes[name] = math.prod(gguf.quant_shape_to_byte_shape(active, kind))
    return {
        "experts": shape.experts,
        "weight_bytes": sum(sizes.values()) - sizes["token_embd"],
        "output_bytes": sizes["output"],
        # A prompt's tokens want no logits, so the last layer computes only their keys and values.
        "multiplications": sum(count for name, count in weights.items() if serves_prompt(name, shape)),
        "mlp_multiplications": sum(
            count for name, count in weights.items() if serves_prompt(name, shape) and "ffn_" in name
        ),
        "slot_bytes": shape.layers * shape.kv_heads * shape.head_size * 4,
        "slot_multiplications": (shape.layers - 1) * shape.heads * shape.head_size * 2,
    }


def serves_prompt(matrix: str, shape: Shape) -> bool:
    is_last = matrix.startswith(f"blk.{shape.layers - 1}.")
    return matrix.startswith("blk.") and (not is_last or matrix.endswith(("attn_k", "attn_v")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("output", type=Path)
    parser.add_argument("--costs", type=Path, help="a JSON file for the bytes and multiplications of a token")
    given = parser.parse_args()
    write(given.output, SHAPES[given.shape], *MIXES[given.mix])
    if given.costs:
        given.costs.write_text(json.dumps(costs_of(SHAPES[given.shape], *MIXES[given.mix])))
