"""Each type of file, and its quantization error compared with llama-quantize's."""

import os

import gguf
import numpy as np
import pytest
import tokenizers
import torch
from models.test_published_forms import edit_weights
from support.checkpoints import save_tiny
from support.files import MODEL_FILES
from support.llama_cpp import run_program

# The types of an ordinary matrix, of a down projection with an outlier and of the output, and then their fallbacks for
# rows that are not a multiple of 256.
MIXES = {
    "f16": "F16 F16 F16  F16 F16 F16",
    "bf16": "BF16 BF16 BF16  BF16 BF16 BF16",
    "q8_0": "Q8_0 Q8_0 Q8_0  Q8_0 Q8_0 Q8_0",
    "q6_k": "Q6_K Q6_K Q6_K  Q8_0 Q8_0 Q8_0",
    "q5_k_m": "Q5_K Q6_K Q6_K  Q5_1 Q8_0 Q8_0",
    "q4_k_m": "Q4_K Q6_K Q6_K  Q5_0 Q8_0 Q8_0",
    "q4_0": "Q4_0 Q4_0 Q6_K  Q4_0 Q4_0 Q8_0",
    "iq4_xs": "IQ4_XS Q5_K Q6_K  IQ4_NL Q5_1 Q8_0",
}
# By default, two windows of one model. The figures in docs/convert.md come from SAMOVAR_TEST_TYPES.
REAL_TYPES = os.environ.get("SAMOVAR_TEST_TYPES", "q4_k_m").split(",")
REAL_MODELS, WINDOWS = ["HuggingFaceTB/SmolLM2-135M-Instruct"], 2
if "SAMOVAR_TEST_TYPES" in os.environ:
    REAL_MODELS, WINDOWS = [*REAL_MODELS, "openai-community/gpt2"], 4


def weights_of(path):
    return {t.name: (t.tensor_type.name, gguf.dequantize(t.data, t.tensor_type)) for t in gguf.GGUFReader(path).tensors}


@pytest.fixture(scope="module", params=[256, 96], ids=["wide", "narrow"])
def floats(request, samovar, tmp_path_factory):
    folder = tmp_path_factory.mktemp("floats")
    width = request.param
    heads = {"num_attention_heads": width // 32, "num_key_value_heads": 1}
    save_tiny("llama", folder, hidden_size=width, intermediate_size=width, num_hidden_layers=8, **heads)
    edit_weights(folder, lambda weights: weights["model.layers.0.mlp.down_proj.weight"][3, 5].fill_(1))
    samovar("convert", "-m", folder, "-o", folder / "f32.gguf", "--type", "f32")
    return folder / "f32.gguf"


@pytest.mark.parametrize("file_type", MIXES)
def test_matrices_get_their_types_and_lose_no_more_than_in_llama_quantize(file_type, floats, convert, tmp_path):
    model = convert(floats, file_type)
    run_program("llama-quantize", floats, tmp_path / "theirs.gguf", file_type, 1)
    truth, ours, theirs = map(weights_of, (floats, model, tmp_path / "theirs.gguf"))
    names = ["blk.3.ffn_up.weight", "blk.0.ffn_down.weight", "output.weight"]
    is_wide = truth["output.weight"][1].shape[1] == 256
    assert [ours[name][0] for name in names] == MIXES[file_type].split()[0 if is_wide else 3 :][:3]
    assert ("no whole number of blocks" in convert.log) == (not is_wide and "q" in file_type and file_type != "q8_0")
    assert ours["blk.0.attn_norm.weight"][0] == "F32"
    assert model.stat().st_size < 1.01 * (tmp_path / "theirs.gguf").stat().st_size
    for name in names:
        assert ours[name][0] == theirs[name][0]
        our_error, their_error = (np.linalg.norm(weights[name][1] - truth[name][1]) for weights in (ours, theirs))
        assert our_error <= 1.01 * their_error


def test_matrices_with_outliers_get_the_upgraded_type(convert, tmp_path):
    def add_outliers(weights):
        for layer in (1, 2):
            weights[f"model.layers.{layer}.mlp.down_proj.weight"][3, 5] = -2

    save_tiny("llama", tmp_path, intermediate_size=256, num_hidden_layers=4)
    edit_weights(tmp_path, add_outliers)
    ours = weights_of(convert(tmp_path, "q4_k_m"))
    assert [ours[f"blk.{layer}.ffn_down.weight"][0] for layer in range(4)] == ["Q4_K", "Q6_K", "Q6_K", "Q4_K"]


def test_the_bytes_do_not_depend_on_the_threads(floats, convert):
    assert convert(floats, "q4_k_m", "-t", 1).read_bytes() == convert(floats, "q4_k_m", "-t", 3).read_bytes()


def test_quantized_weights_are_copied_dequantized_exactly_or_requantized_with_a_warning(floats, convert):
    quantized = convert(floats, "q4_k_m")
    expected = weights_of(quantized)
    for file_type in ("q4_k_m", "f32"):
        for name, (_, weights) in weights_of(convert(quantized, file_type)).items():
            np.testing.assert_array_equal(weights, expected[name][1])
        assert "warning" not in convert.log
    convert(quantized, "q4_0")
    assert "rounding them again" in convert.log


@pytest.fixture(scope="module", params=REAL_MODELS)
def real_model(request, download, logits, prose):
    """The folder, and a function that gives another model's mean KL divergence from it."""
    folder = download(request.param, *MODEL_FILES)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    windows = [tokenizer.encode(prose[100_000 * i :][:4000]).ids[:256] for i in range(WINDOWS)]

    def log_probabilities(model):
        rows = np.concatenate([logits(model, window, tokenizer.get_vocab_size())[0] for window in windows])
        return torch.from_numpy(rows).log_softmax(-1)

    truth = log_probabilities(folder)
    return folder, lambda model: (truth.exp() * (truth - log_probabilities(model))).sum(-1).mean().item()


@pytest.mark.parametrize("file_type", REAL_TYPES)
def test_a_real_model_diverges_no_more_than_with_llama_quantize(file_type, real_model, convert, tmp_path):
    folder, divergence_of = real_model
    ours, floats, theirs = convert(folder, file_type), convert(folder), tmp_path / "theirs.gguf"
    run_program("llama-quantize", floats, theirs, file_type, 2)
    floats.unlink()
    divergence, limit = divergence_of(ours), divergence_of(theirs)
    size, their_size = ours.stat().st_size / 2**20, theirs.stat().st_size / 2**20
    print(f"{file_type}: {divergence:.4f} in {size:.1f} MiB; llama-quantize {limit:.4f} in {their_size:.1f} MiB")
    assert 0 < divergence <= 1.05 * limit
    assert size < 1.01 * their_size
