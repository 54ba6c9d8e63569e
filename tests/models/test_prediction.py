"""Multi-token prediction blocks give transformers' logits.

A wrong block would still give the right text, so the logits of every draft pass are compared. The driver also checks
that the model's own logits are bit for bit those without a block.
"""

import functools
import itertools
import json
import subprocess

import numpy as np
import pytest
from safetensors.torch import load_file
from support.checkpoints import deviation
from support.converted import VOCABULARY, edited, fixture
from support.prediction import (
    ASSISTED,
    assistant_oracle,
    build_assistant,
    nextn_oracle,
    save_model,
)

# Replies go on to 131 tokens: past the end of a page, and past the slot at which a window of 40 leaves the first page.
PROMPT = np.random.default_rng(3).integers(0, VOCABULARY, 101).tolist()
REPLY_TOKENS = 30
EVERY_WAY = ["unsteered", "steered", "cached prefix", "restored from disk", "batch", "preempted"]
NEXTN = ("qwen35", "qwen35moe")
TOP_LOGITS = 128


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """pair(name) gives the driver's arguments for a model and its block, and their oracle."""

    @functools.cache
    def make(name, has_clusters=False):
        folder = tmp_path_factory.mktemp("prediction")
        model = save_model(name, folder / "model")
        if name in NEXTN:
            return {"model": model}, nextn_oracle(model)
        assistant = build_assistant(name, has_clusters)
        assistant.save_pretrained(folder / "assistant")
        return {"model": model, "block": folder / "assistant"}, assistant_oracle(name, assistant)

    return make


@pytest.fixture
def passes(build_folder, cache_dir):
    """passes(ways, **job) gives the draft passes of each way: see runtime/prediction_driver.cpp."""

    def run(ways, **job):
        job = {"ways": ways, "tokens": PROMPT, "generate": REPLY_TOKENS, "cache_folder": cache_dir} | job
        command = [build_folder / "prediction_driver"]
        result = subprocess.run(command, input=json.dumps(job, default=str), capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        results = json.loads(result.stdout)
        assert "batch" not in ways or results["batch"]["most_at_once"] == 3
        return {way: results[way]["passes"] for way in ways}

    return run


def assert_match(passes_by_way, oracle, kept=VOCABULARY):
    """Only the `kept` largest logits of each pass are known."""
    for way, passes in passes_by_way.items():
        assert {len(one["draft"]) for one in passes} == {0, 1, 2}
        for one in passes:
            ours, theirs = np.array(one["logits"], float), oracle(tuple(one["tokens"]), tuple(one["draft"]))
            known = np.isfinite(ours)
            assert known.sum() == kept
            place = (way, len(one["tokens"]), one["draft"])
            assert deviation(ours[known], theirs[known]) < 1e-4, place
            assert deviation(np.sort(ours[known]), np.sort(theirs)[-kept:]) < 1e-4, place


@pytest.mark.parametrize("name", [*NEXTN, *ASSISTED])
def test_a_block_matches_transformers_in_every_way(name, pair, passes):
    files, oracle = pair(name)
    assert_match(passes(EVERY_WAY, **files), oracle)


@pytest.mark.parametrize("name", ["qwen35", "gemma4 e2b"])
def test_the_reference_back_end_matches_transformers(name, pair, passes):
    files, oracle = pair(name)
    assert_match(passes(["steered"], backend="reference", **files), oracle)


def test_an_assistant_with_ordered_embeddings_scores_its_likeliest_clusters(pair, passes):
    files, oracle = pair("gemma4 e2b", has_clusters=True)
    assert_match(passes(["steered", "batch"], **files), oracle, kept=4 * 16)


def test_a_draft_ends_before_a_token_below_the_least_probability(pair, passes):
    """The probability of a greedy pick is its share among the 16 likeliest tokens."""
    least = 0.15
    in_order = passes(["unsteered"], min_probability=least, **pair("qwen35")[0])["unsteered"]
    outcomes = set()
    for one, following in itertools.pairwise(in_order):
        if not one["draft"] and len(one["tokens"]) < len(PROMPT) + REPLY_TOKENS - 2:
            weights = np.exp(np.sort(one["logits"])[-16:] - max(one["logits"]))
            outcomes.add((1 / weights.sum() >= least, bool(following["draft"])))
    assert outcomes == {(True, True), (False, False)}


@pytest.mark.parametrize("name", NEXTN)
def test_a_block_in_a_file_of_llama_cpps_converter(name, pair, passes):
    assert_match(passes(["steered"], model=fixture(name)), pair(name)[1])


def test_an_assistant_of_llama_cpps_converter(pair, passes):
    files = {"model": fixture("gemma4 e2b"), "block": fixture("gemma4 e2b mtp")}
    assert_match(passes(["steered"], **files), pair("gemma4 e2b")[1])


def test_a_block_that_llama_cpps_converter_wrote_apart(pair, passes, samovar, tmp_path):
    samovar("convert", "-m", fixture("qwen35"), "-o", tmp_path / "bare.gguf", "--type", "f32", "--no-mtp")
    files = {"model": tmp_path / "bare.gguf", "block": fixture("qwen35 mtp")}
    assert_match(passes(["steered", "restored from disk"], **files), pair("qwen35")[1])


def test_a_block_with_an_embedding_and_a_head_of_its_own(pair, passes, tmp_path):
    files, oracle = pair("qwen35")
    weights = load_file(files["model"] / "model.safetensors")

    def add_own(tensors):
        # The norm after the embedding undoes a change of sign in both.
        tensors["blk.4.nextn.embed_tokens.weight"] = -weights["model.embed_tokens.weight"].numpy()
        tensors["blk.4.nextn.enorm.weight"] *= -1
        tensors["blk.4.nextn.shared_head_head.weight"] = 2 * weights["lm_head.weight"].numpy()

    model = edited(fixture("qwen35"), tmp_path / "own.gguf", tensors=add_own)
    assert_match(passes(["steered"], model=model), lambda *given: 2 * oracle(*given))


@pytest.mark.parametrize("name", NEXTN)
def test_samovars_converter_keeps_the_block(name, pair, passes, samovar, tmp_path):
    files, oracle = pair(name)
    samovar("convert", "-m", files["model"], "-o", tmp_path / "model.gguf", "--type", "f32")
    assert_match(passes(["steered"], model=tmp_path / "model.gguf"), oracle)


@pytest.mark.parametrize("name", ["qwen35moe", "gemma4 e2b"])
def test_with_quantized_weights_and_cache_every_way_gives_the_same_draft_logits(name, pair, passes):
    ways = ["steered", "cached prefix", "restored from disk", "preempted"]
    results = passes(ways, quant="q8_0", cache="q8_0", **pair(name)[0])
    first = [next(one for one in results[way] if one["tokens"][:-1] == PROMPT) for way in ways[:3]]
    assert first[0] == first[1] == first[2]


@pytest.mark.parametrize(("fixture_name", "device"), [("lavapipe", "Vulkan0"), ("cuda", "CUDA0")])
@pytest.mark.parametrize(
    ("name", "has_clusters", "job", "ways"),
    [
        ("qwen35", False, {}, ["restored from disk", "unsteered"]),
        ("qwen35moe", False, {"gpu_layers": 3, "cpu_moe": 5}, ["batch"]),
        ("gemma4 12b", False, {}, ["cached prefix"]),
        ("gemma4 e2b", True, {"gpu_layers": 4}, ["batch"]),
    ],
)
def test_a_block_matches_transformers_on_a_gpu(
    fixture_name, device, name, has_clusters, job, ways, pair, passes, request
):
    request.getfixturevalue(fixture_name)
    files, oracle = pair(name, has_clusters=True) if has_clusters else pair(name)
    results = passes(ways, device=device, generate=12, **files, **job)
    assert_match(results, oracle, kept=4 * 16 if has_clusters else TOP_LOGITS)
