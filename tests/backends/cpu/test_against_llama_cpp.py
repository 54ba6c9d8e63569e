"""On real quantized files, the CPU back end has about as low a KL divergence from the reference as llama.cpp."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.checkpoints import convert_to_gguf
from support.files import MODEL_FILES

SMOLLM2, GPT2 = ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"), ("openai-community/gpt2", "gpt-2")
CONTEXT = 256
WINDOWS = 3 if "SAMOVAR_TEST_MIXES" in os.environ else 1  # one is enough to test; three give a steadier figure


@pytest.fixture(scope="module")
def llama_cpp():
    search = os.pathsep.join(
        [os.environ.get("LLAMA_CPP_BIN", ""), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    if not (shutil.which("llama-quantize", path=search) and shutil.which("llama-perplexity", path=search)):
        pytest.skip("llama.cpp's programs are neither on the PATH nor in LLAMA_CPP_BIN")

    def run(program, *words):
        result = subprocess.run([shutil.which(program, path=search), *map(str, words)], capture_output=True)
        assert result.returncode == 0, result.stderr[-2000:]

    return run


def read_saved_logits(path):
    """llama-perplexity saves the tokens, and for the second half of each window 16-bit log-probabilities."""
    data = path.read_bytes()
    context, vocabulary, windows = np.frombuffer(data, np.int32, 3, offset=8)
    tokens = np.frombuffer(data, np.int32, context * windows, offset=20).reshape(windows, context)
    row = np.dtype([("step", np.float32), ("lowest", np.float32), ("codes", np.uint16, vocabulary + vocabulary % 2)])
    rows = np.frombuffer(data, row, offset=20 + tokens.nbytes)
    return tokens, rows["codes"][:, :vocabulary] * rows["step"][:, None]


def log_probabilities(logits):
    """llama-perplexity clamps logits to 16 below their maximum, so all logits get that floor here."""
    logits = np.maximum(logits - logits.max(-1, keepdims=True), -16).astype(np.float64)
    return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def mean_divergence(truth, logits):
    return (np.exp(truth) * (truth - log_probabilities(logits))).sum(-1).mean()


# SmolLM2's width is not a multiple of 256, so its Q4_K_M holds Q4_K, Q6_K, Q5_0 and Q8_0. GPT-2's width is, so it
# covers the types that SmolLM2 would hardly use. Each window takes up to a minute.
@pytest.mark.parametrize("mix", os.environ.get("SAMOVAR_TEST_MIXES", "Q4_K_M").split(","))
def test_divergence_from_the_reference(mix, llama_cpp, download, logits, prose, tmp_path):
    model, text, saved = tmp_path / "model.gguf", tmp_path / "text.txt", tmp_path / "saved.bin"
    text.write_text(prose[:20000], encoding="utf-8")
    source = GPT2 if mix.startswith(("IQ", "Q2", "Q3")) else SMOLLM2
    unquantized = convert_to_gguf(download(source[0], *MODEL_FILES), tmp_path / "f32.gguf", source[1])
    importance = ["--imatrix", tmp_path / "importance.gguf"] if mix.startswith("IQ") else []
    if importance:
        llama_cpp("llama-imatrix", "-m", unquantized, "-f", text, "-c", CONTEXT, "--chunks", 2, "-o", importance[1])
    llama_cpp("llama-quantize", *importance, unquantized, model, mix)
    unquantized.unlink()

    def through_llama_cpp(path, *flags):
        # -ub 16: from 32 tokens on, a build with BLAS would multiply dequantized floats instead of using its kernels.
        window = ["-c", CONTEXT, "-b", CONTEXT, "-ub", 16, "--chunks", WINDOWS if source == SMOLLM2 else 1]
        llama_cpp("llama-perplexity", "-m", path, "-f", text, *window, *flags, "--kl-divergence-base", saved)
        return read_saved_logits(saved)

    windows, theirs = through_llama_cpp(model)

    def ours(**job):
        return np.concatenate([logits(model, w[:-1], theirs.shape[1], first=CONTEXT // 2, **job)[0] for w in windows])

    truth = log_probabilities(ours(backend="reference"))
    limit = mean_divergence(truth, theirs)
    if source == SMOLLM2:
        assert 0 < limit < 0.02, "llama.cpp and the reference do not run the same model"
    else:  # GPT-2's outliers give llama.cpp a large error, so check that the models match with dequantized weights
        llama_cpp("llama-quantize", "--allow-requantize", model, unquantized, "F32")
        assert (
            mean_divergence(truth, through_llama_cpp(unquantized, "-ctk", "f32", "-ctv", "f32", "-fa", "off")[1]) < 1e-5
        )
    divergence = mean_divergence(truth, ours())
    print(f"{mix}: {divergence:.6f}, llama.cpp {limit:.6f}")
    assert divergence <= 1.1 * limit
