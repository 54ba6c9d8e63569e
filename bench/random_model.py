#!/usr/bin/env python3
"""Writes a GGUF file of a published model's shape with random weights, for measuring speed without a download.

It imports only the standard library, since the GPU report takes it to machines where nothing can be installed.
"""

import argparse
import json
import math
import random
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple


class BlockType(NamedTuple):
    number: int  # in GGUF
    weights: int  # of a block
    size: int  # of a block, in bytes
    # The byte offsets of a block's f16 scales, with values that give random weights a standard deviation near 0.015.
    scales: tuple[tuple[int, float], ...] = ()

    def bytes_of(self, dimensions: tuple[int, ...]) -> int:
        return math.prod(dimensions) // self.weights * self.size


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
    "llama-2-7b": Shape("llama", 32, 4096, 11008, 32, 32, 128, 32000),
    "llama-3.1-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 768, 32, 4, 128, 151936, 128),
}
F32 = BlockType(0, 1, 4)
Q4_0 = BlockType(2, 32, 18, ((0, 3e-3),))
Q8_0 = BlockType(8, 32, 34, ((0, 2e-4),))
Q4_K = BlockType(12, 256, 144, ((0, 6.2e-5), (2, 4.65e-4)))
Q6_K = BlockType(14, 256, 210, ((208, 1.1e-5),))
# For each mix: the type of most matrices, and that of the output matrix and of every second layer's
# V and down projections.
MIXES = {"q4_k_m": (Q4_K, Q6_K), "q4_0": (Q4_0, Q4_0), "q8_0": (Q8_0, Q8_0)}
DISTINCT_BLOCKS = 100_003  # a prime, so that rows do not repeat with the blocks
SUFFIXES = {"ssm_a": "", "ssm_dt": ".bias"}  # the other tensors' names end in .weight
CONSTANTS = {"norm": 1, "ssm_a": -1}  # the one value of the tensors whose names end so
ALIGNMENT = 32  # of each tensor's data
UINT32, INT32, FLOAT32, STRING, ARRAY = 4, 5, 6, 8, 9  # GGUF's types of values
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6  # and of tokens

Tensor = tuple[str, tuple[int, ...], BlockType]


def matrices(shape: Shape, usual: BlockType, fine: BlockType) -> Iterator[Tensor]:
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


def floats(shape: Shape) -> Iterator[Tensor]:
    norms = {"attn_norm": shape.width, "ffn_norm": shape.width}
    if shape.family != "llama":
        norms |= {"attn_q_norm": shape.head_size, "attn_k_norm": shape.head_size}
    yield "output_norm", (shape.width,), F32
    for layer in range(shape.layers):
        for name, size in norms.items():
            yield f"blk.{layer}.{name}", (size,), F32
        if shape.experts:
            yield f"blk.{layer}.ffn_gate_inp", (shape.experts, shape.width), F32


def random_block(kind: BlockType) -> bytes:
    if kind == F32:
        return struct.pack("<f", random.gauss(0, 0.02))
    block = bytearray(random.randbytes(kind.size))
    sign = random.choice([-1, 1])
    for offset, scale in kind.scales:
        struct.pack_into("<e", block, offset, sign * scale)
    return bytes(block)


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def array(element_type: int, elements: list[bytes]) -> bytes:
    return struct.pack("<IIQ", ARRAY, element_type, len(elements)) + b"".join(elements)


def metadata_of(shape: Shape) -> dict[str, bytes]:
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
    return metadata_with(shape.family, settings, shape.vocabulary)


def metadata_with(family: str, settings: Mapping[str, int], vocabulary: int) -> dict[str, bytes]:
    """Each value is encoded, with its type in front."""
    pieces = {"<unk>": UNKNOWN, "<s>": CONTROL, "</s>": CONTROL}
    pieces |= {f"<0x{byte:02X}>": BYTE for byte in range(256)}
    pieces |= {f"word{index}": NORMAL for index in range(len(pieces), vocabulary)}
    return {
        "general.architecture": struct.pack("<I", STRING) + string(family),
        **{f"{family}.{key}": struct.pack("<II", UINT32, value) for key, value in settings.items()},
        f"{family}.attention.layer_norm_rms_epsilon": struct.pack("<If", FLOAT32, 1e-5),
        "tokenizer.ggml.model": struct.pack("<I", STRING) + string("llama"),
        "tokenizer.ggml.tokens": array(STRING, [string(piece) for piece in pieces]),
        "tokenizer.ggml.token_type": array(INT32, [struct.pack("<i", kind) for kind in pieces.values()]),
        "tokenizer.ggml.scores": array(FLOAT32, [struct.pack("<f", 0)] * len(pieces)),
    }


def header_of(metadata: dict[str, bytes], tensors: list[Tensor]) -> bytes:
    parts = [b"GGUF", struct.pack("<IQQ", 3, len(tensors), len(metadata))]
    parts += [string(key) + value for key, value in metadata.items()]
    offset = 0
    for name, dimensions, kind in tensors:
        sizes = struct.pack(f"<I{len(dimensions)}Q", len(dimensions), *reversed(dimensions))
        parts += [
            string(name + SUFFIXES.get(name.split(".")[-1], ".weight")),
            sizes,
            struct.pack("<IQ", kind.number, offset),
        ]
        offset += kind.bytes_of(dimensions)
        offset += -offset % ALIGNMENT
    return b"".join(parts)


def write_repeated(file: BinaryIO, pool: bytes, start: int, size: int) -> None:
    while size > 0:
        size -= file.write(memoryview(pool)[start : start + size])
        start = 0


def write(path: Path, shape: Shape, usual: BlockType, fine: BlockType) -> None:
    write_gguf(path, metadata_of(shape), [*floats(shape), *matrices(shape, usual, fine)])


def constant_of(name: str) -> int:
    """0 for a tensor of random values."""
    return next((value for ending, value in CONSTANTS.items() if name.endswith(ending)), 0)


def write_gguf(path: Path, metadata: dict[str, bytes], tensors: list[Tensor]) -> None:
    """Each matrix repeats its type's pool of blocks, from a place of its own."""
    random.seed(0)
    kinds = dict.fromkeys(kind for name, _, kind in tensors if not constant_of(name))
    pools = {kind: b"".join(random_block(kind) for _ in range(DISTINCT_BLOCKS)) for kind in kinds}
    with path.open("wb") as file:
        file.write(header_of(metadata, tensors))
        for name, dimensions, kind in tensors:
            file.write(bytes(-file.tell() % ALIGNMENT))
            if constant := constant_of(name):
                file.write(struct.pack("<f", constant) * dimensions[0])
            else:
                start = random.randrange(DISTINCT_BLOCKS) * kind.size
                write_repeated(file, pools[kind], start, kind.bytes_of(dimensions))


def costs_of(shape: Shape, usual: BlockType, fine: BlockType) -> dict[str, int]:
    """The least that a token must read and multiply. A slot is one earlier token in an f16 KV cache."""
    weights, sizes = {}, {}
    for name, dimensions, kind in matrices(shape, usual, fine):
        active = (8, *dimensions[1:]) if len(dimensions) == 3 else dimensions
        weights[name] = math.prod(active)
        sizes[name] = kind.bytes_of(active)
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
