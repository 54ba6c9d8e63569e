"""What llama.cpp and LM Studio have downloaded is used in place, and never changed."""

import shutil
from pathlib import Path

import pytest
from hub.other_programs import as_flat_llama_cpp, as_llama_cpp, as_lm_studio, write
from hub.tiny_models import files_in, gguf

SHARDS = {f"Q8_0/m-Q8_0-0000{shard + 1}-of-00002.gguf": gguf(shard=shard, shards=2) for shard in (0, 1)}
DYNAMIC = {"m-UD-Q4_K_M.gguf": gguf(1)}


@pytest.fixture(params=[as_llama_cpp, as_flat_llama_cpp, as_lm_studio])
def download_elsewhere(request, client):
    return lambda files: request.param(client, files)


def test_a_download_is_found_without_the_network_and_left_alone(hub, client, download_elsewhere):
    first, _ = download_elsewhere(SHARDS)
    before = files_in(client.home)
    assert client("find", "o/r:q8_0") == str(first)
    assert client("find", "o/r", HF_HUB_OFFLINE=1) == str(first)
    assert client.states() == {"o/r:Q8_0": "ready"}
    assert "leaves alone" in client.error("rm", "o/r:Q8_0")
    assert (hub.requests, files_in(client.home)) == ([], before)


def test_the_hub_resolves_an_inexact_name_and_sends_no_weights(hub, client, download_elsewhere):
    [copy] = download_elsewhere(DYNAMIC)
    hub.publish("o/r", DYNAMIC | SHARDS)
    assert client("find", "o/r") == client("pull", "o/r") == str(copy)
    assert hub.bytes_sent() == 0
    hub.publish("o/r", DYNAMIC | {"m-Q4_K_M.gguf": gguf(2)})
    assert Path(client("find", "o/r:Q4_K_M")).read_bytes() == gguf(2)


def test_pull_ignores_an_outdated_copy(hub, client, download_elsewhere):
    [copy] = download_elsewhere(DYNAMIC)
    hub.publish("o/r", {"m-UD-Q4_K_M.gguf": gguf(2)})
    client("pull", "o/r")
    assert (Path(client("find", "o/r")).read_bytes(), copy.read_bytes()) == (gguf(2), gguf(1))


def test_a_model_that_lacks_a_shard_is_downloaded(hub, client, download_elsewhere):
    download_elsewhere(SHARDS)[1].unlink()
    hub.publish("o/r", SHARDS)
    assert Path(client("find", "o/r:Q8_0")).is_relative_to(client.cache)


def test_a_flat_name_is_not_taken_for_a_shorter_repository(hub, client):
    [copy] = as_flat_llama_cpp(client, {"m-Q8_0.gguf": gguf()})
    copy.rename(copy.with_name("o_r_v2_m-Q8_0.gguf"))
    write(copy.with_name("manifest=o=other=latest.json"), b"cut off")
    assert "offline" in client.error("find", "o/r:Q8_0", HF_HUB_OFFLINE=1)


def test_llama_cache_does_not_move_or_double_the_cache(hub, client):
    hub.publish("o/r", DYNAMIC)
    path = client("pull", "o/r", LLAMA_CACHE=client.home / "llama")
    assert Path(path).is_relative_to(client.cache)
    assert len(client("list", LLAMA_CACHE=client.cache).splitlines()) == 1
    shutil.move(client.cache, client.home / "llama")
    assert Path(client("find", "o/r:UD-Q4_K_M", LLAMA_CACHE=client.home / "llama")).is_relative_to(
        client.home / "llama"
    )
