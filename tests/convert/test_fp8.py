"""FP8 checkpoints as sources, FP8 files as results, and the scales of an FP8 cache."""

import json
import shutil

import gguf
import numpy as np
import pytest
import torch
from models.test_families import TOKENS
from models.test_scales import save_as_fp8
from safetensors.torch import load_file, save_file
from support.checkpoints import EXPERTS, VOCABULARY, deviation, save_tiny
from support.families import FAMILIES
from support.llama_cpp import llama_cpp_logits


def cache_scales_of(path):
    return {t.name: t.data.item() for t in gguf.GGUFReader(path).tensors if t.name.endswith(("k_scale", "v_scale"))}


@pytest.mark.parametrize(
    ("family", "settings"), [("llama", {}), ("qwen3_moe", EXPERTS | {"norm_topk_prob": True})], ids=["dense", "experts"]
)
@pytest.mark.parametrize(("kind", "suffix"), [("tensor", "_scale"), ("row", "_scale"), ("block", "_scale_inv")])
def test_an_fp8_checkpoints_scales_are_applied_or_kept(family, settings, kind, suffix, convert, logits, tmp_path):
    save_tiny(family, tmp_path, **settings)
    expected = save_as_fp8(tmp_path, kind, suffix)
    assert deviation(llama_cpp_logits(convert(tmp_path), TOKENS), expected) < 1e-4

    in_fp8 = convert(tmp_path, "f8_e4m3")
    assert ("rounding them again" in convert.log) == (kind == "block")
    if kind != "block":  # GGUF has no scales for blocks
        for model in (in_fp8, convert(in_fp8, "f8_e4m3"), convert(in_fp8)):
            assert deviation(logits(model, TOKENS, VOCABULARY, cache="f32")[0], expected) < 1e-4


@pytest.mark.parametrize("family", ["llama", "qwen3moe"])
def test_floats_are_rounded_to_fp8_as_pytorch_rounds_them(family, convert, tmp_path):
    """The gguf package cannot read FP8, so the file is converted back to F32."""
    save_tiny(FAMILIES[family][0], tmp_path, **FAMILIES[family][1])
    before = gguf.GGUFReader(convert(tmp_path)).tensors
    after = {tensor.name: tensor.data for tensor in gguf.GGUFReader(convert(convert(tmp_path, "f8_e4m3"))).tensors}
    matrices = [t for t in before if t.name.startswith("blk.") and t.data.ndim > 1 and "ffn_gate_inp" not in t.name]
    assert len(matrices) == 14
    for tensor in matrices:
        weights = torch.tensor(np.array(tensor.data))
        scales = 2 ** (weights.abs().amax((-2, -1), keepdim=True) / 448).log2().ceil()
        np.testing.assert_array_equal(after[tensor.name], (weights / scales).to(torch.float8_e4m3fn).float() * scales)


def test_scales_for_blocks_that_are_powers_of_two_lose_next_to_nothing(convert, logits, tmp_path):
    save_tiny("llama", tmp_path)
    expected = save_as_fp8(tmp_path, "exponent", "_scale_inv")
    assert deviation(logits(convert(tmp_path, "f8_e4m3"), TOKENS, VOCABULARY, cache="f32")[0], expected) < 1e-4


def test_a_checkpoints_cache_scales_are_kept(convert, logits, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "folder")
    scales = {"0.self_attn.k_scale": 0.25, "0.self_attn.v_proj.v_scale": 0.75, "1.self_attn.kv_scale": 1.5}
    added = {f"model.layers.{name}": torch.tensor(scale) for name, scale in scales.items()}
    save_file(load_file(tiny / "model.safetensors") | added, folder / "model.safetensors")
    model = convert(convert(folder))
    assert cache_scales_of(model) == {
        "blk.0.attn_k.k_scale": 0.25,
        "blk.0.attn_v.v_scale": 0.75,
        "blk.1.attn_k.k_scale": 1.5,
        "blk.1.attn_v.v_scale": 1.5,
    }
    converted, scaled, plain = (logits(path, TOKENS, VOCABULARY, cache="f8_e4m3") for path in (model, folder, tiny))
    np.testing.assert_array_equal(converted, scaled)
    assert not np.array_equal(converted, plain)


@pytest.mark.parametrize(("family", "layers"), [("qwen35", [3]), ("gemma4 e2b", [0, 1]), ("minicpm3", [0, 1])])
def test_calibrated_scales_go_to_the_layers_with_a_cache(family, layers, convert, samovar, prose, tmp_path):
    save_tiny(FAMILIES[family][0], tmp_path, **FAMILIES[family][1])
    text, scales = tmp_path / "text.txt", tmp_path / "scales.json"
    text.write_text(prose[:300], encoding="utf-8")
    samovar("calibrate", "-m", tmp_path, "-f", text, "-c", 128, "-o", scales)
    measured = json.loads(scales.read_text())
    expected = {
        f"blk.{layer}.{name}": np.float32(scale)
        for side, name in [("keys", "attn_k.k_scale"), ("values", "attn_v.v_scale")]
        for layer, scale in zip(layers, measured[side], strict=True)
    }
    assert cache_scales_of(convert(tmp_path, "f16", "--cache-scales", scales)) == expected


def test_another_models_cache_scales_are_refused(refusal, tiny, tmp_path):
    scales = tmp_path / "scales.json"
    scales.write_text(json.dumps({"samovar_cache_scales": 1, "keys": [0.5], "values": [0.5]}))
    assert "2 layers with a cache" in refusal(tiny, "f16", "--cache-scales", scales)
