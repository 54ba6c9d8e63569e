"""The RoPE flags and --override-kv, against transformers on a config.json that says the same."""

import json
import math
import shutil

import numpy as np
import pytest
import torch
from support.checkpoints import EXPERTS, VOCABULARY, convert_to_gguf, save_tiny, transformers_logits
from support.serving import cached, say, words

TOKENS = np.random.default_rng(1).integers(0, VOCABULARY, 100)
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
YARN_FLAGS = "--rope-scaling yarn --rope-scale 4 --yarn-orig-ctx 64"
LINEAR = {"rope_type": "linear", "factor": 4.0}


def rope(**parameters):
    return {"rope_parameters": {"rope_type": "default", "rope_theta": 1e4} | parameters}


# Each case: the model's own settings, the flags, and the config.json settings that are equivalent to both together.
CASES = {
    "linear": (rope(), "--rope-scale 4", rope(**LINEAR)),
    "base": (rope(), "--rope-freq-base 500 --rope-freq-scale 0.25", rope(**LINEAR, rope_theta=500.0)),
    "yarn": (rope(), YARN_FLAGS, rope(**YARN)),
    "tuned yarn": (
        rope(),
        f"{YARN_FLAGS} --yarn-beta-fast 4 --yarn-beta-slow 0.5 --yarn-attn-factor 1.25",
        rope(**YARN, beta_fast=4.0, beta_slow=0.5, attention_factor=1.25 * (1 + 0.1 * math.log(4))),
    ),
    "yarn that only interpolates": (rope(), f"{YARN_FLAGS} --yarn-ext-factor 0", rope(**LINEAR)),
    "another factor": (rope(**YARN), "--rope-scale 8", rope(**YARN | {"factor": 8.0})),
    "no scaling": (rope(**YARN, beta_fast=4.0, attention_factor=1.3), "--rope-scaling none", rope()),
    "keys": (
        rope(),
        "--override-kv qwen3moe.expert_used_count=int:1,qwen3moe.rope.freq_base=float:500",
        rope(rope_theta=500.0) | {"num_experts_per_tok": 1},
    ),
}


def expected_logprobs(folder):
    rows = torch.log_softmax(torch.as_tensor(transformers_logits(folder, TOKENS)), -1).numpy()
    return rows[np.arange(len(TOKENS) - 1), TOKENS[1:]]


@pytest.mark.parametrize("case", CASES)
def test_flags_replace_the_settings_of_a_folder_and_of_a_file(case, serve, tmp_path):
    own, flags, meant = CASES[case]
    folder, edited = tmp_path / "own", tmp_path / "edited"
    save_tiny("qwen3_moe", folder, **EXPERTS, norm_topk_prob=True, **own)
    shutil.copytree(folder, edited)
    (edited / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | meant))
    expected = expected_logprobs(edited)
    assert np.abs(expected_logprobs(folder) - expected).max() > 0.05
    for model in (folder, convert_to_gguf(folder, tmp_path / "twin.gguf")):
        server = serve("-m", model, "-t", 1, "-ctk", "f32", "-ctv", "f32", *flags.split())
        reply = server.ask("/v1/completions", {"prompt": TOKENS.tolist(), "max_tokens": 0, "echo": True, "logprobs": 0})
        assert reply["choices"][0]["logprobs"]["token_logprobs"][1:] == pytest.approx(expected, abs=1e-3)


def test_scaling_lengthens_the_default_context(serve, tiny):
    server = serve("-m", tiny, "--rope-scaling", "yarn", "--rope-scale", 4)
    assert server.ask("/props")["default_generation_settings"]["n_ctx"] == 4 * 512


def test_the_disk_cache_keeps_rope_tables_apart(serve_kept):
    def reused(*flags):
        server = serve_kept(*flags)
        count = cached(server.chat([say("user", words(300, 1))]))
        server.stop()
        return count

    assert [reused(), reused("--rope-scale", 2), reused("--rope-freq-base", 500)] == [0, 0, 0]
    assert reused("--rope-scale", 2) > 250


def test_an_override_without_use_is_reported_or_refused(samovar, tiny):
    def run(*flags):
        return samovar("run", "-m", tiny, "-p", "a", "-n", 1, *flags, check=False)

    for flags, key in [(["--yarn-beta-fast", 8], "yarn_beta_fast"), (["--override-kv", "qwen2.a=int:1"], "qwen2.a")]:
        result = run(*flags)
        assert result.returncode == 0 and f"{key}, so setting it has no effect" in result.stderr
    for override, cause in [
        ("llama.logit_scale=float:2", "no use for llama.logit_scale"),
        ("llama.context_length=int:-5", "override of context_length"),
        ("llama.context_length=5", "KEY=TYPE:VALUE"),
        ("tokenizer.ggml.pre=str:llama3", "only in a GGUF file"),
    ]:
        result = run("--override-kv", override)
        assert result.returncode == 1 and cause in result.stderr


def test_a_bos_can_be_turned_on_and_off(serve, scripted, minilm):
    for model in (scripted.path, minilm):
        lengths = []
        for value in ("false", "true"):
            server = serve("-m", model, "--override-kv", f"tokenizer.ggml.add_bos_token=bool:{value}")
            lengths.append(len(server.ask("/tokenize", {"content": "a", "add_special": True})["tokens"]))
        assert lengths[1] == lengths[0] + 1
