"""Files that llama.cpp's converter wrote, and the other forms that they are published in, against transformers."""

import json

import numpy as np
import pytest
import torch
from support.checkpoints import deviation, save_tokenizer
from support.converted import DECODERS, TOKENS, VOCABULARY, build_model, edited, expected_logits, fixture
from support.families import FAMILIES
from support.serving import Server

QKV = ("attn_qkv", ["attn_q", "attn_k", "attn_v"])
QKV_GATE = ("attn_qkv_gate", ["attn_qkv", "attn_gate"])
BETA_ALPHA = ("ssm_beta_alpha", ["ssm_beta", "ssm_alpha"])
GATE_UP = ("ffn_up", ["ffn_gate", "ffn_up"])
EXPERTS_GATE_UP = ("ffn_gate_up_exps", ["ffn_gate_exps", "ffn_up_exps"])


@pytest.fixture
def serve(build_folder, tmp_path):
    servers = []

    def start(*words):
        servers.append(Server(build_folder / "samovar", ["-ctk", "f32", "-ctv", "f32", *words], tmp_path / "log"))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


def fusing(*fusions, suffixes=("weight", "bias")):
    """Returns an edit that concatenates tensors. Each fusion is (the fused name, the names of its parts)."""

    def edit(tensors):
        count = len(tensors)
        for whole, parts in fusions:
            for layer, suffix in ((layer, suffix) for layer in range(8) for suffix in suffixes):
                names = [f"blk.{layer}.{part}.{suffix}" for part in parts]
                if all(name in tensors for name in names):
                    axis = -2 if suffix == "weight" else -1
                    tensors[f"blk.{layer}.{whole}.{suffix}"] = np.concatenate(list(map(tensors.pop, names)), axis)
        assert len(tensors) < count

    return edit


def test_every_family_has_a_file():
    assert FAMILIES.keys() <= DECODERS.keys()


@pytest.mark.parametrize("name", DECODERS)
def test_a_converted_file_matches_transformers(name, logits):
    expected = expected_logits(name)
    assert deviation(logits(fixture(name), TOKENS, VOCABULARY, backend="reference")[0], expected) < 1e-4
    assert deviation(logits(fixture(name), TOKENS, VOCABULARY, cache="f32")[0], expected) < 1e-4


def test_a_converted_encoder_matches_transformers(serve):
    tokens = [2, 24, 35, 31, 3]  # [CLS] t ##e ##a [SEP]
    with torch.no_grad():
        expected = build_model("bert")(torch.tensor([tokens])).last_hidden_state[0].mean(0).numpy()
    ours = serve("-m", fixture("bert")).ask("/v1/embeddings", {"input": "tea"})["data"][0]["embedding"]
    assert np.abs(ours - expected / np.linalg.norm(expected)).max() < 1e-5


def test_a_cross_encoder_without_its_pooler_is_refused_with_the_remedy(samovar):
    result = samovar("serve", "-m", fixture("bert cross-encoder"), "--port", 0, check=False)
    assert result.returncode == 1 and "lacks BERT's pooler" in result.stderr and "samovar convert" in result.stderr


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("qwen35", fusing(QKV_GATE, BETA_ALPHA)),
        ("qwen35moe", fusing(QKV_GATE, BETA_ALPHA, QKV, EXPERTS_GATE_UP)),
        ("gemma4 e2b", fusing(QKV)),
        ("gemma4 26b", fusing(QKV)),
        ("gemma3", fusing(QKV, GATE_UP)),
        ("llama", fusing(QKV, GATE_UP)),
        ("qwen2", fusing(QKV)),
        ("qwen2", fusing(QKV, suffixes=["weight"])),
        ("gpt-oss", fusing(QKV, EXPERTS_GATE_UP)),
        ("nemotron_h", fusing(QKV)),
    ],
)
def test_fused_tensors_give_the_same_logits(name, edit, logits, tmp_path):
    fused = logits(edited(fixture(name), tmp_path / "m.gguf", tensors=edit), TOKENS, VOCABULARY, cache="f32")[0]
    assert deviation(fused, expected_logits(name)) < 1e-4
    assert np.array_equal(fused, logits(fixture(name), TOKENS, VOCABULARY, cache="f32")[0])


def test_a_layer_that_shares_a_kv_cache_may_have_unused_rows_in_its_fused_tensor(logits, tmp_path):
    def add_unused_kv(tensors):
        for name in ("attn_k", "attn_v"):
            tensors[f"blk.2.{name}.weight"] = tensors[f"blk.0.{name}.weight"]
        fusing(QKV)(tensors)

    model = edited(fixture("gemma4 e2b"), tmp_path / "m.gguf", tensors=add_unused_kv)
    assert deviation(logits(model, TOKENS, VOCABULARY, cache="f32")[0], expected_logits("gemma4 e2b")) < 1e-4


@pytest.mark.parametrize("change", [-8, 8])
def test_a_fused_tensor_of_the_wrong_size_is_refused(change, samovar, tmp_path):
    def edit(tensors):
        fusing(QKV)(tensors)
        tensors["blk.1.attn_qkv.weight"] = np.zeros((64 + change, 32), np.float16)

    result = samovar("info", "-m", edited(fixture("llama"), tmp_path / "m.gguf", tensors=edit), check=False)
    assert f"blk.1.attn_qkv.weight has {64 + change} rows, but the model's settings call for 64" in result.stderr


def test_a_folder_with_yarns_attn_factor_gives_what_its_gguf_file_gives(logits, samovar, tmp_path):
    name = "qwen3 attn_factor"
    build_model(name).save_pretrained(tmp_path)
    save_tokenizer(tmp_path)
    assert deviation(logits(tmp_path, TOKENS, VOCABULARY, cache="f32")[0], expected_logits(name)) < 1e-4
    for model in (tmp_path, fixture(name)):
        assert "attn_factor of 0.878249 is not applied" in samovar("run", "-m", model, "-p", "a", "-n", 0).stderr


def test_a_yarn_attn_factor_of_one_changes_nothing(logits, tmp_path):
    name = "qwen3 attn_factor"
    model = edited(fixture(name), tmp_path / "m.gguf", {"qwen3.rope.scaling.yarn_attn_factor": 1.0})
    assert deviation(logits(model, TOKENS, VOCABULARY, cache="f32")[0], expected_logits(name)) < 1e-4


@pytest.mark.parametrize("memory", [[], ["--memory", "200M"]])
def test_long_rope_takes_its_short_factors_whatever_memory_is_free(memory, serve, samovar, tmp_path):
    model = edited(fixture("phi3"), tmp_path / "m.gguf", {"phi3.context_length": 1 << 22})
    assert json.loads(samovar("info", "-m", model, "--json", *memory).stdout)["context"] == 64
    server = serve("-m", model, *memory)
    reply = server.ask("/completion", {"prompt": TOKENS[:40].tolist(), "n_predict": 1, "n_probs": 20})
    expected = torch.log_softmax(torch.tensor(expected_logits("phi3", TOKENS[:40])[-1]), 0)
    top_logprobs = reply["completion_probabilities"][0]["top_logprobs"]
    assert len(top_logprobs) == 20 and all(
        abs(entry["logprob"] - expected[entry["id"]]) < 1e-4 for entry in top_logprobs
    )
    assert "-c allows up to 4194304" in server.log
