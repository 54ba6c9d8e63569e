"""Each family on 2 and 3 ranks, compared with one process."""

import numpy as np
import pytest
from support.checkpoints import VOCABULARY, deviation, save_tiny
from support.families import FAMILIES

TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, 150).tolist()
LONG_PROMPT = np.random.default_rng(2).integers(0, VOCABULARY, 240).tolist()
WAYS = ["cold", "drafted", "cached prefix", "mixed batch", "preempted"]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A tiny model of each family, with a layer for each of three ranks."""
    folders = {}
    for family, (model_type, settings) in FAMILIES.items():
        deeper = {"n_layer" if family == "gpt2" else "num_hidden_layers": 3}
        folders[family] = tmp_path_factory.mktemp("model")
        save_tiny(model_type, folders[family], **(settings if "nemotron" in family else deeper | settings))
    return folders


@pytest.fixture(scope="module")
def alone(models, logits):
    return {family: logits(folder, TOKENS, VOCABULARY, cache="f32")[0] for family, folder in models.items()}


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("split", ["layer", "tensor"])
def test_each_family_matches_one_process(split, count, models, alone, spread_logits):
    job = {"tokens": TOKENS, "cache": "f32", "split": split}
    jobs = [job | {"model": folder, "has_copy": has_copy} for folder in models.values() for has_copy in (True, False)]
    results = spread_logits(count, jobs).reshape(len(models), 2, -1, VOCABULARY)
    for family, (from_file, from_store) in zip(models, results, strict=True):
        assert from_store.tobytes() == from_file.tobytes(), family
        if split == "layer":
            assert from_file.tobytes() == alone[family].tobytes(), family
        else:
            assert 0 < deviation(from_file, alone[family]) < 1e-4, family


@pytest.mark.parametrize(("split", "shares"), [("layer", [1, 1, 1]), ("tensor", [3, 1]), ("tensor", [1, 1, 1])])
def test_drafts_cache_hits_batches_and_preemption_change_nothing(split, shares, models, logits, spread_logits):
    caches = {"llama": "q4_0", "gpt-oss": "f8_e4m3", "qwen35moe": "q8_0", "gemma4 e2b": "f16", "nemotron_h": "bf16"}
    job = {"first": 230, "generate": 70, "quant": "q8_0"}
    spread = job | {"tokens": LONG_PROMPT, "ways": WAYS, "split": split, "shares": shares}
    jobs = [spread | {"model": models[family], "cache": cache} for family, cache in caches.items()]
    results = spread_logits(len(shares), jobs).reshape(len(jobs), len(WAYS), -1, VOCABULARY)
    for (family, cache), ways in zip(caches.items(), results, strict=True):
        assert np.isfinite(ways).all()
        assert [way.tobytes() == ways[0].tobytes() for way in ways] == [True] * len(WAYS), family
        if split == "layer":
            assert ways[0].tobytes() == logits(models[family], LONG_PROMPT, VOCABULARY, cache=cache, **job).tobytes()


@pytest.mark.parametrize(("split", "gpu_layers"), [("layer", 99), ("layer", 2), ("tensor", 99)])
def test_ranks_can_use_gpus(split, gpu_layers, lavapipe, models, alone, spread_logits):
    job = {"tokens": TOKENS[:60], "cache": "f32", "split": split, "device": "Vulkan0", "gpu_layers": gpu_layers}
    families = ["gemma4 e2b", "qwen35moe"]
    results = spread_logits(2, [job | {"model": models[family]} for family in families])
    for family, result in zip(families, results.reshape(2, -1, VOCABULARY), strict=True):
        assert 0 < deviation(result, alone[family][:60]) < 1e-4, family
