"""Model files that are well-formed and small enough to serve many times."""

import json
import random
import struct

WEIGHT_BYTES = 1 << 20


def gguf(seed=0, family="llama", shard=0, shards=1, padding=0):
    """One F32 tensor. `padding` lengthens the header, as a vocabulary does."""

    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    texts = {"general.architecture": family, "general.description": "x" * padding}
    numbers = {"split.no": shard, "split.count": shards}
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, len(texts) + len(numbers))
    header += b"".join(text(key) + struct.pack("<I", 8) + text(value) for key, value in texts.items())
    header += b"".join(text(key) + struct.pack("<IH", 2, value) for key, value in numbers.items())
    header += text(f"weight.{shard}") + struct.pack("<IQIQ", 1, WEIGHT_BYTES // 4, 0, 0)
    return header + bytes(-len(header) % 32) + random.Random(seed).randbytes(WEIGHT_BYTES)


def safetensors(name="weight", seed=0):
    tensor = {"dtype": "F32", "shape": [WEIGHT_BYTES // 4], "data_offsets": [0, WEIGHT_BYTES]}
    header = json.dumps({name: tensor}).encode()
    return struct.pack("<Q", len(header)) + header + random.Random(seed).randbytes(WEIGHT_BYTES)


def folder(seed=0, family="llama", sharded=False):
    """Exactly the files that a safetensors model needs."""
    files = {name: f'{{"name": "{name}"}}'.encode() for name in ("tokenizer.json", "generation_config.json")}
    files["tokenizer_config.json"] = files["special_tokens_map.json"] = b"{}"
    files |= {"config.json": json.dumps({"model_type": family}).encode(), "README.md": b"", "chat_template.jinja": b"x"}
    if not sharded:
        return files | {"model.safetensors": safetensors(seed=seed)}
    shards = {name: f"model-0000{number}-of-00002.safetensors" for number, name in enumerate("ab", 1)}
    files["model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
    return files | {path: safetensors(name, seed) for name, path in shards.items()}


def files_in(snapshot):
    return {str(path.relative_to(snapshot)): path.read_bytes() for path in snapshot.rglob("*") if not path.is_dir()}
