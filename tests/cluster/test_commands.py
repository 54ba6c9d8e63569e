"""The program under mpirun: what it does, what it refuses, and how it ends."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.disk_cache import SCORED, ask, from_disk, is_warm
from support.ranks import ranks_of
from support.serving import CHAT, HELLO, PATIENCE, cached

HERE = Path(__file__).resolve().parent
CONTINUE = ["-p", "abc", "-n", 8, "--temp", 0, "--ignore-eos", "-t", 1]


@pytest.fixture
def spread(mpirun, build_folder, home):
    """spread(words, words, ...) runs one rank for each list of arguments."""

    def run(*ranks, program="samovar", stdin=""):
        command = [word for words in ranks for word in (":", "-np", 1, build_folder / program, *words)]
        command = [*mpirun, *map(str, command[1:])]
        return subprocess.run(command, input=stdin.encode(), capture_output=True, timeout=PATIENCE)

    return run


def refusal(result):
    assert result.returncode != 0
    return next(line for line in result.stderr.decode().splitlines() if "error: " in line)


def test_a_real_model_chats_in_both_modes(spread, smollm2):
    for split in ("layer", "tensor"):
        words = ["chat", "-m", smollm2, "--quant", "q8_0", "--temp", 0, "-n", 16, "-t", 1, "-sm", split]
        result = spread(words, words, stdin="What is the capital of France?\n")
        assert result.returncode == 0 and b"Paris" in result.stdout
        assert (b"layers 0 to 14," if split == "layer" else b"layers 0 to 29,") in result.stderr


def test_bench_names_the_split(spread, tiny):
    words = ["bench", "-m", tiny, "-p", 100, "-n", 4, "-d", "0,70", "-r", 1, "-t", 1, "-ctk", "f16,q8_0", "-o", "json"]
    rows = json.loads(spread(words, words).stdout)
    assert [(row["n_ranks"], row["split_mode"], row["avg_ts"] > 0) for row in rows] == [(2, "layer", True)] * 8


def test_ranks_with_different_models_name_both(spread, small_model):
    ours, theirs = small_model(seed=1), small_model(seed=2)
    line = refusal(spread(["run", "-m", ours, *CONTINUE, "-sm", "tensor"], ["run", "-m", theirs]))
    assert re.search(f"rank 0 on .* has {ours} with the SHA-256 \\w{{64}}, but rank 1 on .* has {theirs} with", line)


def test_ranks_of_different_versions_name_both(spread):
    line = refusal(spread(['[{"version": "old"}]'], ['[{"version": "new"}]'], program="logits_driver"))
    assert re.search(r"rank 0 on \S+ runs old \(protocol \d+\)", line) and re.search(r"rank 1 on \S+ runs new", line)


@pytest.mark.parametrize(
    ("own", "other", "cause"),
    [
        (["-ts", "1,1,1"], [], "3 shares, but there are 2 ranks"),
        (["-ts", "9,1"], [], "none for rank 1"),
        (["-c", 512], ["--memory", 1], "The share of rank 1 on"),
        ([], ["--device", "CUDA0"], "CUDA0"),
        ([], ["--weights-disk", "1K"], "--weights-disk"),
    ],
)
def test_what_cannot_work_is_refused(own, other, cause, spread, tiny):
    assert cause in refusal(spread(["run", "-m", tiny, *CONTINUE, *own], ["run", *other]))


def test_the_context_is_what_fits_on_the_smallest_rank(spread, small_model):
    words = ["run", "-m", small_model("llama"), *CONTINUE, "-ctk", "f32", "-ctv", "f32", "-sm", "tensor"]
    contexts = []
    for memory in (40, 4000):
        log = spread(words, [*words, "--memory", memory]).stderr.decode()
        contexts.append(int(re.search(r"The context is (\d+) tokens", log)[1]))
    assert contexts[0] < contexts[1] == 65536


def test_ranks_can_stay_apart(spread, tiny):
    words = ["run", "-m", tiny, *CONTINUE, "-sm", "none"]
    result = spread(words, words)
    assert result.returncode == 0 and result.stderr.count(b"runs the whole model by itself") == 2


def test_a_cache_that_ranks_cannot_divide_is_reported(spread, small_model):
    words = ["run", "-m", small_model("minicpm3"), *CONTINUE, "-sm", "tensor"]
    assert b"cache 4 heads for the model's 2" in spread(words, words).stderr


def test_gpus_take_only_the_layers_that_fit_beside_the_common_pool(gpu, spread, small_model):
    words = ["run", "-m", small_model("gemma3"), *CONTINUE, "-c", 30000, "-n", 0]
    for mebibytes in (22, 23, 28, 34):
        gpu.set(memory=mebibytes * 2**20)
        result = spread(words, words)
        assert result.returncode == 0, result.stderr.decode()


def test_encoders_embed_as_in_one_process(mpirun, serve_spread, minilm):
    body = {"input": ["Tea is a drink.", "Coal is not. " * 30]}
    vectors = []
    for launcher, flags in [
        ([*mpirun, "-np", "1"], []),
        ([*mpirun, "-np", "3"], []),
        ([*mpirun, "-np", "2"], ["-sm", "tensor"]),
    ]:
        server = serve_spread(launcher, "-m", minilm, "-c", 256, "-ctk", "f32", "-ctv", "f32", *flags)
        vectors.append([row["embedding"] for row in server.ask("/v1/embeddings", body)["data"]])
    assert vectors[1] == vectors[0]
    assert np.abs(np.array(vectors[2]) - vectors[0]).max() < 1e-5


def test_a_single_process_says_that_it_is_one(samovar, tiny):
    assert "no effect" in samovar("run", "-m", tiny, "-p", "a", "-n", 0, "-sm", "tensor").stderr
    assert "There is no GPU" in samovar("run", "-m", tiny, "-p", "a", "-n", 0, "-ts", "1,1").stderr


@pytest.mark.parametrize("split", ["layer", "tensor"])
def test_prefixes_are_reused_from_memory_and_from_the_disk(split, mpirun, serve_spread, small_model, cache_dir):
    def start(*more):
        return serve_spread(
            [*mpirun, "-np", "2"], "-m", small_model("qwen35"), "--cache-dir", cache_dir, "-sm", split, *more
        )

    server = start()
    described = server.ask("/props")["split"]
    assert described["mode"] == split and [rank["weights_bytes"] > 0 for rank in described["ranks"]] == [True, True]
    cold, again = ask(server, 1), ask(server, 1)
    assert cached(again) > 400 and again["choices"] == cold["choices"]
    server.stop()
    server = start()
    restored = ask(server, 1)
    assert is_warm(restored) and restored["choices"] == cold["choices"]
    server.stop()
    server = start("-ts", "3,1")
    assert from_disk(ask(server, 1)) == 0 and "device" in server.log


@pytest.mark.parametrize(("fault", "said"), [(signal.SIGKILL, ""), (signal.SIGSTOP, "has not heard from rank 1")])
def test_the_job_ends_with_a_rank(fault, said, mpirun, serve_spread, small_model):
    server = serve_spread([*mpirun, "-np", "2"], "-m", small_model("llama"), "--rank-timeout", 3)
    stream = server.open(CHAT, SCORED | {"messages": HELLO, "max_tokens": 4000, "stream": True})
    os.kill(ranks_of(server.process)[1], fault)
    assert server.process.wait(PATIENCE) != 0 and said in server.log
    assert b"[DONE]" not in b"".join(iter(lambda: stream.fp.read1(), b""))


def test_a_file_that_is_cut_under_one_rank_fails_the_request_and_not_the_job(
    mpirun, serve_spread, build_folder, small_model, tmp_path
):
    ours, theirs = (shutil.copytree(small_model("llama"), tmp_path / name) for name in ("ours", "theirs"))
    flags = ["-t", "1", "-c", "4096", "--no-repack"]
    leader = [build_folder / "samovar", "serve", "--port", "0", "-m", ours, *flags]
    server = serve_spread([*mpirun, "-np", "1", *leader, ":", "-np", "1"], "-m", theirs, "--no-repack")
    expected = ask(server, 1)["choices"]
    os.truncate(theirs / "model.safetensors", 0)
    assert "file of rank 1" in server.chat(status=500)["error"]["message"]
    shutil.copy(ours / "model.safetensors", theirs)
    assert ask(server, 1)["choices"] == expected


def test_two_machines(mpirun, small_model):
    """The tests of on_two_machines.py, in a network namespace of their own."""
    isolated = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*isolated, "true"]).returncode != 0:
        pytest.skip("this system allows no namespaces")
    command = [*isolated, sys.executable, "-m", "pytest", "-q", HERE / "on_two_machines.py"]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"MODEL": str(small_model("qwen3moe"))}
    )
    assert result.returncode == 0, result.stdout


def test_without_mpi_the_build_has_a_stand_in(tmp_path):
    """The stand-in is the only translation unit that differs without MPI, so only it is compiled."""
    options = ["-G", "Ninja", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"]
    subprocess.run(["cmake", "-S", HERE.parents[1], "-B", tmp_path, *options], check=True, capture_output=True)
    assert "libmpi" not in (tmp_path / "build.ninja").read_text()
    [unit] = [
        unit
        for unit in json.loads((tmp_path / "compile_commands.json").read_text())
        if "samovar_mpi" in unit["command"]
    ]
    assert unit["file"].endswith("absent.cpp")
    subprocess.run(unit["command"], shell=True, cwd=unit["directory"], check=True)
