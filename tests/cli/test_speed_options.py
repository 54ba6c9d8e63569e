"""Speculation, repacking, threads and profiling. None of them changes the output."""

import json
import os
import re

import pytest
from support.checkpoints import EXPERTS, save_tiny

REPEATS = "def area(width, height):\n    return width * height\n\n\n" * 3 + "def"


def drafts_in(log):
    found = re.search(r"(\d+) of (\d+) draft tokens", log)
    return tuple(map(int, found.groups())) if found else (0, 0)


@pytest.mark.parametrize("sampling", [["--temp", 0], ["--temp", 0.7, "--seed", 3]])
def test_speculation_changes_no_token(samovar, smollm2, sampling):
    def run(*words):
        return samovar(
            "run", "-m", smollm2, "--quant", "q8_0", "-p", REPEATS, "-n", 40, "--ignore-eos", "-v", *sampling, *words
        )

    plain = run("--no-lookup")
    assert drafts_in(plain.stderr) == (0, 0)
    for speculating in (run(), run("--no-lookup", "-md", smollm2)):
        assert speculating.stdout == plain.stdout
        assert drafts_in(speculating.stderr)[0] > 0


def test_a_draft_model_with_another_vocabulary_is_refused(samovar, smollm2, tiny):
    assert "another vocabulary" in samovar("run", "-m", smollm2, "-md", tiny, "-p", "a", check=False).stderr


def test_weights_that_do_not_fit_are_read_from_the_file(samovar, smollm2):
    def run(*words, check=True):
        return samovar("run", "-m", smollm2, "-p", "Once upon a time", "-n", 5, "--temp", 0, *words, check=check)

    packed, chosen, asked = run(), run("--memory", 200), run("--no-repack")
    assert packed.stdout == chosen.stdout == asked.stdout
    assert ["--no-repack" in each.stderr for each in (packed, chosen, asked)] == [False, True, False]
    assert "--no-repack" in run("--memory", 200, "--repack", check=False).stderr
    assert "quantized file" in run("--no-repack", "--quant", "q8_0", check=False).stderr


def test_a_profile_counts_the_active_experts_only(samovar, tmp_path):
    save_tiny("qwen3_moe", tmp_path, **EXPERTS)
    [row] = json.loads(samovar("bench", "-m", tmp_path, "-p", 0, "-n", 10, "-r", 1, "--profile", "-o", "json").stdout)
    ops = {op["name"]: op for op in row["profile"]["ops"]}
    assert ops["down_proj"]["multiplications"] == 10 * 2 * 3 * 64 * 96
    assert ops["logits"]["bytes"] == 10 * 300 * 96 * 4
    assert all(op["seconds"] > 0 for op in ops.values()) and ops["attention"]["least_seconds"] > 0


def test_the_memory_plan_counts_a_draft_once_and_leaves_room_for_a_mapped_file(samovar, smollm2, tiny, tmp_path):
    def info(model, *words):
        return json.loads(samovar("info", "-m", model, "--json", *words).stdout)

    roomy = ["--memory", "4G", "-c", 1024, "--cache-ram", 500]
    assert len({info(smollm2, *roomy, *more)["pool_bytes"] for more in ([], ["-md", smollm2], ["--no-repack"])}) == 1
    assert info(smollm2, "--memory", 250)["total_bytes"] <= 125 << 20
    save_tiny("llama", tmp_path, num_hidden_layers=4)
    assert info(tmp_path, "-md", tiny, "--cache-f16-layers", 3, "-ctk", "q8_0", "--draft-max", 64)["fits"]


def test_more_threads_than_can_run_are_reported_and_change_nothing(samovar, tiny):
    words = ["run", "-m", tiny, "-p", "abc", "-n", 20, "--seed", 1, "--ignore-eos"]
    many = samovar(*words, "-t", os.cpu_count() + 1)
    assert "can run at once" in many.stderr and many.stdout == samovar(*words, "-t", 1).stdout


@pytest.mark.parametrize("mode", ["distribute", "isolate", "numactl"])
def test_placing_threads_on_numa_nodes_changes_no_token(samovar, tiny, monkeypatch, mode):
    words = ["run", "-m", tiny, "-p", "abc", "-n", 20, "--seed", 1, "--ignore-eos", "-v"]
    plain = samovar(*words)
    cpus = sorted(os.sched_getaffinity(0))[:2]
    monkeypatch.setenv("HWLOC_SYNTHETIC", f"package:{len(cpus)} [numa] core:1 pu:1(indexes={','.join(map(str, cpus))})")
    placed = samovar(*words, "--numa", mode)
    assert placed.stdout == plain.stdout
    nodes = {"distribute": 2, "isolate": 1, "numactl": 0}[mode] if len(cpus) > 1 else 0
    assert placed.stderr.count("1 on NUMA node") == nodes


def test_an_unknown_numa_mode_is_refused(samovar, tiny):
    assert "distribute" in samovar("run", "-m", tiny, "-p", "a", "--numa", "mirror", check=False).stderr
