"""What people paste after -hf leads to the file that they mean, and to the same file again without the network."""

from pathlib import Path

import huggingface_hub
import pytest
from hub.tiny_models import gguf

DYNAMIC = ["m-UD-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf", "m-Q8_0.gguf"]
DRAFTS = ["MTP/mtp-m-Q8_0.gguf", "eagle3-m-Q8_0.gguf"]
FILE = "m-Q4_K_M.gguf"


@pytest.mark.parametrize(
    ("files", "name", "meant"),
    [
        (DYNAMIC, "o/r", "m-UD-Q4_K_M.gguf"),
        (DYNAMIC, "o/r:Q4_K_M", "m-UD-Q4_K_M.gguf"),
        (DYNAMIC, "o/r:Q4_K_XL", "m-UD-Q4_K_XL.gguf"),
        (DYNAMIC + DRAFTS, "o/r:Q8_0", "m-Q8_0.gguf"),
        (["m-Q4_K_M-00001-of-00001.gguf", FILE], "o/r", FILE),
        (["m.i1-Q4_K_M.gguf", "m.i1-Q6_K.gguf"], "o/r:i1-Q6_K", "m.i1-Q6_K.gguf"),
        (["m-F16.gguf", "m-Q8_0.gguf"], "o/r", "m-Q8_0.gguf"),
        (["m-mxfp4.gguf", *DRAFTS], "o/r", "m-mxfp4.gguf"),
        (DYNAMIC, "hf.co/o/r:latest", "m-UD-Q4_K_M.gguf"),
        (DYNAMIC, "https://huggingface.co/o/r/tree/main", "m-UD-Q4_K_M.gguf"),
        (DYNAMIC, "https://huggingface.co/o/r/resolve/main/m-Q8_0.gguf?download=true", "m-Q8_0.gguf"),
        (DYNAMIC, "{mirror}/o/r/blob/main/m-Q8_0.gguf", "m-Q8_0.gguf"),
    ],
)
def test_a_name_picks_the_file_that_is_meant(hub, client, files, name, meant):
    commit = hub.publish("o/r", {file: gguf(seed) for seed, file in enumerate(files)})
    name = name.format(mirror=hub.url)
    path = client("find", name)
    assert Path(path) == client.cache / "models--o--r/snapshots" / commit / meant
    hub.requests.clear()
    assert (client("find", name), hub.requests) == (path, [])


@pytest.mark.parametrize(
    ("files", "name", "meant"),
    [
        ([FILE, "mtp-m-BF16.gguf", "mtp-m-Q8_0.gguf", "eagle3-m-Q4_K_M.gguf"], "o/r", "mtp-m-Q8_0.gguf"),
        ([*DYNAMIC, "mtp-m-Q4_0.gguf", "mtp-m-Q4_K_XL.gguf"], "o/r:Q4_K_XL", "mtp-m-Q4_K_XL.gguf"),
        (DYNAMIC + DRAFTS, "o/r", "MTP/mtp-m-Q8_0.gguf"),
        (["a/m-Q8_0.gguf", "a/mtp-m-F16.gguf", "b/mtp-m-Q8_0.gguf", "mtp-m-Q8_0.gguf"], "o/r", "a/mtp-m-F16.gguf"),
        (DYNAMIC, "o/r", None),
    ],
)
def test_a_prediction_block_is_the_one_nearest_to_the_model(hub, client, files, name, meant):
    commit = hub.publish("o/r", {file: gguf(seed) for seed, file in enumerate(files)})
    path, model = client("mtp", name), client("find", name)
    assert path == (str(client.cache / "models--o--r/snapshots" / commit / meant) if meant else "")
    assert len(client.blobs()) == (2 if meant else 1)
    hub.requests.clear()
    assert (client("mtp", name), client("find", name), hub.requests) == (path, model, [])


def test_offline_a_missing_prediction_block_is_only_a_warning(hub, client):
    hub.publish("o/r", {file: gguf(seed) for seed, file in enumerate(DYNAMIC + DRAFTS)})
    client("find", "o/r")
    assert client("mtp", "o/r", HF_HUB_OFFLINE=1) == "" and "No mtp-*.gguf file of o/r is cached" in client.log


def test_rm_understands_a_quant_as_a_download_does(hub, client):
    hub.publish("o/r", {file: gguf(seed) for seed, file in enumerate(DYNAMIC)})
    for quant in ("Q4_K_M", "Q4_K_XL", "Q8_0"):
        client("pull", f"o/r:{quant}")
    client("rm", "o/r:Q4_K_XL")
    client("rm", "o/r:latest")
    assert client.states() == {"o/r:Q8_0": "ready"}


@pytest.mark.parametrize("revision", ["v1", "refs/pr/3", "its commit"])
def test_a_revision_is_kept_apart_from_the_main_branch(hub, client, revision):
    commit = hub.publish("o/r", {FILE: gguf(1)}, revision)
    revision = commit if revision == "its commit" else revision
    hub.publish("o/r", {FILE: gguf(2)})
    pinned = client("find", f"o/r@{revision}")
    assert Path(pinned).read_bytes() == gguf(1)
    assert huggingface_hub.try_to_load_from_cache("o/r", FILE, client.cache, revision) == pinned
    assert huggingface_hub.scan_cache_dir(client.cache).warnings == []

    assert Path(client("find", "o/r")).read_bytes() == gguf(2)
    assert client("find", f"o/r:Q4_K_M@{revision}", HF_HUB_OFFLINE=1) == pinned
    assert client.states() == {"o/r:Q4_K_M": "ready", f"o/r@{revision}:Q4_K_M": "ready"}
    assert int(client("rm", f"o/r@{revision}")) == len(gguf())
    assert client.states() == {"o/r:Q4_K_M": "ready"}


def test_an_older_state_of_a_branch_is_never_mistaken_for_main(hub, client):
    hub.publish("o/r", {FILE: gguf(0)})
    for seed in (1, 2):
        hub.publish("o/r", {FILE: gguf(seed)}, "dev")
        assert Path(client("pull", "o/r@dev")).read_bytes() == gguf(seed)
    assert Path(client("find", "o/r")).read_bytes() == gguf(0)
