"""A converted file's metadata and record of its source, and that it is written atomically."""

import hashlib
import json
import os
import resource
import shutil
import signal
import subprocess
import time

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file
from support.checkpoints import CHATML, convert_to_gguf, save_tiny
from support.families import variant
from support.serving import eventually


def metadata_of(path):
    return {key: field.contents() for key, field in gguf.GGUFReader(path).fields.items() if key[:5] != "GGUF."}


def tensors_of(path):
    return {tensor.name: (tensor.tensor_type, tensor.data.tobytes()) for tensor in gguf.GGUFReader(path).tensors}


def recorded_digests(metadata):
    return dict(zip(metadata["samovar.source.files"], metadata["samovar.source.sha256"], strict=True))


def digests_of(paths):
    return {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def test_a_folders_files_template_and_sampling_are_recorded(convert, tmp_path):
    folder = tmp_path / "models--someone--tiny-1/snapshots/0123"
    save_tiny("llama", folder, shard_size="300KB")
    (folder / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 0.5, "top_k": 7}))
    metadata = metadata_of(convert(folder, "q8_0"))
    assert metadata["samovar.source.name"] == "someone/tiny-1"
    assert recorded_digests(metadata) == digests_of(path for path in folder.iterdir() if "index" not in path.name)
    assert metadata["general.file_type"] == gguf.LlamaFileType.MOSTLY_Q8_0
    assert metadata["tokenizer.chat_template"] == CHATML
    assert (metadata["general.sampling.temp"], metadata["general.sampling.top_k"]) == (0.5, 7)


def test_shards_become_one_file_with_their_metadata(convert, tiny, tmp_path):
    def add_own_keys(writer):
        writer.add_uint16("someone.narrow", 7)
        writer.add_array("someone.list", [0.5, 1.5])

    first = convert_to_gguf(tiny, tmp_path / "part.gguf", split_tensors=9, extra=add_own_keys)
    shards = sorted(tmp_path.glob("part-*"))
    model = convert(first)
    metadata = metadata_of(model)
    assert recorded_digests(metadata) == digests_of(shards)
    assert [key for key, value in metadata_of(first).items() if metadata.get(key) != value] == [
        key for key in metadata_of(first) if key.startswith("split.")
    ]
    assert gguf.GGUFReader(model).fields["someone.narrow"].types == [gguf.GGUFValueType.UINT16]
    assert tensors_of(model) == {name: tensor for shard in shards for name, tensor in tensors_of(shard).items()}


def test_the_tensors_are_those_that_the_gguf_package_writes(convert, tiny, tiny_gguf):
    assert tensors_of(convert(tiny)) == tensors_of(tiny_gguf)


@pytest.mark.parametrize(
    ("case", "key", "flags"),
    [
        (variant("gemma4 31b"), "gemma4.attention.sliding_window_pattern", [True, False] * 2),
        (
            variant("qwen35", layer_types=["linear_attention", "full_attention", "full_attention", "linear_attention"]),
            "qwen35.attention.recurrent_layers",
            [True, False, False, True],
        ),
    ],
)
def test_a_pattern_of_layers_is_a_list_of_flags(case, key, flags, convert, tmp_path):
    save_tiny(case[0], tmp_path, **case[1])
    field = gguf.GGUFReader(convert(tmp_path)).fields[key]
    assert (field.types, field.contents()) == ([gguf.GGUFValueType.ARRAY, gguf.GGUFValueType.BOOL], flags)


def test_a_file_is_replaced_only_with_force_and_never_its_own_source(samovar, tiny, tmp_path):
    path = tmp_path / "m.gguf"
    path.write_text("precious")
    words = ["convert", "-o", path, "--type", "f16"]
    assert "Add --force" in samovar(*words, "-m", tiny, check=False).stderr
    assert path.read_text() == "precious"
    samovar(*words, "-m", tiny, "--force")
    converted = path.read_bytes()
    assert converted.startswith(b"GGUF")
    assert "is the source" in samovar(*words, "-m", path, "--force", check=False).stderr
    assert path.read_bytes() == converted
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--type", "f16"], "-o FILE.gguf"),
        (["-o", "{}/m.gguf"], "--type"),
        (["-o", "{}/m.gguf", "--type", "q3_k_s"], "q4_k_m"),
        (["-o", "{}/absent/m.gguf", "--type", "f16"], "There is no folder"),
        (["-o", "{}", "--type", "f16", "--force"], "is not a regular file"),
        (["-o", "{}/m-00001-of-00002.gguf", "--type", "f16"], "would be taken for"),
    ],
)
def test_bad_flags_are_refused(words, complaint, samovar, tiny, tmp_path):
    result = samovar("convert", "-m", tiny, *(word.format(tmp_path) for word in words), check=False)
    assert result.returncode == 1
    assert complaint in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("weight", "file_type", "complaint"),
    [(np.nan, "f32", "holds a NaN"), (-np.inf, "f8_e4m3", "an infinity"), (1e6, "f16", "Use --type bf16")],
)
def test_a_weight_that_cannot_be_stored_is_refused(weight, file_type, complaint, refusal, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "folder")
    tensors = load_file(folder / "model.safetensors")
    tensors["model.layers.1.mlp.up_proj.weight"][5, 7] = weight
    save_file(tensors, folder / "model.safetensors")
    message = refusal(folder, file_type)
    assert complaint in message
    assert "model.layers.1.mlp.up_proj.weight" in message


def test_an_unknown_family_and_a_missing_tokenizer_are_refused(refusal, tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / "folder")
    (folder / "tokenizer.json").unlink()
    assert "has no tokenizer.json" in refusal(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": "falcon"}))
    assert "'falcon'" in refusal(folder)


def test_a_write_that_fails_leaves_nothing(build_folder, tiny, tmp_path):
    command = [build_folder / "samovar", "convert", "-m", tiny, "-o", tmp_path / "m.gguf", "--type", "f32"]

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert result.returncode == 1
    assert "Make room" in result.stderr
    assert list(tmp_path.iterdir()) == []


def stop_while_writing(process, folder):
    """Leaves the process stopped while its partial file has data. Returns False if it exits before that is seen."""
    while True:
        os.kill(process.pid, signal.SIGSTOP)
        _, status = os.waitpid(process.pid, os.WUNTRACED)
        if not os.WIFSTOPPED(status):
            assert status == 0
            return False
        if any(file.stat().st_size for file in folder.glob("*.partial")):
            return True
        os.kill(process.pid, signal.SIGCONT)
        time.sleep(0.01)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interruption_keeps_the_old_file(ending, build_folder, smollm2, tmp_path):
    path = tmp_path / "m.gguf"
    command = [build_folder / "samovar", "convert", "-m", smollm2, "-o", path, "--type", "q4_k_m", "--force", "-t", "1"]

    def interrupt():
        path.write_text("old")
        with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
            if stop_while_writing(process, tmp_path):
                process.send_signal(ending)
                process.send_signal(signal.SIGCONT)
        return process.returncode

    assert eventually(interrupt) == -ending
    assert path.read_text() == "old"
    assert len(list(tmp_path.glob("*.partial"))) == (ending == signal.SIGKILL)
