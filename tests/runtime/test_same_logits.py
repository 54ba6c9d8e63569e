"""Same tokens, same logits, on a real model and on a tiny one of each family."""

import json
import re
import shutil

import numpy as np
import pytest
import tokenizers
from safetensors.torch import load_file, save_file
from support import checkpoints
from support.families import FAMILIES

VOCABULARY = 49152
FEW_LAYERS = 3


@pytest.fixture(scope="module")
def tokens(smollm2, prose):
    return tokenizers.Tokenizer.from_file(str(smollm2 / "tokenizer.json")).encode(prose[:3000]).ids[:300]


@pytest.fixture(scope="module")
def shallow(smollm2, tmp_path_factory):
    """SmolLM2 cut to its first layers. The rest repeat the same code and shapes, so each test runs them just once."""
    folder = tmp_path_factory.mktemp("shallow")
    weights = load_file(smollm2 / "model.safetensors")
    for name in list(weights):
        if (layer := re.match(r"model\.layers\.(\d+)", name)) and int(layer[1]) >= FEW_LAYERS:
            del weights[name]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = json.loads((smollm2 / "config.json").read_text()) | {"num_hidden_layers": FEW_LAYERS}
    (folder / "config.json").write_text(json.dumps(config))
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(smollm2 / name, folder / name)
    return folder


def assert_all_the_same(results, ways):
    assert np.isfinite(results).all()
    for result, way in zip(results, ways, strict=True):
        assert result.tobytes() == results[0].tobytes(), way


@pytest.mark.parametrize("quant", [{}, {"quant": "q8_0"}], ids=["bf16", "q8_0"])
def test_chunks_neighbours_and_threads_change_nothing(quant, smollm2, shallow, tokens, logits):
    ways = [{"threads": threads, "chunks": [300]} for threads in (1, 2, 3)]
    ways += [{"threads": 3, "chunks": [7, 33, 1, 65]}, {"threads": 2, "chunks": [1]}]
    ways += [{"threads": 2, "chunks": [45, 1, 3], "neighbours": 2}]
    model = smollm2 if quant else shallow
    assert_all_the_same(logits(model, tokens, VOCABULARY, first=240, ways=ways, **quant), ways)


@pytest.mark.parametrize("cache", ["f32", "f16", "bf16", "f8_e4m3", "q8_0", "q5_0", "q4_0"])
def test_cache_hits_batches_and_preemption_change_nothing(cache, smollm2, shallow, tokens, logits):
    """The prompt and its reply fill five pages. The cached prefix ends at token 225, in the middle of the fourth."""
    ways = ["cold", "cached prefix", "mixed batch", "preempted"]
    model = smollm2 if cache == "f16" else shallow
    results = logits(model, tokens[:240], VOCABULARY, first=230, generate=30, ways=ways, cache=cache, quant="q8_0")
    assert results.shape[1] == 10 + 29
    assert_all_the_same(results, ways)


@pytest.mark.parametrize("family", FAMILIES)
def test_nothing_changes_the_logits_of_any_family(family, logits, tmp_path):
    model_type, settings = FAMILIES[family]
    checkpoints.save_tiny(model_type, tmp_path, **settings)
    prompt = np.random.default_rng(2).integers(0, checkpoints.VOCABULARY, 240)
    ways = ["cold", "drafted", "cached prefix", "mixed batch", "preempted"]
    job = {"first": 230, "generate": 70, "ways": ways, "quant": "q8_0"}
    for cache in ("f16", "f8_e4m3", "q4_0"):
        assert_all_the_same(logits(tmp_path, prompt, checkpoints.VOCABULARY, cache=cache, **job), ways)
    ways = [{"threads": 1, "chunks": [300]}, {"threads": 3, "chunks": [7, 33, 1], "neighbours": 2}]
    assert_all_the_same(logits(tmp_path, prompt, checkpoints.VOCABULARY, first=100, ways=ways), ways)
