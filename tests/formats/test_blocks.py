"""Blocks are dequantized and quantized bit for bit as the gguf package does it."""

import json

import gguf
import numpy as np
import pytest
import safetensors
import torch
from gguf import GGMLQuantizationType as Type

ENCODED = ["F32", "F16", "BF16", "Q8_0", "Q4_0"]
PACKAGE_ENCODES = [*ENCODED, "Q4_1", "Q5_0", "Q5_1"]
TERNARY = ["TQ1_0", "TQ2_0"]
CODEBOOKS = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4"]
DECODED = [*PACKAGE_ENCODES, "Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K", *TERNARY, *CODEBOOKS]
Q1_0, Q2_0, FP8 = 41, 42, 43  # the package does not decode these


def bits_of(floats):
    """The floats' bit patterns, so that +0 and -0 differ. All NaNs are made equal."""
    return np.where(np.isnan(floats), np.float32("nan"), floats).view(np.uint32).ravel()


def decode(driver, name, blocks):
    return np.frombuffer(driver("decode", Type[name].value, stdin=blocks.tobytes()), np.float32)


def encode(driver, name, weights):
    return np.frombuffer(driver("encode", Type[name].value, stdin=weights.tobytes()), np.uint8)


def check_decoding(driver, name, blocks):
    with np.errstate(all="ignore"):
        expected = gguf.dequantize(blocks, Type[name])
    np.testing.assert_array_equal(bits_of(decode(driver, name, blocks)), bits_of(expected))


def check_encoding(driver, name, weights):
    with np.errstate(all="ignore"):
        expected = gguf.quantize(weights, Type[name])
    np.testing.assert_array_equal(encode(driver, name, weights), expected.view(np.uint8).ravel())


@pytest.fixture(scope="module")
def real_weights(smollm2):
    """One layer's matrices, as rows of one block."""
    tensors = safetensors.deserialize((smollm2 / "model.safetensors").read_bytes())
    data = b"".join(tensor["data"] for name, tensor in tensors if name.startswith("model.layers.11."))
    return gguf.dequantize(np.frombuffer(data, np.uint8), Type.BF16).reshape(-1, 32)


def test_the_comparison_sees_a_sign_and_a_nan():
    assert len(set(bits_of(np.float32([0.0, -0.0, 1.0, -1.0, np.nan])))) == 5


def test_every_type_has_the_packages_name_and_is_tested_here(driver):
    types = json.loads(driver("types"))
    assert {Type(number).name for number in types["decoded"] if number not in (Q1_0, Q2_0, FP8)} == set(DECODED)
    assert [types["names"][known] for known in Type] == [known.name for known in Type]


@pytest.mark.parametrize("name", DECODED)
def test_random_bytes_dequantize_exactly(driver, name):
    """Their scales include subnormals, infinities and NaNs."""
    weights, size = gguf.GGML_QUANT_SIZES[Type[name]]
    blocks = np.random.default_rng(1).integers(0, 256, ((1 << 21) // weights, size), np.uint8)
    blocks[:256] = np.arange(256)[:, None]
    check_decoding(driver, name, blocks.reshape(64, -1))


@pytest.mark.parametrize(("number", "levels"), [(Q1_0, [-1, 1]), (Q2_0, [-1, 0, 1, 2])])
def test_consecutive_bits_dequantize_lowest_first(driver, number, levels):
    blocks = np.random.default_rng(1).integers(0, 256, (1 << 12, 18), np.uint8)
    width = len(levels) // 2
    codes = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").reshape(len(blocks), -1, width) @ [1, 2][:width]
    with np.errstate(all="ignore"):
        expected = np.float32(levels)[codes] * blocks[:, :2].copy().view(np.float16).astype(np.float32)
    decoded = np.frombuffer(driver("decode", number, stdin=blocks.tobytes()), np.float32)
    np.testing.assert_array_equal(bits_of(decoded), bits_of(expected))


def test_fp8_dequantizes_as_in_pytorch(driver):
    expected = torch.arange(256, dtype=torch.uint8).view(torch.float8_e4m3fn).float().numpy()
    decoded = np.frombuffer(driver("decode", FP8, stdin=bytes(range(256))), np.float32)
    np.testing.assert_array_equal(bits_of(decoded), bits_of(expected))


@pytest.mark.parametrize("name", PACKAGE_ENCODES)
def test_real_weights_dequantize_exactly(driver, name, real_weights):
    check_decoding(driver, name, gguf.quantize(real_weights, Type[name]))


@pytest.mark.parametrize("name", ENCODED)
def test_real_weights_quantize_exactly(driver, name, real_weights):
    check_encoding(driver, name, real_weights)


@pytest.mark.parametrize("name", ENCODED)
def test_weights_of_any_size_quantize_exactly(driver, name):
    random = np.random.default_rng(2)
    weights = random.standard_normal((1 << 15, 32)) * 10 ** random.uniform(-12, 8, (1 << 15, 1))
    check_encoding(driver, name, weights.astype(np.float32))


@pytest.mark.parametrize(("name", "largest"), [("Q8_0", 127), ("Q4_0", 8)])
def test_ties_and_zeros_quantize_exactly(driver, name, largest):
    """With a scale of one: each half-way value and its neighbours, and largest weights of both signs."""
    halves = np.arange(-largest, largest + 0.5, 0.5, dtype=np.float32)
    values = np.concatenate([halves, np.nextafter(halves, 0), np.nextafter(halves, 2 * halves)])
    blocks = np.repeat(values.clip(-largest, largest)[:, None], 32, axis=1)
    blocks[:, 3] = largest
    blocks = np.vstack([blocks, np.zeros((1, 32), np.float32)])
    check_encoding(driver, name, np.vstack([blocks, -blocks]))


@pytest.mark.parametrize("name", ENCODED)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_quantizing_does_not_hide_a_broken_weight(driver, name, bad):
    weights = np.ones((32, 32), np.float32)
    np.fill_diagonal(weights, bad)
    decoded = decode(driver, name, encode(driver, name, weights)).reshape(32, 32)
    assert not np.isfinite(decoded.diagonal()).any()
