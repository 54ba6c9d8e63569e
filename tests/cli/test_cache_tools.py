"""The commands info, eval and calibrate, compared with independently computed figures."""

import json
import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from safetensors.numpy import load_file, save_file
from support.checkpoints import VOCABULARY, convert_to_gguf, transformers_logits

MIB = 2**20
F16_PAGE = 64 * 30 * 2 * 3 * (64 * 2 + 2)  # SmolLM2's slots, layers, K and V, heads, and a head with its scale
FP8 = ["-ctk", "f8_e4m3", "-ctv", "f8_e4m3"]


@pytest.fixture(scope="module")
def text(prose, tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(prose[:12000].strip(), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def windows(tiny, text):
    tokens = tokenizers.Tokenizer.from_file(str(tiny / "tokenizer.json")).encode(text.read_text(encoding="utf-8")).ids
    return np.array(tokens[:800]).reshape(2, 400)


@pytest.fixture
def ask(samovar):
    return lambda *words: json.loads(samovar(*words, "--json").stdout)


def log_softmax(logits):
    return torch.tensor(logits, dtype=torch.float64).log_softmax(-1).numpy()


def test_info_gives_the_bytes_of_each_cache_type(ask, smollm2):
    def size(keys, values, *more):
        return ask("info", "-m", smollm2, "-c", 8192, "-ctk", keys, "-ctv", values, *more)["kv_cache_bytes"]

    for name, bytes_for_32 in {"f32": 128, "f16": 65, "bf16": 64, "q8_0": 34, "q5_1": 22, "iq4_nl": 18}.items():
        assert size(name, name) == 8192 * 30 * 2 * 192 // 32 * bytes_for_32
    assert size("f8_e4m3", "f8_e4m3") == 90 * MIB
    assert size("f16", "f8_e4m3") == 45 * MIB + 128 * F16_PAGE // 2
    assert size("f8_e4m3", "f8_e4m3", "--cache-f16-layers", "0,3-5,-1") == 25 * 3 * MIB + 5 * 128 * F16_PAGE // 30


def test_the_context_is_what_fits_and_the_pool_follows_the_budget(ask, samovar, smollm2):
    def info(*words):
        return ask("info", "-m", smollm2, *words)

    tight = info("--memory", 400)
    assert 512 < tight["context"] < 8192
    assert 390 * MIB < tight["total_bytes"] <= 400 * MIB
    assert not info("--memory", 400, "-c", 8192)["fits"]
    assert "what fits" in samovar("run", "-m", smollm2, "--memory", 400, "-p", "a", "-n", 1).stderr
    assert info("--cache-ram", 0)["pool_bytes"] == info("--cache-ram", 0, "-np", 4)["pool_bytes"] == 128 * F16_PAGE
    assert info("--cache-ram", 90, "--memory", "1G")["pool_bytes"] == (128 + 90 * MIB // F16_PAGE) * F16_PAGE
    assert 700 * MIB < info("--cache-ram", -1, "--memory", "1G")["pool_bytes"] < 770 * MIB


def test_info_names_source_and_licence(ask, samovar, tiny, tmp_path):
    def describe(writer):
        writer.add_license("mit")
        writer.add_source_url("https://example.org/model")

    info = ask("info", "-m", convert_to_gguf(tiny, tmp_path / "m.gguf", extra=describe))
    assert (info["source"], info["license"], info["kv_heads"]) == ("https://example.org/model", "mit", 2)
    folder = shutil.copytree(tiny, tmp_path / "model")
    (folder / "README.md").write_bytes(b"---\r\ntags:\r\n- x\r\nlicense: apache-2.0\r\n---\r\nlicense: none")
    assert "Licence   apache-2.0" in samovar("info", "-m", folder).stdout


@pytest.mark.skipif(sys.platform != "linux", reason="other systems count resident memory differently")
@pytest.mark.parametrize(("quant", "context", "cache"), [("q8_0", 3000, "q8_0"), ("q4_0", 256, "f16")])
def test_info_agrees_with_the_real_peak(quant, context, cache, ask, build_folder, smollm2, prose):
    flags = ["-m", smollm2, "--quant", quant, "-c", context, "-ctk", cache, "-t", 2]
    work = ["-p", prose[: 4 * context], "-n", 400, "--ignore-eos", "--context-shift"]
    command = [build_folder / "samovar", "run", *flags, *work]
    # A child process inherits its parent's peak RSS, so the program is started from a small Python process.
    watch = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    watch += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    peak = int(
        subprocess.run([sys.executable, "-c", watch, *map(str, command)], capture_output=True, check=True).stdout
    )
    assert ask("info", *flags)["total_bytes"] == pytest.approx(peak, rel=0.1)


def test_perplexity_matches_transformers(ask, tiny, text, windows):
    surprises = [-log_softmax(transformers_logits(tiny, w))[np.arange(200, 399), w[201:]] for w in windows]
    result = ask("eval", "perplexity", "-m", tiny, "-f", text, "-c", 400, "--chunks", 2, "-ctk", "f32", "-ctv", "f32")
    assert result["tokens"] == 398
    assert result["perplexity"] == pytest.approx(np.exp(np.mean(surprises)), rel=1e-4)


def test_kl_matches_the_same_sums_in_numpy(ask, logits, tiny, text, windows):
    truth, tested = (
        log_softmax(np.stack([logits(tiny, w, VOCABULARY, cache=c)[0] for w in windows])) for c in ("f16", "q4_0")
    )
    divergences = (np.exp(truth) * (truth - tested)).sum(-1)
    result = ask("eval", "kl", "-m", tiny, "-f", text, "-c", 400, "--chunks", 2, "-ctk", "q4_0", "-ctv", "q4_0")
    assert result["p99_kl"] == pytest.approx(np.percentile(divergences, 99, method="inverted_cdf"))
    assert result["top1_agreement"] == pytest.approx((truth.argmax(-1) == tested.argmax(-1)).mean())
    means = [row["mean_kl"] for row in (result, *result["by_position"])]
    assert means == pytest.approx([divergences.mean(), divergences[:, :256].mean(), divergences[:, 256:].mean()])


def test_needle_tells_a_real_model_from_a_random_one(ask, smollm2, tiny):
    def found(model):
        result = ask("eval", "needle", "-m", model, "-c", 300, "--depths", "0,50,100", "--trials", 2)
        return [row["found"] for row in result["by_depth"]]

    assert found(smollm2) == [2, 2, 2]
    assert found(tiny) == [0, 0, 0]


def test_calibrate_replaces_nothing_but_older_scales(samovar, tiny, text, tmp_path):
    def calibrate(output):
        return samovar("calibrate", "-m", tiny, "-f", text, "-c", 64, "--chunks", 1, "-o", output, check=False)

    before = text.read_bytes()
    assert "holds no cache scales" in calibrate(text).stderr
    assert text.read_bytes() == before
    assert "Cannot write" in calibrate(tmp_path).stderr

    (tmp_path / "link").symlink_to("scales.json")
    assert [calibrate(tmp_path / "link").returncode for _ in range(2)] == [0, 0]
    assert (tmp_path / "link").is_symlink()
    scales = json.loads((tmp_path / "scales.json").read_text())

    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        calibrate(tmp_path / "pipe")
        assert json.load(pipe) == scales


def test_a_write_that_fails_keeps_the_older_scales(build_folder, tiny, text, tmp_path):
    path = tmp_path / "scales.json"

    def calibrate(context, before_start=None):
        command = [build_folder / "samovar", "calibrate", "-m", tiny, "-f", text, "-c", context, "--chunks", "1"]
        return subprocess.run([*command, "-o", path], capture_output=True, text=True, preexec_fn=before_start)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    assert "Make room" in calibrate("8", limit_file_size).stderr
    assert list(tmp_path.iterdir()) == []
    calibrate("8")
    older = path.read_text()
    path.chmod(0o640)
    assert calibrate("400", limit_file_size).returncode == 1
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], older)
    calibrate("400")
    assert json.loads(path.read_text()) != json.loads(older)
    assert path.stat().st_mode & 0o777 == 0o640


def test_scales_rescue_an_fp8_cache_from_large_values(ask, samovar, tiny, text, windows, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "model")
    weights = load_file(tiny / "model.safetensors")
    for layer in range(2):
        weights[f"model.layers.{layer}.self_attn.v_proj.weight"] *= 4000
        weights[f"model.layers.{layer}.self_attn.o_proj.weight"] /= 4000
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    reading = ["-f", text, "-c", 400, "--chunks", 1]

    def divergence(model, *more):
        return ask("eval", "kl", "-m", model, *reading, *FP8, *more)["mean_kl"]

    samovar("calibrate", "-m", folder, *reading, "-o", tmp_path / "scales.json")
    scales = json.loads((tmp_path / "scales.json").read_text())
    cache = transformers.AutoModelForCausalLM.from_pretrained(folder)(torch.tensor(windows[:1])).past_key_values
    for side in ("keys", "values"):
        assert scales[side] == pytest.approx(
            [getattr(x, side).abs().max().item() / 224 for x in cache.layers], rel=0.01
        )
    calibrated = divergence(folder, "--cache-scales", tmp_path / "scales.json")
    assert calibrated < divergence(folder) / 10
    assert divergence(folder, "--cache-f16-layers", "0-1") == 0

    def add_scales(writer):
        for layer in range(2):
            writer.add_tensor(f"blk.{layer}.attn_k.k_scale", np.float32([scales["keys"][layer]]))
            writer.add_tensor(f"blk.{layer}.attn_v.v_scale", np.float32([scales["values"][layer]]))

    assert divergence(convert_to_gguf(folder, tmp_path / "m.gguf", extra=add_scales)) == calibrated
    for layer, (keys, values) in enumerate([("k_scale", "v_scale"), ("k_proj.k_scale", "v_proj.v_scale")]):
        weights[f"model.layers.{layer}.self_attn.{keys}"] = np.array(scales["keys"][layer], np.float32)
        weights[f"model.layers.{layer}.self_attn.{values}"] = np.float32([scales["values"][layer]])
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert divergence(folder) == calibrated
