"""What the gguf and safetensors packages write is read as they read it."""

import hashlib
import json

import gguf
import huggingface_hub
import numpy as np
import pytest
import safetensors
import torch

VALUES = {
    "uint8": 255,
    "int8": -128,
    "uint16": 65535,
    "int16": -32768,
    "uint32": 2**32 - 1,
    "int32": -(2**31),
    "uint64": 2**63 - 1,
    "int64": -(2**63),
    "float32": 0.15625,
    "float64": 0.1,
    "bool": True,
    "string": "茶\0\n",
}


def describe(driver, path):
    return json.loads(driver("describe", path))


def digest(data):
    return hashlib.sha256(data).hexdigest()


def write_gguf(driver, path, alignment=None, **options):
    """Writes values and tensors of every type, and returns the tensors as the driver should describe them."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    for name, value in VALUES.items():
        kind = gguf.GGUFValueType[name.upper()]
        writer.add_key_value(name, value, kind)
        writer.add_key_value(f"{name}s", [value] * 3, gguf.GGUFValueType.ARRAY, kind)
    decoded = json.loads(driver("types"))["decoded"]
    random, tensors = np.random.default_rng(3), {}
    for kind, (weights, size) in gguf.GGML_QUANT_SIZES.items():
        outer = [2, 1, 3][: kind % 4]
        data = random.integers(0, 256, [*outer, 5 * size], np.uint8)
        writer.add_tensor(kind.name, data, raw_dtype=kind)
        tensors[kind.name] = [kind.name, [*outer, 5 * weights], digest(data) if kind in decoded else None]
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return tensors


def settings_in(path):
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items() if not key.startswith("GGUF.")}


def tensors_in(folder):
    return {
        name: [tensor["dtype"], tensor["shape"], digest(tensor["data"]) if "F" in tensor["dtype"] else None]
        for path in folder.glob("*.safetensors")
        for name, tensor in safetensors.deserialize(path.read_bytes())
    }


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_a_gguf_file(driver, tmp_path, monkeypatch, version, alignment):
    monkeypatch.setattr(gguf.gguf_writer, "GGUF_VERSION", version)
    path = tmp_path / "model.gguf"
    tensors = write_gguf(driver, path, alignment)
    assert path.read_bytes()[4] == version
    assert describe(driver, path) == {"settings": settings_in(path), "tensors": tensors}


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_gguf_file_opens_from_any_shard(driver, tmp_path, small_first_shard):
    tensors = write_gguf(driver, tmp_path / "model.gguf", split_max_tensors=12, small_first_shard=small_first_shard)
    shards = sorted(tmp_path.iterdir())
    assert len(shards) >= 3
    for shard in shards:
        assert describe(driver, shard) == {"settings": settings_in(shards[0]), "tensors": tensors}


def test_a_published_vocabulary_without_tensors(driver, shared):
    path = shared / "data/vocab/ggml-vocab-llama-spm.gguf"
    assert describe(driver, path) == {"settings": settings_in(path), "tensors": {}}


@pytest.mark.parametrize(("shard_size", "file_count"), [(10_000, 1), (150, 2)])
def test_a_safetensors_folder(driver, tmp_path, shard_size, file_count):
    torch.manual_seed(4)
    state = {
        "a.f32": torch.randn(3, 7),
        "b.f16": torch.randn(5).half(),
        "c.bf16": torch.randn(2, 3, 5).bfloat16(),
        "d.scalar": torch.tensor(0.5),
        "e.empty": torch.zeros(0, 4),
        "f.positions": torch.arange(4),
    }
    huggingface_hub.save_torch_state_dict(state, tmp_path, max_shard_size=shard_size)
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    assert len(list(tmp_path.glob("*.safetensors"))) == file_count
    description = describe(driver, tmp_path)
    assert description["tensors"].keys() == state.keys()
    assert description == {"settings": {"model_type": "llama"}, "tensors": tensors_in(tmp_path)}


def test_a_real_folder(driver, smollm2):
    description = describe(driver, smollm2)
    assert description["tensors"] == tensors_in(smollm2)
    config = json.loads((smollm2 / "config.json").read_text())
    plain = {key: value for key, value in config.items() if value is not None and not isinstance(value, dict)}
    assert plain.items() <= description["settings"].items()
