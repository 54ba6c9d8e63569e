"""Checkpoints as they are published: inside a multimodal model, in MXFP4, and with parts that are skipped."""

import json

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from support.checkpoints import (
    VOCABULARY,
    deviation,
    randomize,
    save_tiny,
    save_tokenizer,
    tiny_config,
    transformers_logits,
)
from support.families import FAMILIES

TOKENS = np.random.default_rng(1).integers(0, 250, 70)
VISION = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_VISION = {"hidden_size": 32, "intermediate_size": 32, "depth": 1, "num_heads": 2, "out_hidden_size": 96}
MULTIMODAL = {
    "gemma3": ("gemma3", {"vision_config": VISION}),
    "gemma4 e2b": ("gemma4", {"vision_config": VISION | {"num_key_value_heads": 2, "position_embedding_size": 8}}),
    "gemma4 12b": ("gemma4_unified", {"vision_config": {"mm_embed_dim": 32, "output_proj_dims": 32}}),
    "qwen35": ("qwen3_5", {"vision_config": QWEN_VISION}),
    "qwen35moe": ("qwen3_5_moe", {"vision_config": QWEN_VISION}),
    "mistral3": ("mistral3", {"vision_config": VISION | {"model_type": "pixtral"}}),
}


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


def edit_config(folder, change):
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | change))


def save_family(name, folder):
    model_type, settings = FAMILIES[name]
    save_tiny(model_type, folder, **settings)


def save_multimodal(family, folder, tokens):
    """Saves a tiny multimodal model of the family, and returns its logits for the tokens."""
    (text_type, text_settings), (model_type, settings) = FAMILIES[family], MULTIMODAL[family]
    config = transformers.AutoConfig.for_model(
        model_type, text_config=tiny_config(text_type, **text_settings).to_dict(), **settings
    )
    model = transformers.AutoModelForImageTextToText.from_config(config, attn_implementation="eager").eval()
    randomize(model)
    model.save_pretrained(folder)
    save_tokenizer(folder)
    with torch.no_grad():
        return model(input_ids=torch.tensor(tokens[None])).logits[0].numpy()


@pytest.mark.parametrize("family", MULTIMODAL)
def test_a_multimodal_checkpoint_runs_as_its_text_model(family, logits, samovar, tmp_path):
    expected = save_multimodal(family, tmp_path, TOKENS)
    assert deviation(logits(tmp_path, TOKENS, VOCABULARY, cache="f32")[0], expected) < 1e-4
    assert "Only the text model is loaded" in samovar("run", "-m", tmp_path, "-p", "a", "-n", 0).stderr


def test_gpt_oss_runs_with_its_experts_in_mxfp4(logits, tmp_path):
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    save_family("gpt-oss", tmp_path)
    packed = {}

    def randomize_as_mxfp4(weights):
        for name in [name for name in weights if name.endswith("_proj") and ".experts." in name]:
            experts, columns, rows = weights[name].shape
            blocks = packed[f"{name}_blocks"] = torch.randint(
                256, (experts, rows, columns // 32, 16), dtype=torch.uint8
            )
            scales = packed[f"{name}_scales"] = torch.randint(120, 124, blocks.shape[:-1], dtype=torch.uint8)
            weights[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32).contiguous()

    def pack_experts(weights):
        for name in packed:
            weights.pop(name.rsplit("_", 1)[0], None)
        weights |= packed

    edit_weights(tmp_path, randomize_as_mxfp4)
    expected = transformers_logits(tmp_path, TOKENS)
    edit_weights(tmp_path, pack_experts)
    edit_config(tmp_path, {"quantization_config": {"quant_method": "mxfp4"}})
    assert deviation(logits(tmp_path, TOKENS, VOCABULARY, backend="reference")[0], expected) < 1e-4
    # The CPU quantizes activations to 8 bits, so a token near a tie in the router may take another expert.
    assert np.median(np.abs(logits(tmp_path, TOKENS, VOCABULARY)[0] - expected)) < 0.01 * expected.std()


def test_a_prediction_block_that_the_family_cannot_run_is_skipped_with_a_log_line(samovar, tmp_path):
    save_family("nemotron_h", tmp_path)
    edit_weights(tmp_path, lambda weights: weights.update({"mtp.fc.weight": torch.ones(96, 192)}))
    assert "multi-token prediction block is skipped" in samovar("run", "-m", tmp_path, "-p", "a", "-n", 0).stderr


@pytest.mark.parametrize(
    ("family", "key", "value"),
    [
        ("gemma3", "attn_logit_softcapping", 50.0),
        ("gemma3", "use_bidirectional_attention", True),
        ("gemma3", "layer_types", ["chunked_attention"] * 6),
        ("gemma4 e2b", "use_bidirectional_attention", "all"),
        ("gemma4 e2b", "num_kv_shared_layers", 3),
        ("gpt-oss", "swiglu_alpha", 1.0),
        ("qwen35", "hidden_act", "gelu"),
        ("qwen35", "linear_num_key_heads", 3),
        ("qwen35moe", "num_experts_per_tok", 13),
        ("nemotron_h", "time_step_limit", [0.1, 1.0]),
        ("nemotron_h", "mamba_hidden_act", "gelu"),
        ("nemotron_h_moe", "n_group", 2),
        ("llama", "partial_rotary_factor", 0.5),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(family, key, value, samovar, tmp_path):
    save_family(family, tmp_path)
    edit_config(tmp_path, {key: value, "use_double_wide_mlp": False})
    result = samovar("run", "-m", tmp_path, "-p", "a", check=False)
    assert result.returncode == 1 and key in result.stderr and len(result.stderr.splitlines()) == 1, result.stderr


@pytest.mark.parametrize("family", ["gemma4 e2b", "qwen35moe", "minicpm3"])
def test_a_full_context_shifts(family, samovar, tmp_path):
    save_family(family, tmp_path)
    flags = ["-c", 200, "-n", 500, "--context-shift", "--ignore-eos", "-l", "65+100"]
    result = samovar("run", "-m", tmp_path, "-p", "a", *flags)
    assert len(result.stdout.strip()) == 500 and "oldest tokens were dropped" in result.stderr


@pytest.mark.parametrize("family", ["gpt-oss", "nemotron_h"])
def test_a_benchmark_keeps_its_depth_in_a_small_pool(family, samovar, tmp_path):
    save_family(family, tmp_path)
    flags = ["-p", 200, "-n", 16, "-d", "100,128", "-r", 30, "--cache-ram", 1, "-t", 1, "-o", "json"]
    assert len(json.loads(samovar("bench", "-m", tmp_path, *flags).stdout)) == 4


def test_minicpm3_runs_with_heads_that_are_shorter_than_a_block(logits, samovar, tmp_path):
    save_tiny("minicpm3", tmp_path, **FAMILIES["minicpm3"][1] | {"kv_lora_rank": 256})
    samovar("convert", "-m", tmp_path, "-o", tmp_path / "m.gguf", "--type", "q6_k")
    expected = logits(tmp_path / "m.gguf", TOKENS, VOCABULARY, backend="reference")[0]
    assert np.abs(logits(tmp_path / "m.gguf", TOKENS, VOCABULARY)[0] - expected).mean() < 0.021 * expected.std()
