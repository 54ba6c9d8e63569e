"""The cache: where it is, what `list` and `rm` make of it, and that huggingface_hub can share it."""

import hashlib
import os
import shutil
from pathlib import Path

import huggingface_hub
import pytest
from hub.mock_hub import checksum
from hub.tiny_models import files_in, folder, gguf, safetensors

QUANTS = {"m-Q4_K_M.gguf": gguf(1), "Q8_0/m-Q8_0.gguf": gguf(2), "copy-Q6_K.gguf": gguf(2)}


def python_download(hub, client, repository, **options):
    return huggingface_hub.snapshot_download(
        repository, cache_dir=client.cache, endpoint=hub.url, token=False, **options
    )


def assert_valid(cache):
    scan = huggingface_hub.scan_cache_dir(cache)
    assert scan.warnings == []
    return {repository.repo_id: set(repository.refs) for repository in scan.repos}


@pytest.mark.parametrize(
    ("variables", "place"),
    [
        (["XDG_CACHE_HOME"], "XDG_CACHE_HOME/huggingface/hub"),
        (["XDG_CACHE_HOME", "HF_HOME"], "HF_HOME/hub"),
        (["XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"], "HF_HUB_CACHE"),
    ],
)
def test_the_most_specific_variable_places_the_cache(hub, client, variables, place):
    commit = hub.publish("o/r", QUANTS)
    path = client("pull", "o/r", **{name: f"~/{name}" for name in variables})
    assert Path(path) == client.home / place / "models--o--r/snapshots" / commit / "m-Q4_K_M.gguf"


def test_python_reads_what_was_pulled(hub, client):
    hub.publish("o/folder", folder(sharded=True))
    hub.publish("o/r", QUANTS)
    snapshot, quant = client("pull", "o/folder"), client("pull", "o/r:Q8_0")
    assert assert_valid(client.cache) == {"o/folder": {"main"}, "o/r": {"main"}}
    assert os.readlink(quant) == "../../../blobs/" + checksum(quant, QUANTS["Q8_0/m-Q8_0.gguf"])
    hub.requests.clear()
    assert huggingface_hub.try_to_load_from_cache("o/r", "Q8_0/m-Q8_0.gguf", cache_dir=client.cache) == quant
    assert python_download(hub, client, "o/folder", local_files_only=True) == snapshot
    assert python_download(hub, client, "o/folder") == snapshot
    assert hub.bytes_sent() == 0


@pytest.mark.parametrize("layout", ["as written", "without listings", "without links"])
def test_what_python_downloaded_starts_without_the_network(hub, client, layout):
    hub.publish("o/folder", folder(sharded=True))
    hub.publish("o/r", QUANTS)
    snapshot = python_download(hub, client, "o/folder", ignore_patterns="README.md")
    quants = python_download(hub, client, "o/r", allow_patterns="Q8_0/*")
    if layout == "without listings":
        for trees in client.cache.glob("*/trees"):
            shutil.rmtree(trees)
    if layout == "without links":
        for link in [path for path in client.cache.rglob("*") if path.is_symlink()]:
            content = link.read_bytes()
            link.unlink()
            link.write_bytes(content)
        for blobs in client.cache.glob("*/blobs"):
            shutil.rmtree(blobs)
    hub.requests.clear()
    assert client("find", "o/folder") == snapshot
    assert client("find", "o/r:q8_0") == f"{quants}/Q8_0/m-Q8_0.gguf"
    assert client.states() == {"o/folder": "ready", "o/r:Q8_0": "ready"}
    assert hub.requests == []
    client("pull", "o/folder")
    assert hub.bytes_sent() == 0
    assert files_in(Path(snapshot)) == folder(sharded=True)


@pytest.mark.parametrize("missing", ["chat_template.jinja", "model-00002-of-00002.safetensors"])
def test_a_partial_snapshot_is_completed(hub, client, missing):
    files = folder(sharded=True)
    hub.publish("o/r", files)
    python_download(hub, client, "o/r", ignore_patterns=missing)
    assert client.states() == {"o/r": "incomplete"}
    hub.requests.clear()
    assert "HF_HUB_OFFLINE" in client.error("find", "o/r", HF_HUB_OFFLINE="True")
    assert hub.requests == []
    assert files_in(Path(client("find", "o/r"))) == files
    assert hub.bytes_sent() == len(files[missing])


def test_a_new_revision_reuses_blobs_and_keeps_other_quants_usable(hub, client):
    hub.publish("o/r", QUANTS)
    client("pull", "o/r")
    old = client("pull", "o/r:Q8_0")
    commit = hub.publish("o/r", QUANTS | {"README.md": b"news"})
    hub.requests.clear()
    assert commit in client("pull", "o/r")
    assert hub.bytes_sent() == 0
    assert client("find", "o/r:Q8_0", HF_HUB_OFFLINE=1) == old
    assert client.states() == {"o/r:Q4_K_M": "ready", "o/r:Q8_0": "ready"}
    client("rm", "o/r:Q4_K_M")
    assert client.states() == {"o/r:Q8_0": "ready"}
    assert len(client.blobs()) == 1


def test_list_gives_names_that_start_their_models(hub, client):
    assert client("list") == ""
    hub.publish("o/both", folder() | QUANTS)
    hub.publish("o/encoder", folder(family="t5"))
    hub.publish("o/tokenizer", folder())
    client("pull", "o/both:safetensors")
    client("pull", "o/both")
    python_download(hub, client, "o/encoder")
    python_download(hub, client, "o/tokenizer", allow_patterns="*.json")
    rows = [line.split("\t") for line in client("list").splitlines()]
    assert [row[:3] for row in rows] == [
        ["o/both:Q4_K_M", "ready", str(len(gguf()))],
        ["o/both:safetensors", "ready", str(sum(map(len, folder().values())))],
        ["o/encoder", "refused", str(sum(map(len, folder(family="t5").values())))],
    ]
    for name, _, _, path in rows[:2]:
        assert client("find", name, HF_HUB_OFFLINE=1) == path


def test_rm_keeps_blobs_that_others_use(hub, client):
    hub.publish("o/r", QUANTS)
    for quant in ("Q4_K_M", "Q8_0", "Q6_K"):
        client("pull", f"o/r:{quant}")
    assert client("rm", "o/r:q8_0") == "0"
    assert client.states() == {"o/r:Q4_K_M": "ready", "o/r:Q6_K": "ready"}
    assert "o/r:Q8_0 is not in the cache" in client.error("rm", "o/r:Q8_0")
    assert client("rm", "o/r:Q6_K") == str(len(gguf()))
    assert assert_valid(client.cache) == {"o/r": {"main"}}
    client("rm", "o/r:Q4_K_M")
    assert assert_valid(client.cache) == {}
    assert "o/r is not in the cache" in client.error("rm", "o/r")


def test_rm_takes_partial_downloads_and_asks_which_of_two(hub, client):
    hub.publish("o/r", {"a-Q8_0.gguf": gguf(1), "b-Q8_0.gguf": gguf(2)})
    kept, link = Path(client("pull", "o/r:a-Q8_0.gguf")), Path(client("pull", "o/r:b-Q8_0.gguf"))
    link.resolve().rename(f"{link.resolve()}.incomplete")
    link.unlink()
    assert "one of: a-Q8_0.gguf, b-Q8_0.gguf" in client.error("rm", "o/r:Q8_0")
    client("rm", "o/r:b-Q8_0.gguf")
    assert client.blobs() == {kept.resolve().name}


def test_rm_frees_the_shared_store_with_its_last_user_and_follows_no_other_link(hub, client):
    stored = client.cache / "blobs/ab" / ("ab" * 32)
    stored.parent.mkdir(parents=True)
    for name in ("o/first", "o/second"):
        hub.publish(name, folder())
        snapshot = Path(client("pull", name))
        blob = (snapshot / "model.safetensors").resolve()
        blob.replace(stored)
        blob.symlink_to(os.path.relpath(stored, blob.parent))
    own = client.home / "own/notes.txt"
    own.parent.mkdir()
    own.write_text("kept")
    (snapshot / "own").symlink_to(own.parent)
    assert int(client("rm", "o/first")) < len(safetensors())
    assert client.states() == {"o/second": "ready"}
    assert int(client("rm", "o/second")) > len(safetensors())
    assert not stored.exists()
    assert own.read_text() == "kept"


def test_a_real_model_comes_from_the_hub(client, smollm2):
    """The fixture skips this where huggingface_hub cannot download the model either."""
    client.environment = {**os.environ, "HF_HUB_CACHE": str(client.cache)}
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        huggingface_hub.model_info(name)
    except Exception as error:  # the fixture may have been served from Python's cache
        pytest.skip(f"the hub is unavailable: {error}")
    snapshot = Path(client("pull", name))
    assert "Checked 272 tensors" in client.log
    for file in ("model.safetensors", "tokenizer.json", "config.json"):
        digests = {hashlib.sha256((place / file).read_bytes()).digest() for place in (snapshot, smollm2)}
        assert len(digests) == 1
    assert client("find", name, HF_HUB_OFFLINE=1) == str(snapshot)
    assert int(client("rm", name)) > 269_000_000
