"""A model's files are overwritten, truncated or replaced while it runs."""

import os
import random
import shutil
import subprocess
from itertools import islice

import pytest
from support.disk_cache import ask
from support.serving import PATIENCE, events_of

ENDLESS = {"prompt": "abc", "seed": 1, "ignore_eos": True, "max_tokens": 60000, "stream": True, "logprobs": 1}


def cut(path):
    os.truncate(path, 0)


def scramble(path):
    """Overwrites the last three quarters of the file in place with random bytes. The header stays intact."""
    with open(path, "r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(size // 4)
        file.write(random.Random(1).randbytes(size - size // 4))


def copy_of(model, folder):
    """Copies the model into `folder`. Returns the copy's path, and the path of its weights file."""
    if model.is_dir():
        return shutil.copytree(model, folder / "model"), folder / "model/model.safetensors"
    return shutil.copy(model, folder / "model.gguf"), folder / "model.gguf"


def choices_in(events):
    return [event["choices"] for event in events]


def stream_across(server, change, count=None):
    """Streams an endless reply, and calls `change` after its first event. Returns that event and `count` more."""
    with server.open("/v1/completions", ENDLESS) as response:
        events = events_of(response)
        first = next(events)
        change()
        return [first, *islice(events, count)]


def undisturbed(server, count):
    return choices_in(stream_across(server, lambda: None, count - 1))


@pytest.mark.parametrize("change", [cut, scramble])
@pytest.mark.parametrize(
    ("family", "flags"),
    [("dense", []), ("dense", ["--no-repack"]), ("dense", ["--backend", "reference"]), ("qwen3moe", ["--no-repack"])],
)
def test_a_reply_is_right_up_to_an_error(change, family, flags, serve, small_model, tmp_path):
    original = small_model(family)
    model, weights = copy_of(original, tmp_path)
    server = serve("-m", model, "-t", 1, "-c", 65536, *flags)
    *events, last = stream_across(server, lambda: change(weights))
    assert "has been overwritten or cut" in last["error"]["message"]
    shutil.copy(original / weights.name if original.is_dir() else original, weights)
    assert choices_in(events) == undisturbed(server, len(events))


def test_a_reply_goes_on_if_the_file_is_replaced_by_renaming(serve, small_model, tmp_path):
    model, _ = copy_of(small_model(), tmp_path)
    server = serve("-m", model, "-t", 1, "-c", 65536, "--no-repack")
    expected = undisturbed(server, 300)
    newer = shutil.copy(small_model(seed=2), tmp_path / "newer.gguf")
    assert choices_in(stream_across(server, lambda: os.rename(newer, model), 299)) == expected
    assert undisturbed(server, 300) == expected and "Unloading" not in server.log


def test_a_reply_goes_on_if_it_needs_nothing_from_the_file(serve, tmp_path):
    from support.checkpoints import save_tiny

    save_tiny("llama", tmp_path / "tied", tie_word_embeddings=True, max_position_embeddings=65536)
    server = serve("-m", tmp_path / "tied", "-t", 1, "-c", 65536)
    expected = undisturbed(server, 300)
    assert choices_in(stream_across(server, lambda: cut(tmp_path / "tied/model.safetensors"), 299)) == expected


@pytest.mark.parametrize("change", [cut, scramble])
def test_a_draft_model_that_changes_leaves_the_reply_as_it_is(change, serve, small_model, tmp_path):
    draft, _ = copy_of(small_model(), tmp_path)
    server = serve("-m", small_model(), "-md", draft, "--no-lookup", "-t", 1, "-c", 65536)
    expected = undisturbed(server, 300)
    assert choices_in(stream_across(server, lambda: change(draft), 299)) == expected


def test_a_copy_that_keeps_the_size_and_the_time_is_noticed(serve, serve_small, small_model, tmp_path):
    model, _ = copy_of(small_model(), tmp_path)
    os.utime(model, (1, 1))
    server = serve("-m", model, "-t", 1, "-c", 4096)
    ask(server, 1)
    shutil.copy(small_model(seed=2), model)
    os.utime(model, (1, 1))
    assert ask(server, 1)["choices"] == ask(serve_small(seed=2), 1)["choices"]


def test_a_file_that_is_half_overwritten_gives_no_answer(serve, serve_small, small_model, tmp_path):
    model, _ = copy_of(small_model(), tmp_path)
    server = serve("-m", model, "-t", 1, "-c", 4096)
    newer = small_model(seed=2).read_bytes()
    with open(model, "r+b", buffering=0) as file:
        file.write(newer[: len(newer) // 2])
        assert "still being written" in server.chat(status=503)["error"]["message"]
        file.write(newer[len(newer) // 2 :])
    assert ask(server, 1)["choices"] == ask(serve_small(seed=2), 1)["choices"]


@pytest.mark.parametrize("change", [cut, scramble])
def test_a_change_between_opening_and_loading_is_refused(change, build_folder, small_model, tmp_path):
    """The draft model's tokenizer is a named pipe, which pauses the program after it has opened the main model."""
    model, weights = copy_of(small_model("llama"), tmp_path)
    pipe = shutil.copytree(model, tmp_path / "draft") / "tokenizer.json"
    pipe.unlink()
    os.mkfifo(pipe)
    command = [build_folder / "samovar", "run", "-m", model, "-md", pipe.parent, "-p", "a", "-n", "1", "-c", "512"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        with open(pipe, "w") as tokenizer:
            change(weights)
            tokenizer.write((model / "tokenizer.json").read_text())
        assert "has been overwritten or cut" in process.stderr.read() and process.wait(PATIENCE) == 1


def test_the_terminal_ends_with_an_error(build_folder, small_model, tmp_path):
    model, _ = copy_of(small_model(), tmp_path)
    command = [build_folder / "samovar", "run", "-m", model, "-p", "abc", "--ignore-eos", "-c", "65536", "-t", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        cut(model)
        assert b"has been overwritten or cut" in process.communicate(timeout=PATIENCE)[1] and process.returncode == 1
