"""Each family's logits against transformers' in f32."""

import os

import numpy as np
import pytest
import tokenizers
import torch
from support.checkpoints import EXPERTS, VOCABULARY, convert_to_gguf, deviation, save_tiny, transformers_logits
from support.families import FAMILIES, long_rope, variant
from support.files import MODEL_FILES

TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, 150)
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128, "rope_theta": 1e4}

IN_BOTH_FORMATS = {
    "llama": ("llama", {}),
    "llama with biases": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    "llama 3 rope": (
        "llama",
        {"rope_parameters": LLAMA3 | {"original_max_position_embeddings": 64, "rope_theta": 5e4}},
    ),
    "linear rope": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 1e4}}),
    "llama with yarn": ("llama", {"rope_parameters": YARN}),
    "qwen2": ("qwen2", {"dtype": torch.bfloat16}),
    "qwen3": ("qwen3", {"head_dim": 32, "tie_word_embeddings": True, "shard_size": "200KB"}),
    "qwen3 with yarn": ("qwen3", {"head_dim": 32, "rope_parameters": YARN, "dtype": torch.float16}),
    "qwen3 moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "gpt2": ("gpt2", {}),
}
IN_FOLDERS_ONLY = {
    "tuned yarn": ("llama", {"rope_parameters": YARN | {"beta_fast": 4.0, "beta_slow": 0.5, "attention_factor": 1.3}}),
    "experts beside a dense layer": ("qwen3_moe", EXPERTS | {"norm_topk_prob": False, "mlp_only_layers": [0]}),
    "mistral's window": ("mistral", {"sliding_window": 40}),
    "qwen2's window": ("qwen2", {"use_sliding_window": True, "sliding_window": 40, "max_window_layers": 1}),
    "gemma 3 with scaled rope": variant(
        "gemma3", query_pre_attn_scalar=20, rope_scaling={"rope_type": "linear", "factor": 8.0}
    ),
    "phi-4 mini": variant(
        "phi3", rope_parameters=long_rope(6) | {"partial_rotary_factor": 0.75}, tie_word_embeddings=True
    ),
    "phi-3 with a window": ("phi3", {"sliding_window": 40}),
    "phi-3 in a short context": variant("phi3", original_max_position_embeddings=256),
    "qwen 3.5 with uneven heads": variant("qwen35", linear_value_head_dim=24, linear_num_value_heads=6),
    "nemotron with latent experts": variant("nemotron_h_moe", moe_latent_size=32),
    "minicpm3 with long rope": variant(
        "minicpm3", rope_parameters=long_rope(16) | {"original_max_position_embeddings": 512}, scale_emb=5
    ),
}
CASES = FAMILIES | IN_BOTH_FORMATS | IN_FOLDERS_ONLY


def test_the_comparison_fails_on_a_nan_and_on_a_wrong_sign():
    truth = np.array([1.0, 2.0])
    assert deviation(np.array([1.0, np.nan]), truth) > 1
    assert deviation(np.array([1.0, -2.0]), truth) > 1


@pytest.mark.parametrize("case", CASES)
def test_a_tiny_checkpoint_matches_transformers(case, logits, tmp_path):
    family, settings = CASES[case]
    save_tiny(family, tmp_path, **settings)
    expected = transformers_logits(tmp_path, TOKENS)
    models = [tmp_path]
    if case in IN_BOTH_FORMATS:
        models.append(convert_to_gguf(tmp_path, tmp_path / "twin.gguf", split_tensors=9 if family == "qwen3" else 0))
    for model in models:
        assert deviation(logits(model, TOKENS, VOCABULARY, backend="reference")[0], expected) < 1e-4
        assert deviation(logits(model, TOKENS, VOCABULARY, cache="f32")[0], expected) < 1e-4


REAL_MODELS = {"HuggingFaceTB/SmolLM2-135M-Instruct": MODEL_FILES, "openai-community/gpt2": MODEL_FILES}
if os.environ.get("SAMOVAR_TEST_LARGE"):  # 6 GB to download, and 13 GB of memory
    REAL_MODELS["HuggingFaceTB/SmolLM3-3B"] = [
        *["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors.index.json"],
        *["chat_template.jinja", "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"],
    ]


@pytest.mark.parametrize("repository", REAL_MODELS)
def test_a_real_model_matches_transformers(repository, download, logits, prose):
    folder = download(repository, *REAL_MODELS[repository])
    tokens = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(prose[:1000]).ids[:70]
    expected = transformers_logits(folder, tokens)
    assert deviation(logits(folder, tokens, expected.shape[1], backend="reference")[0], expected) < 1e-4
    assert deviation(logits(folder, tokens, expected.shape[1], cache="f32")[0], expected) < 1e-4


@pytest.mark.parametrize("quant", ["q8_0", "q4_0"])
def test_quantizing_while_loading_gives_the_weights_of_the_gguf_package(quant, logits, tmp_path):
    import gguf
    from safetensors.numpy import load_file, save_file

    save_tiny("llama", tmp_path, tie_word_embeddings=True)
    ours = logits(tmp_path, TOKENS, VOCABULARY, backend="reference", quant=quant)[0]
    kind = gguf.GGMLQuantizationType[quant.upper()]
    weights = load_file(tmp_path / "model.safetensors")
    rounded = {name: gguf.dequantize(gguf.quantize(w, kind), kind) if w.ndim == 2 else w for name, w in weights.items()}
    save_file(rounded, tmp_path / "model.safetensors", {"format": "pt"})
    assert deviation(ours, transformers_logits(tmp_path, TOKENS)) < 1e-4
