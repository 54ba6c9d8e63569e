"""When multi-token prediction is on, and what is refused. models/test_prediction.py has its logits."""

import json
import re
import subprocess

import gguf
import pytest
from support.checkpoints import save_tiny
from support.converted import edited, fixture
from support.families import variant
from support.prediction import add_nextn_block, build_assistant, save_model

ON = "Drafting with multi-token prediction."
QWEN, GEMMA = fixture("qwen35"), fixture("gemma4 e2b")
BLOCK, ASSISTANT = fixture("qwen35 mtp"), fixture("gemma4 e2b mtp")


@pytest.fixture
def run(samovar):
    def generate(model, *flags, check=True):
        words = ["run", "-m", model, "-p", "the tea " * 12, "-n", 80, "--seed", 1, "--ignore-eos", *flags]
        return samovar(*words, check=check)

    return generate


@pytest.fixture
def refusal(run):
    def line_of(model, *flags):
        result = run(model, *flags, check=False)
        assert result.returncode == 1
        [line] = result.stderr.splitlines()
        return line

    return line_of


@pytest.fixture
def info(samovar):
    return lambda model, *flags: json.loads(samovar("info", "-m", model, "--json", *flags).stdout)


@pytest.mark.parametrize(("model", "flags"), [(QWEN, []), (QWEN, ["-md", BLOCK]), (GEMMA, ["-md", ASSISTANT])])
def test_it_is_on_by_default_and_changes_no_reply(run, model, flags):
    flags = [*flags, "-c", 128, "--context-shift"]
    predicted, plain = run(model, *flags), run(model, *flags, "--spec-type", "none")
    assert ON in predicted.stderr and ON not in plain.stderr
    assert predicted.stdout == plain.stdout


@pytest.mark.parametrize("flags", [["--no-mtp"], ["--spec-draft-n-max", 0]])
def test_flags_turn_it_off(run, flags):
    assert ON not in run(QWEN, *flags).stderr
    assert "The file of -md is not used" in run(GEMMA, "-md", ASSISTANT, *flags).stderr


def test_a_draft_model_takes_its_place_unless_both_are_asked_for(run):
    assert "The draft model drafts instead" in run(QWEN, "-md", QWEN).stderr
    assert ON in run(QWEN, "-md", QWEN, "--spec-type", "draft-mtp").stderr


def test_a_model_without_a_block_runs_and_says_so_if_one_was_asked_for(run):
    assert "prediction" not in run(GEMMA).stderr
    assert "The model has no block" in run(GEMMA, "--spec-type", "draft-mtp").stderr


def test_a_damaged_block_is_left_out_unless_it_was_asked_for(run, refusal, samovar, tmp_path):
    model = edited(QWEN, tmp_path / "m.gguf", tensors=lambda tensors: tensors.pop("blk.4.nextn.hnorm.weight"))
    assert re.search(r"prediction is off\. .* blk\.4\.nextn\.hnorm", run(model).stderr)
    assert "blk.4.nextn.hnorm" in refusal(model, "--mtp")
    converting = ["convert", "-m", model, "-o", tmp_path / "out.gguf", "--type", "f16"]
    assert "--no-mtp converts it" in samovar(*converting, check=False).stderr
    samovar(*converting, "--no-mtp")


@pytest.mark.parametrize(
    ("model", "flags", "cause"),
    [
        (BLOCK, [], "Give it with -md"),
        (ASSISTANT, [], "Give it with -md"),
        (QWEN, ["-md", ASSISTANT], "for the family gemma4"),
        (fixture("qwen35moe"), ["-md", BLOCK], "for the family qwen35,"),
        (QWEN, ["--mtp", "-sm", "tensor"], "Leave out -sm tensor"),
        (QWEN, ["--spec-draft-p-min", 2], "a probability from 0 to 1"),
    ],
)
def test_what_cannot_work_is_refused(refusal, model, flags, cause):
    assert cause in refusal(model, *flags)


def test_a_block_for_another_shape_is_refused(refusal, small_model, tmp_path):
    assert "4 layers of width 32, and this one has 4 of width 96" in refusal(small_model("qwen35"), "-md", BLOCK)
    assert "the model's width is 96" in refusal(small_model("gemma4 e2b"), "-md", ASSISTANT)
    build_assistant("gemma4 e2b", head_dim=16).save_pretrained(tmp_path)
    assert "no cache of its kind and shape" in refusal(GEMMA, "-md", tmp_path)


def test_clusters_that_do_not_list_each_token_once_are_refused(refusal, tmp_path):
    assistant = build_assistant("gemma4 e2b", has_clusters=True)
    assistant.masked_embedding.token_ordering[7] = -1
    assistant.save_pretrained(tmp_path)
    assert "token_ordering does not list each" in refusal(GEMMA, "-md", tmp_path)


def test_across_ranks_it_is_off_by_default_and_refused_if_asked_for(mpirun, build_folder):
    command = [*mpirun, "-np", "2", build_folder / "samovar", "run", "-m", QWEN, "-p", "a", "-n", "2", "-t", "1"]
    default = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    assert default.returncode == 0 and "Multi-token prediction is off. It does not work" in default.stderr
    asked = subprocess.run([*command, "--mtp"], capture_output=True, text=True, timeout=120)
    assert asked.returncode != 0 and "Leave out mpirun" in asked.stderr


def test_info_counts_the_block_and_shares_the_models_head(info, samovar):
    with_block, without = info(QWEN), info(QWEN, "--no-mtp")
    added = {key: with_block[key] - without[key] for key in ("weights_bytes", "kv_cache_bytes", "scratch_bytes")}
    assert min(added.values()) > 0 and with_block["mtp_bytes"] == sum(added.values())
    assert without["mtp_bytes"] is None
    block = sum(tensor.n_bytes for tensor in gguf.GGUFReader(QWEN).tensors if tensor.name.startswith("blk.4."))
    head = 304 * 32 * 2
    assert block <= added["weights_bytes"] < block + head
    assert "is for multi-token prediction" in samovar("info", "-m", QWEN).stdout


def test_the_block_is_left_out_if_only_the_model_fits(run, info):
    flags = ["-c", 1 << 21]
    with_block, without = info(QWEN, *flags), info(QWEN, *flags, "--no-mtp")
    flags += ["--memory", (with_block["total_bytes"] + without["total_bytes"]) // 2 >> 20]
    assert "The memory has no room for its block" in run(QWEN, *flags).stderr
    assert "but the memory budget is" in run(QWEN, *flags, "--mtp", check=False).stderr


def test_pages_on_disk_are_a_logged_miss_with_another_block_or_none(run, cache_dir, tmp_path):
    def log_of(*flags):
        return run(QWEN, "--cache-dir", cache_dir, "-v", *flags).stderr

    def change(tensors):
        tensors["blk.4.attn_k.weight"] *= 2

    log_of("-md", BLOCK)
    assert "from disk" in log_of("-md", BLOCK)
    for flags in (["--no-mtp"], ["-md", edited(BLOCK, tmp_path / "mtp-other.gguf", tensors=change)]):
        log = log_of(*flags)
        assert "from disk" not in log and "model settings" in log


@pytest.mark.parametrize("is_folder", [True, False])
def test_convert_writes_the_block_as_llama_cpp_does_or_leaves_it_out(samovar, run, is_folder, tmp_path):
    source = save_model("qwen35", tmp_path / "model") if is_folder else QWEN

    def converted(name, *flags):
        samovar("convert", "-m", source, "-o", tmp_path / name, "--type", "f16", *flags)
        return gguf.GGUFReader(tmp_path / name)

    def block_of(file):
        counts = [file.fields.get(f"qwen35.{key}") for key in ("block_count", "nextn_predict_layers")]
        tensors = {tensor.name: tensor.data.tolist() for tensor in file.tensors if tensor.name.startswith("blk.4.")}
        return [count and count.contents() for count in counts], tensors

    assert block_of(converted("kept.gguf")) == block_of(gguf.GGUFReader(QWEN))
    assert block_of(converted("bare.gguf", "--no-mtp")) == ([4, None], {})
    assert run(tmp_path / "bare.gguf").stdout == run(tmp_path / "kept.gguf").stdout


def test_a_list_of_layers_counts_the_block_as_long_as_the_file_has_it(samovar, tmp_path):
    kinds = ["linear_attention", "full_attention", "full_attention", "full_attention"]
    model_type, settings = variant("qwen35", layer_types=kinds)
    save_tiny(model_type, tmp_path / "model", **settings)
    add_nextn_block(tmp_path / "model")
    samovar("convert", "-m", tmp_path / "model", "-o", tmp_path / "kept.gguf", "--type", "f16")
    samovar("convert", "-m", tmp_path / "kept.gguf", "-o", tmp_path / "bare.gguf", "--type", "f16", "--no-mtp")
    for name, layers in {"kept.gguf": 5, "bare.gguf": 4}.items():
        listed = gguf.GGUFReader(tmp_path / name).fields["qwen35.attention.recurrent_layers"].contents()
        assert listed == [True] + [False] * (layers - 1)
