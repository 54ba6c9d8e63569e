"""Files that llama-quantize wrote in types of under 2.3 bits a weight, mixed with wider types as in Unsloth's."""

import functools

import gguf
import numpy as np
import pytest
from support.checkpoints import VOCABULARY, convert_to_gguf, deviation, save_tiny
from support.gpu import ON_DEVICE
from support.llama_cpp import llama_cpp_logits, run_program

TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, 40)
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_attention_heads": 4}


@pytest.fixture(scope="module")
def quantized(tmp_path_factory, prose):
    folder = tmp_path_factory.mktemp("low-bit")
    save_tiny("llama", folder, **WIDE)
    source, text, importance = convert_to_gguf(folder, folder / "f32.gguf"), folder / "text", folder / "importance.gguf"
    text.write_text(prose[:2000], encoding="utf-8")
    run_program("llama-imatrix", "-m", source, "-f", text, "-c", 128, "--chunks", 2, "-t", 1, "-o", importance)

    @functools.cache
    def make(mix, *flags):
        path = folder / f"{mix}-{len(flags)}.gguf"
        run_program("llama-quantize", "--imatrix", importance, *flags, source, path, mix, 1)
        return path

    return make


@pytest.mark.parametrize("mix", ["IQ1_S", "IQ1_M", "TQ1_0", "TQ2_0", "Q1_0"])
def test_a_quantized_file_gives_the_logits_of_its_weights(mix, quantized, logits, tmp_path):
    model = quantized(mix)
    assert mix in {tensor.tensor_type.name for tensor in gguf.GGUFReader(model).tensors}
    run_program("llama-quantize", "--allow-requantize", model, tmp_path / "floats.gguf", "F32")
    expected = llama_cpp_logits(tmp_path / "floats.gguf", TOKENS)
    assert deviation(logits(model, TOKENS, VOCABULARY, backend="reference")[0], expected) < 1e-4
    ours, theirs = logits(model, TOKENS, VOCABULARY, cache="f32")[0], llama_cpp_logits(model, TOKENS[:31])
    assert np.abs(ours - expected)[:31].mean() < 1.1 * np.abs(theirs - expected[:31]).mean()


def test_a_layer_in_such_a_type_runs_on_a_gpu(lavapipe, quantized, logits, samovar):
    model = quantized("Q8_0", "--tensor-type", r"blk\.1\.ffn_up=iq1_s")
    log = samovar("run", "-m", model, "-p", "a", "-n", 1, *ON_DEVICE).stderr
    assert "with 3 of 3 layers" in log
    on_device, expected = (logits(model, TOKENS, VOCABULARY, **job)[0] for job in ({"device": "Vulkan0"}, {}))
    assert np.abs(on_device - expected).mean() < 0.021 * expected.std()
