"""Unread settings and tensors are refused by name, harmless ones load, and Ollama's own GGUF form is recognized."""

import numpy as np
import pytest
import torch
import transformers
from models.test_published_forms import edit_config, edit_weights
from support.checkpoints import deviation, save_tokenizer
from support.converted import TOKENS, VOCABULARY, build_model, edited, expected_logits, fixture

YARN = {"rope_type": "yarn", "factor": 2.0, "original_max_position_embeddings": 256}
HADAMARD = {"config_groups": {"u": {"type": "hadamard", "apply": [{"targets": ["Linear"], "location": "input"}]}}}


def refusal(samovar, model, *flags):
    result = samovar("run", "-m", model, "-p", "a", "-n", 1, *flags, check=False)
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def assert_refused_unless_asked(samovar, model, name):
    message = refusal(samovar, model)
    assert name in message and "--ignore-unknown" in message
    log = samovar("run", "-m", model, "-p", "a", "-n", 1, "--ignore-unknown").stderr
    assert any("Ignoring" in line and name in line for line in log.splitlines()), log


def adding(*names):
    return lambda tensors: tensors.update({name: np.ones(32, np.float32) for name in names})


def save_folder(name, folder, change):
    build_model(name).save_pretrained(folder)
    save_tokenizer(folder)
    edit_config(folder, change)
    return folder


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("qwen35", "prism.hadamard.version", 1),
        ("qwen3", "prism.hadamard.transform", "normalized-sylvester-walsh-hadamard"),
        ("llama", "tokenizer.ggml.yet_to_be_invented", True),
        ("llama", "llama.yet_to_be_invented", False),
        ("llama", "llama.logit_scale", 8.0),
        ("llama", "llama.attention.scale", 0.01),
        ("llama", "llama.attention.value_length", 4),
        ("llama", "llama.attention.max_alibi_bias", 8.0),
        ("llama", "llama.attention.rope_pattern", [True, False]),
        ("llama", "llama.rope.scaling.yarn_attn_factor", 1.3),
        ("qwen2", "qwen2.final_logit_softcapping", 30.0),
        ("qwen3 attention_factor", "qwen3.rope.scaling.yarn_ext_factor", 0.0),
        ("qwen3moe", "qwen3moe.expert_gating_func", 2),
        ("qwen3moe", "qwen3moe.expert_weights_scale", 2.5),
        ("qwen35moe", "qwen35moe.expert_weights_norm", False),
        ("gpt-oss", "gpt-oss.rope.freq_base_swa", 5000.0),
        ("gpt2", "gpt2.attention.sliding_window", 16),
        ("gpt2", "gpt2.rope.freq_base", 10000.0),
    ],
)
def test_a_gguf_key_that_nothing_reads_is_refused_by_name(name, key, value, samovar, tmp_path):
    assert_refused_unless_asked(samovar, edited(fixture(name), tmp_path / "m.gguf", {key: value}), key)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [("llama", "llama.attention.causal", False), ("qwen35", "qwen35.attention.sliding_window", 16)],
)
def test_a_gguf_key_that_the_family_cannot_follow_is_refused(name, key, value, samovar, tmp_path):
    assert key in refusal(samovar, edited(fixture(name), tmp_path / "m.gguf", {key: value}), "--ignore-unknown")


def test_tokenize_refuses_a_key_of_the_tokenizer_that_it_does_not_know(samovar, tmp_path):
    model = edited(fixture("qwen3"), tmp_path / "m.gguf", {"tokenizer.ggml.yet_to_be_invented": True})
    words = ["tokenize", "-m", model, "-p", "th", "--ids"]
    assert "yet_to_be_invented" in samovar(*words, check=False).stderr
    assert samovar(*words, "--ignore-unknown").stdout == "[256]\n"


def test_tensors_that_nothing_reads_are_refused_by_name(samovar, tmp_path):
    names = [f"blk.1.attn_extra_{index}.weight" for index in range(9)]
    model = edited(fixture("llama"), tmp_path / "m.gguf", tensors=adding(*names))
    assert_refused_unless_asked(samovar, model, f"the tensors {', '.join(names[:6])} and 3 more")


def test_a_file_that_was_converted_despite_an_unknown_key_keeps_it(samovar, tmp_path):
    model = edited(fixture("llama"), tmp_path / "m.gguf", {"llama.logit_scale": 8.0})
    words = ["convert", "-m", model, "-o", tmp_path / "q.gguf", "--type", "q8_0"]
    assert "llama.logit_scale" in samovar(*words, check=False).stderr
    samovar(*words, "--ignore-unknown")
    assert "llama.logit_scale" in refusal(samovar, tmp_path / "q.gguf")


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("llama", {"quantize.imatrix.entries_count": 224, "mradermacher.quantize_version": "2", "tool.version": 3}),
        ("llama", {"llama.expert_count": 0, "llama.expert_used_count": 0, "llama.tensor_data_layout": "Meta AI"}),
        ("llama", {"llama.rope.scaling.type": "none", "llama.rope.scaling.factor": 4.0, "llama.logit_scale": 0.0}),
        (
            "llama",
            {"llama.attention.causal": True, "llama.attention.scale": 8**-0.5, "llama.hidden_activation": "silu"},
        ),
        ("gemma3", {"gemma3.mm.tokens_per_image": 256, "gemma3.vision.block_count": 27}),
        ("qwen35", {"tokenizer.ggml.normalizer.nfc": True, "tokenizer.ggml.clean_spaces": False}),
        ("smollm3", {"smollm3.attention.rope_pattern": [True, True, True, False]}),
        ("qwen3moe", {"qwen3moe.norm_top_k_prob": True, "qwen3moe.expert_gating_func": 1}),
        ("gpt-oss", {"gpt-oss.rope.scaling.yarn_truncate": False, "gpt-oss.expert_gating_func": 3}),
    ],
)
def test_harmless_gguf_keys_change_nothing(name, keys, logits, tmp_path):
    model = edited(fixture(name), tmp_path / "m.gguf", keys)
    assert deviation(logits(model, TOKENS, VOCABULARY, cache="f32")[0], expected_logits(name)) < 1e-4


def test_a_key_takes_effect_under_another_converters_name(logits, tmp_path):
    model = build_model("smollm3")
    for layer in model.model.layers:
        layer.self_attn.use_rope = layer.self_attn.layer_idx != 1
    with torch.no_grad():
        expected = model(torch.tensor(TOKENS[None])).logits[0].numpy()
    keys = {"smollm3.attention.rope_pattern": [True, False, True, True]}
    ours = logits(edited(fixture("smollm3"), tmp_path / "m.gguf", keys), TOKENS, VOCABULARY, cache="f32")[0]
    assert deviation(ours, expected) < 1e-4


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"rope_scaling": YARN | {"extrapolation_factor": 0.5}}, "rope_scaling.extrapolation_factor"),
        ({"rope_scaling": YARN | {"llama_4_scaling_beta": 0.1}}, "rope_scaling.llama_4_scaling_beta"),
        ({"rope_scaling": {"factor": 4.0}}, "rope_scaling.factor"),
        ({"rope_parameters": {"rope_theta": 1e4, "alpha": 1000}}, "rope_parameters.alpha"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"rotary_pct": 0.25}, "rotary_pct"),
        ({"no_rope_layers": [1, 0]}, "no_rope_layers"),
        ({"quantization_config": {"quant_method": "bitnet"}}, "quantization_config.quant_method"),
        (
            {"quantization_config": {"quant_method": "compressed-tensors", "transform_config": HADAMARD}},
            "quantization_config.transform_config",
        ),
    ],
)
def test_a_folders_rope_or_quantization_setting_that_nothing_reads_is_refused(change, key, samovar, tmp_path):
    assert_refused_unless_asked(samovar, save_folder("llama", tmp_path, change), key)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("llama", {"rope_interleaved": False, "rope_theta": 1e4, "rope_scaling": None}),
        ("llama", {"quantization_config": transformers.FineGrainedFP8Config().to_dict()}),
        (
            "llama",
            {"quantization_config": {"quant_library": "modelopt", "quantized_layers": {"a": {"quant_algo": "FP8"}}}},
        ),
        ("qwen2", {"use_mrope": False, "vision_config": {"rope_theta": 100.0}}),
        ("nemotron_h", {"rope_theta": 10000, "partial_rotary_factor": 1.0}),
    ],
)
def test_harmless_settings_of_a_folder_change_nothing(name, change, logits, tmp_path):
    ours = logits(save_folder(name, tmp_path, change), TOKENS, VOCABULARY, cache="f32")[0]
    assert deviation(ours, expected_logits(name)) < 1e-4


def test_the_scales_of_a_quantization_that_is_not_yet_applied_multiply_nothing(samovar, tmp_path):
    save_folder("llama", tmp_path, {"quantization_config": {"quant_method": "compressed-tensors", "format": "dense"}})
    name = "model.layers.0.mlp.up_proj.weight_scale"
    edit_weights(tmp_path, lambda weights: weights.update({name: torch.full((32, 1), 0.01)}))
    assert_refused_unless_asked(samovar, tmp_path, name)


def test_a_folder_that_mlx_quantized_is_refused_as_such(samovar, tmp_path):
    save_folder("llama", tmp_path, {"quantization": {"group_size": 32, "bits": 4}})
    packed = {"model.layers.0.mlp.up_proj.weight": torch.zeros((32, 4), dtype=torch.uint32)}
    edit_weights(tmp_path, lambda weights: weights.update(packed))
    assert "quantized with 'mlx'" in refusal(samovar, tmp_path)


def test_an_attention_layer_without_kv_heads_is_refused_by_its_key(samovar, tmp_path):
    keys = {"nemotron_h_moe.attention.head_count_kv": [0, 0, 0, 0]}
    assert "head_count_kv" in refusal(samovar, edited(fixture("nemotron_h_moe"), tmp_path / "m.gguf", keys))


def without_bias_suffix(tensors):
    for name in [name for name in tensors if name.endswith("ssm_dt.bias")]:
        tensors[name.removesuffix(".bias")] = tensors.pop(name)


GEMMA3_1B = {"gemma3.rope.freq_base": None, "gemma3.rope.freq_base_swa": None}
GEMMA3_1B |= {"gemma3.rope.global.freq_base": 1e6, "gemma3.rope.local.freq_base": 1e4}


@pytest.mark.parametrize(
    ("name", "form", "sign"),
    [
        ("gemma3", {"keys": GEMMA3_1B}, "gemma3.rope.global.freq_base"),
        ("gemma3", {"keys": {"gemma3.rope.freq_base": None}}, "no key gemma3.rope.freq_base"),
        ("gemma3", {"tensors": adding("v.post_layernorm.weight")}, "v.post_layernorm.weight"),
        ("gemma4 e2b", {"tensors": adding("a.conv1d.0.weight")}, "a.conv1d.0.weight"),
        ("mistral3", {"tensors": adding("mm.norm.weight")}, "mm.norm.weight"),
        ("mistral3", {"keys": {"mistral3.rope.scaling_beta": 0.1}}, "mistral3.rope.scaling_beta"),
        ("qwen35", {"keys": {"qwen35.attention.head_count_kv": [0, 0, 0, 2]}}, "qwen35.attention.head_count_kv"),
        ("qwen35moe", {"tensors": without_bias_suffix}, "blk.0.ssm_dt"),
        ("gpt-oss", {"keys": {"general.architecture": "gptoss"}}, "architecture gptoss"),
        ("bert", {"keys": {"tokenizer.ggml.precompiled_charsmap": list("ALQC")}}, "precompiled_charsmap"),
    ],
)
def test_ollamas_own_form_is_refused_as_such(name, form, sign, samovar, tmp_path):
    message = refusal(samovar, edited(fixture(name), tmp_path / "sha256-0123", **form), "--ignore-unknown")
    assert "Ollama's own form" in message and sign in message and "-hf" in message


def test_a_blob_of_ollamas_that_llama_cpp_converted_runs(logits, tmp_path):
    blob = edited(fixture("qwen3"), tmp_path / "sha256-0123")
    assert deviation(logits(blob, TOKENS, VOCABULARY, cache="f32")[0], expected_logits("qwen3")) < 1e-4


@pytest.mark.parametrize("name", [None, "default"])
def test_a_vocabulary_that_the_default_pre_tokenizer_cannot_have_trained_is_refused(samovar, tmp_path, name):
    def with_merge(left, right):
        tokens = ["a", "(", "Ġ", left + right, *(f"[PAD{id}]" for id in range(4, VOCABULARY))]
        keys = {"model": "gpt2", "pre": name, "tokens": tokens, "merges": [f"{left} {right}"], "token_type": None}
        return edited(fixture("llama"), tmp_path / "m.gguf", {f"tokenizer.ggml.{key}": keys[key] for key in keys})

    assert "does not name" in samovar("run", "-m", with_merge("Ġ", "a"), "-p", "a", "-n", 1).stderr
    model = with_merge("Ġ", "(")
    assert "its token ' ('" in refusal(samovar, model)
    assert "its token ' ('" in samovar("tokenize", "-m", model, "-p", "a", check=False).stderr
    for remedy in [["--ignore-unknown"], ["--override-kv", "tokenizer.ggml.pre=str:gpt-2"]]:
        samovar("run", "-m", model, "-p", "a", "-n", 1, *remedy)
    samovar("run", "-m", model, "-md", model, "-p", "a", "-n", 1, *remedy)
