"""FP8 weights, and the scales that any weights may have. The oracle is transformers on the dequantized weights."""

import json

import numpy as np
import pytest
import torch
from models.test_families import TOKENS, deviation
from safetensors.torch import load_file, save_file
from support.checkpoints import EXPERTS, VOCABULARY, convert_to_gguf, save_tiny, transformers_logits

BLOCK = [40, 64]  # leaves partial blocks at the edges of some matrices


def quantize(weight, kind):
    """Returns the FP8 numbers, the scales as they are stored, and the dequantized weight."""
    rows, columns = {"tensor": weight.shape, "row": (1, weight.shape[1])}.get(kind, BLOCK)
    largest = torch.nn.functional.max_pool2d(weight.abs()[None], (rows, columns), ceil_mode=True)[0]
    scales = stored = (largest / 440).bfloat16()
    if kind == "exponent":
        stored = (scales.float().log2().ceil() + 127).to(torch.uint8)
        scales = 2 ** (stored.float() - 127)
    spread = scales.float().repeat_interleave(rows, 0).repeat_interleave(columns, 1)[: len(weight), : weight.shape[1]]
    numbers = (weight / spread).to(torch.float8_e4m3fn)
    return numbers, stored.reshape(()) if kind == "tensor" else stored, numbers.float() * spread


def save_as_fp8(folder, kind, suffix):
    """Quantizes the folder's projections to FP8, and returns the logits that it should then give."""
    path = folder / "model.safetensors"
    plain = load_file(path)
    stored = dict(plain)
    for name in [name for name in plain if name.endswith("_proj.weight")]:
        stored[name], stored[name + suffix], plain[name] = quantize(plain[name], kind)
        stored[name.replace(".weight", ".input_scale")] = torch.ones(())
    save_file(plain, path, {"format": "pt"})
    expected = transformers_logits(folder, TOKENS)
    save_file(stored, path, {"format": "pt"})
    config = json.loads((folder / "config.json").read_text())
    groups = {"FP8_BLOCK": {"weights": {"block_structure": BLOCK}}}
    config["quantization_config"] = {
        "_scale": {"quant_method": "compressed-tensors", "config_groups": groups},
        "_scale_inv": {"quant_method": "fp8", "weight_block_size": BLOCK},
    }[suffix]
    (folder / "config.json").write_text(json.dumps(config))
    return expected


@pytest.mark.parametrize(
    ("kind", "suffix"), [("tensor", "_scale"), ("row", "_scale"), ("block", "_scale"), ("exponent", "_scale_inv")]
)
def test_an_fp8_checkpoint_matches_transformers(kind, suffix, logits, tmp_path):
    save_tiny("qwen3_moe", tmp_path, **EXPERTS, mlp_only_layers=[0])
    expected = save_as_fp8(tmp_path, kind, suffix)
    assert deviation(logits(tmp_path, TOKENS, VOCABULARY, backend="reference")[0], expected) < 1e-4
    assert deviation(logits(tmp_path, TOKENS, VOCABULARY, cache="f32")[0], expected) < 1e-4


def test_quantizing_applies_the_scales(logits, tmp_path):
    save_tiny("llama", tmp_path)
    expected = save_as_fp8(tmp_path, "block", "_scale_inv")
    assert deviation(logits(tmp_path, TOKENS, VOCABULARY, backend="reference", quant="q8_0")[0], expected) < 0.02


@pytest.mark.parametrize(("family", "settings"), [("llama", {}), ("qwen3_moe", EXPERTS | {"norm_topk_prob": True})])
def test_a_gguf_tensor_may_have_a_scale_for_itself_or_each_row_or_expert(family, settings, logits, tmp_path):
    def add_scales(writer):
        for name, info in list(writer.tensors[0].items()):
            if info.tensor.ndim > 1:
                scales = 2 ** np.random.default_rng(1).uniform(-3, 3, 1 if "attn_v" in name else len(info.tensor))
                info.tensor = (info.tensor.T / scales).T.astype(np.float32, order="C")
                writer.add_tensor(name.replace(".weight", ".scale"), scales.astype(np.float32))

    save_tiny(family, tmp_path, **settings)
    model = convert_to_gguf(tmp_path, tmp_path / "m.gguf", extra=add_scales)
    assert deviation(logits(model, TOKENS, VOCABULARY, cache="f32")[0], transformers_logits(tmp_path, TOKENS)) < 1e-4


def test_scales_that_fit_no_matrix_are_refused(samovar, tiny, tmp_path):
    def add(writer):
        writer.add_tensor("blk.0.attn_q.scale", np.ones(7, np.float32))

    result = samovar("run", "-m", convert_to_gguf(tiny, tmp_path / "m.gguf", extra=add), "-p", "a", check=False)
    assert "blk.0.attn_q.scale has the shape [7]" in result.stderr


def test_an_fp8_matrix_that_lacks_its_scale_is_refused(samovar, tmp_path):
    save_tiny("llama", tmp_path)
    save_as_fp8(tmp_path, "row", "_scale")
    tensors = load_file(tmp_path / "model.safetensors")
    del tensors["model.layers.1.mlp.up_proj.weight_scale"]
    save_file(tensors, tmp_path / "model.safetensors")
    assert "up_proj.weight has no scale" in samovar("run", "-m", tmp_path, "-p", "a", check=False).stderr
