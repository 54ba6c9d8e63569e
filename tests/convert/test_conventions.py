"""A converted file gives its source folder's logits: in samovar, and in llama.cpp, which checks GGUF's conventions."""

import shutil

import gguf
import numpy as np
import pytest
import torch
from models.test_families import CASES, TOKENS
from models.test_published_forms import edit_weights, save_multimodal
from support.checkpoints import VOCABULARY, deviation, save_tiny
from support.families import FAMILIES, YARN, long_rope, variant
from support.llama_cpp import llama_cpp_logits

# llama.cpp ignores one setting of each of these models, and the converter warns of that.
WITH_A_WARNING = {
    "tuned yarn",
    "experts beside a dense layer",
    "mistral's window",
    "qwen2's window",
    "gemma 3 with scaled rope",
    "phi-3 with a window",
    "minicpm3 with long rope",
}
# llama.cpp has one size for a delta net's keys and values.
FOR_LLAMA_CPP = {name: CASES[name] for name in CASES if name not in WITH_A_WARNING | {"qwen 3.5 with uneven heads"}} | {
    # llama.cpp always rounds the bounds of YaRN's ramp to whole pairs. gpt-oss is trained without that.
    "gpt-oss": variant("gpt-oss", rope_parameters=YARN | {"truncate": True}),
    "gemma 3 with linear rope": variant("gemma3", rope_scaling={"rope_type": "linear", "factor": 8.0}),
    "minicpm3 with rope factors": variant(
        "minicpm3", rope_parameters=long_rope(16) | {"original_max_position_embeddings": 512}
    ),
    "mistral3 without yarn's sharpening": variant(
        "mistral3", rope_parameters=YARN | {"llama_4_scaling_beta": 0.1, "mscale": 1.0, "mscale_all_dim": 1.0}
    ),
}
BEFORE_GELU = ("gate_proj.weight", "gate_up_proj", "per_layer_input_gate.weight", "c_fc.weight", "c_fc.bias")


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    folders = {}

    def save(family, settings):
        key = repr((family, settings))
        if key not in folders:
            folders[key] = tmp_path_factory.mktemp("tiny")
            save_tiny(family, folders[key], **settings)
        return folders[key]

    return save


def bypass_gelu_table(source, folder):
    """llama.cpp looks GELU up in a table of f16 between -10 and 10, so its inputs are made far larger than that.

    Gemma normalizes the block's result, and GPT-2's is scaled back.
    """

    def scale(tensors):
        for name, tensor in tensors.items():
            tensor *= 2**12 if name.endswith(BEFORE_GELU) else 2**-12 if name.endswith("mlp.c_proj.weight") else 1

    edit_weights(shutil.copytree(source, folder), scale)
    return folder


@pytest.mark.parametrize("case", CASES)
def test_a_converted_file_gives_the_folders_logits(case, folder_of, convert, logits):
    folder = folder_of(*CASES[case])
    converted, expected = (logits(model, TOKENS, VOCABULARY, cache="f32") for model in (convert(folder), folder))
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(converted, expected)
    assert ("Other engines may give other results" in convert.log) == (case in WITH_A_WARNING)


@pytest.mark.parametrize("case", FOR_LLAMA_CPP)
def test_llama_cpp_agrees_on_the_logits(case, folder_of, convert, logits, tmp_path):
    family, settings = FOR_LLAMA_CPP[case]
    folder = folder_of(family, settings)
    if family.startswith(("gemma", "gpt2")):
        folder = bypass_gelu_table(folder, tmp_path / "folder")
    expected = logits(folder, TOKENS, VOCABULARY, cache="f32")[0]
    difference = deviation(llama_cpp_logits(convert(folder), TOKENS), expected)
    print(f"{case}: {difference:.1e}")
    assert difference < 1e-4


def test_a_multimodal_checkpoint_becomes_its_text_model(convert, tmp_path):
    expected = save_multimodal("qwen35", tmp_path, TOKENS)
    assert deviation(llama_cpp_logits(convert(tmp_path, "f32", "--no-mmproj"), TOKENS), expected) < 1e-4
    assert "parts for images and sound are skipped" in convert.log


def test_experts_in_mxfp4_keep_their_values_in_any_type_of_file(folder_of, convert, tmp_path):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    name = "model.layers.1.mlp.experts.gate_up_proj"
    blocks = torch.randint(256, (8, 320, 3, 16), dtype=torch.uint8)
    exponents = torch.randint(120, 124, blocks.shape[:-1], dtype=torch.uint8)

    def pack(tensors):
        del tensors[name]
        tensors |= {f"{name}_blocks": blocks, f"{name}_scales": exponents}

    folder = shutil.copytree(folder_of(*FAMILIES["gpt-oss"]), tmp_path / "folder")
    edit_weights(folder, pack)
    expected = convert_moe_packed_tensors(blocks, exponents, dtype=torch.float32).transpose(1, 2)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(convert(folder, "q4_k_m")).tensors}
    for first_row, role in enumerate(["gate", "up"]):
        stored = tensors[f"blk.1.ffn_{role}_exps.weight"]
        assert stored.tensor_type.name == "MXFP4"
        np.testing.assert_array_equal(gguf.dequantize(stored.data, stored.tensor_type), expected[:, first_row::2])
