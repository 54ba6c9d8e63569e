"""Whole models on lavapipe, alone and split with the CPU."""

import json

import numpy as np
import pytest
from support.checkpoints import VOCABULARY, deviation, save_tiny, transformers_logits
from support.families import FAMILIES
from support.gpu import ON_DEVICE
from support.gpu_models import TOKENS, assert_matches_transformers, assert_same_logits_in_every_way

pytestmark = pytest.mark.usefixtures("lavapipe")


@pytest.mark.parametrize("family", FAMILIES)
def test_a_tiny_model_matches_transformers(family, logits, tmp_path):
    assert_matches_transformers("Vulkan0", family, logits, tmp_path)


def test_a_tiny_model_matches_transformers_on_tiles(gpu, tiles, logits, tmp_path, monkeypatch):
    """Float tiles round the queries and the softmax weights to f16, as the cache does keys and values.

    That doubles the roundings, so the error grows by about the root of 2. The median position is compared, since any
    rounding can tip a router's close choice at one of them.
    """
    gpu.set(software=1)
    model_type, settings = FAMILIES["qwen3moe"]
    save_tiny(model_type, tmp_path, **settings)
    jobs = [{"cache": "f16"}, {"cache": "f32", "quant": "q8_0"}]
    floats, integers = (logits(tmp_path, TOKENS, VOCABULARY, device="Vulkan0", **job)[0] for job in jobs)
    monkeypatch.setenv("SAMOVAR_VULKAN_TILES", "0")
    plain_floats, plain_integers = (logits(tmp_path, TOKENS, VOCABULARY, device="Vulkan0", **job)[0] for job in jobs)
    expected = transformers_logits(tmp_path, TOKENS)
    error, plain_error = (np.median(list(map(deviation, rows, expected))) for rows in (floats, plain_floats))
    assert error < 2 * plain_error
    assert plain_error < 1e-4
    assert integers.tobytes() == plain_integers.tobytes()
    assert floats.tobytes() != plain_floats.tobytes(), "the tiles were not used"


@pytest.mark.parametrize(
    ("family", "job"),
    [("gpt-oss", {"cache": "f8_e4m3"}), ("nemotron_h", {}), ("qwen35moe", {"gpu_layers": 3, "cpu_moe": 3})],
)
def test_drafts_cache_hits_batches_and_preemption_change_nothing(family, job, logits, tmp_path):
    assert_same_logits_in_every_way("Vulkan0", family, job, logits, tmp_path)


def test_a_real_model_chats(samovar, smollm2):
    flags = ["-m", smollm2, "--quant", "q8_0", "--temp", 0, "-n", 8, "--system-prompt", "Answer.", *ON_DEVICE]
    result = samovar("chat", *flags, stdin="What is the capital of France?\n")
    assert "Paris" in result.stdout
    assert "with 31 of 31 layers" in result.stderr


def test_the_divergence_from_the_cpu_can_be_measured(samovar, tiny, prose, tmp_path):
    (tmp_path / "text").write_text(prose[:200])
    flags = ["eval", "kl", "-m", tiny, "-f", tmp_path / "text", "-c", 64, "--chunks", 1, "--json", *ON_DEVICE]
    assert json.loads(samovar(*flags).stdout)["mean_kl"] == 0
    assert 0 < json.loads(samovar(*flags, "--against-cpu").stdout)["mean_kl"] < 1e-6


def test_a_profile_has_the_time_of_each_round_of_kernels(samovar, tiny):
    flags = ["bench", "-m", tiny, "-p", 0, "-n", 4, "-r", 1, "--profile", *ON_DEVICE]
    [row] = json.loads(samovar(*flags, "-o", "json").stdout)
    seconds = {op["name"]: op["seconds"] for op in row["profile"]["ops"]}
    assert {"norm", "rope, kv_write", "flash_attention", "attention_merge", "logits"} <= set(seconds)
    assert 0 < sum(seconds.values()) < 4 / row["avg_ts"], "the kernels run within the test"
    assert "ceiling" not in samovar(*flags).stdout


def test_bench_runs_on_it(samovar, tiny):
    flags = ["bench", "-m", tiny, "-p", 20, "-n", 4, "-d", 70, "-r", 1, *ON_DEVICE]
    rows = json.loads(samovar(*flags, "-ngl", "0,2,all", "-o", "json").stdout)
    assert [(row["devices"], row["n_gpu_layers"]) for row in rows[::2]] == [("none", 0), ("Vulkan0", 2), ("Vulkan0", 3)]
    assert all(row["avg_ts"] > 0 for row in rows)
    assert "GPU layers" in samovar(*flags).stdout
