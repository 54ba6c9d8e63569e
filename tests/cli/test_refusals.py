"""A command that cannot work prints one line that says why, and exits with a failing status."""

import json
import shutil
import struct

import numpy as np
import pytest
from support.checkpoints import convert_to_gguf, save_tiny


@pytest.fixture
def refused(samovar):
    def check(*words, saying, env=None, once_loaded=False):
        result = samovar(*words, check=False, env=env)
        assert result.returncode == 1, result.stderr
        assert result.stdout == ""
        # A model that has loaded has also printed its start-up line.
        assert len(result.stderr.splitlines()) == (2 if once_loaded else 1), result.stderr
        assert saying in result.stderr

    return check


@pytest.mark.parametrize(
    ("damage", "saying"),
    [
        (lambda data: data[:-5000], "incomplete"),
        (lambda data: data[:200], "incomplete"),
        (lambda data: b"", "empty"),
        (lambda data: b"<!DOCTYPE html>" + data, "not a GGUF file"),
        (lambda data: data[:4] + struct.pack("<I", 9) + data[8:], "version 9"),
        (lambda data: data[:8] + struct.pack("<Q", 2**60) + data[16:], str(2**60)),
        (lambda data: data[:16] + struct.pack("<Q", 2**40) + data[24:], str(2**40)),
        (lambda data: data.replace(b"llama", b"mamba", 1), "'mamba'"),
        (lambda data: data.replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"), "blk.1.ffn_up.weight"),
    ],
)
def test_a_bad_gguf_file(damage, saying, refused, tiny_gguf, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(damage(tiny_gguf.read_bytes()))
    refused("run", "-m", tmp_path / "bad.gguf", "-p", "a", saying=saying)


def test_an_unsupported_weight_type(refused, tiny, tmp_path):
    def add(writer):
        del writer.tensors[0]["output.weight"]
        writer.add_tensor("output.weight", np.zeros((300, 96), np.int8))

    refused("run", "-m", convert_to_gguf(tiny, tmp_path / "m.gguf", extra=add), "-p", "a", saying="type I8")


def test_a_missing_shard(refused, tmp_path):
    save_tiny("llama", tmp_path, shard_size="300KB")
    first = convert_to_gguf(tmp_path, tmp_path / "split.gguf", split_tensors=9)
    for model, pattern in ((first, "split-00002-*"), (tmp_path, "model-00002-*")):
        shard = next(tmp_path.glob(pattern))
        shard.unlink()
        refused("run", "-m", model, "-p", "a", saying=shard.name)


@pytest.mark.parametrize(
    ("change", "saying"),
    [
        ({"model_type": "t5"}, "'t5'"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"num_hidden_layers": 1}, "no use for"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        ({"num_key_value_heads": 4}, "num_key_value_heads"),
        ({"hidden_size": 64}, "shape"),
        ({"hidden_act": "relu"}, "'relu'"),
        ({"rope_parameters": {"rope_type": "dynamic"}}, "'dynamic'"),
        ({"hidden_size": 64, "quantization_config": {"quant_method": "awq"}}, "'awq'"),
    ],
)
def test_settings_that_cannot_run(change, saying, refused, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "config.json").write_text(json.dumps(json.loads((tiny / "config.json").read_text()) | change))
    refused("run", "-m", folder, "-p", "a", saying=saying)


@pytest.mark.parametrize(
    ("words", "saying"),
    [
        (["run", "-p", "a" * 65, "-c", 64], "65 tokens, but the context holds 64"),
        (["chat", "-p", "a" * 65, "-c", 64], "the context holds 64"),
        (["bench", "-p", 65, "-n", 0, "-c", 64], "needs 65 tokens"),
        (["bench", "-np", 2, "-d", 128, "--cache-ram", 0], "Raise --cache-ram"),
        (["bench", "-ctk", "f16,q8_0", "--backend", "reference"], "64-bit floats"),
        (["bench", "-m", "other.gguf"], "Name one model"),
        (["run", "-p", ""], "empty"),
        (["run", "--prompt=", "-n", 1], "empty"),
        (["run", "-p", "a", "-t", "1,2"], "-t takes a whole number"),
        (["run"], "-p TEXT or -f FILE"),
        (["run", "-f", "/no/such/file"], "/no/such/file"),
        (["run", "-p", "a", "-hf", "a/b"], "Name one model"),
        (["run", "-p", "a", "--memory", "1M"], "the memory budget is 1.0 MiB"),
        (["run", "-p", "a", "--memory", "100", "-c", 1000000], "Lower -c"),
        (["run", "-p", "a", "-ctk", "q3_k"], "f8_e4m3"),
        (["run", "-p", "a", "-ctk", "q8_0", "--backend", "reference"], "64-bit floats"),
        (["run", "-p", "a", "--cache-f16-layers", "2"], "0 to 1"),
        (["run", "-p", "a", "--cache-scales", "x.json"], "Only an f8_e4m3 cache"),
        (["run", "-p", "a", "--keep", 4], "--context-shift"),
        (["run", "-p", "a" * 64, "--context-shift", "--keep", -1, "-c", 64], "Lower --keep"),
        (["run", "-p", "a", "-c", "4k"], "-c takes a whole number"),
        (["run", "-p", "a", "--temp", "nan"], "--temp takes a number"),
        (["run", "-p", "a", "--top-p", 2], "from 0 to 1"),
        (["run", "-p", "a", "-l", "300+1"], "token 300"),
        (["run", "-p", "a", "--adaptive-target", 2], "'--adaptive-target'"),
        (["run", "-p", "a", "-ncmoed", 9], "'-ncmoed'"),
        (["runn"], "'runn'"),
        (["eval", "kl", "-p", "a", "-ctk", "q8_0"], "longer text"),
        (["eval", "perplexity", "-p", "a long enough text", "-c", 1], "Raise -c"),
        (["eval", "needle", "-c", 20], "Raise -c"),
    ],
)
def test_a_request_that_cannot_work(words, saying, refused, tiny):
    refused(*words, "-m", tiny, saying=saying)


def test_a_context_beyond_learned_positions(refused, tmp_path):
    save_tiny("gpt2", tmp_path)
    refused("run", "-m", tmp_path, "-p", "a", "-c", 513, saying="at most 512 positions")
    refused("run", "-m", tmp_path, "-p", "a" * 513, saying="at most 512 positions. Shorten the prompt.")


def test_an_unknown_instruction_set(refused, tiny):
    refused("run", "-m", tiny, "-p", "a", saying="portable", env={"SAMOVAR_ISA": "mmx"})


def test_a_vocabulary_cannot_generate(refused, shared):
    refused("run", "-m", shared / "data/vocab/ggml-vocab-gpt-2.gguf", "-p", "a", saying="holds no weights")


def test_weights_that_give_no_number(refused, tiny, tmp_path):
    def spoil(writer):
        writer.tensors[0]["blk.0.ffn_down.weight"].tensor[3, 3] = np.nan

    model = convert_to_gguf(tiny, tmp_path / "m.gguf", extra=spoil)
    for quant in ([], ["--quant", "q4_0"]):
        refused("run", "-m", model, "-p", "a", "-c", 64, *quant, saying="not a number", once_loaded=True)
