"""A model comes with its projector, or with its image processor's settings."""

import json
from pathlib import Path

import pytest
from hub.other_programs import as_flat_llama_cpp, as_llama_cpp, as_lm_studio, write
from hub.tiny_models import files_in, folder, gguf

PROJECTOR = gguf(9, "clip")
FILES = {"m-Q4_K_M.gguf": gguf(1), "m-Q8_0.gguf": gguf(2), "mmproj-F16.gguf": PROJECTOR}
SETTINGS = {"preprocessor_config.json": b'{"size": 1}', "processor_config.json": b'{"image_seq_len": 2}'}


@pytest.mark.parametrize("command", ["see", "pull-all"])
def test_the_projector_is_downloaded_once_and_found_without_the_network(hub, client, command):
    hub.publish("o/r", FILES)
    projector = Path(client(command, "o/r"))
    assert files_in(projector.parent) == {name: FILES[name] for name in ("m-Q4_K_M.gguf", "mmproj-F16.gguf")}
    assert client("see", "o/r:Q8_0") == str(projector)
    assert hub.bytes_sent("mmproj-F16.gguf") == len(PROJECTOR)
    hub.requests.clear()
    assert client("see", "o/r") == client("projector", projector.with_name("m-Q8_0.gguf")) == str(projector)
    assert (hub.requests, client.log) == ([], "")


@pytest.mark.parametrize(
    ("model", "offered", "chosen"),
    [
        ("m-Q4_K_M.gguf", ["mmproj-F32.gguf", "mmproj-F16.gguf", "mmproj-BF16.gguf"], "mmproj-BF16.gguf"),
        ("m-Q4_K_M.gguf", ["mmproj-m-f16.gguf", "mmproj-m-Q8_0.gguf"], "mmproj-m-Q8_0.gguf"),
        ("m-BF16.gguf", ["m.mmproj-Q8_0.gguf", "m.mmproj-f16.gguf"], "m.mmproj-f16.gguf"),
        ("a/m-Q8_0.gguf", ["mmproj-Q8_0.gguf", "a/mmproj-F32.gguf"], "a/mmproj-F32.gguf"),
        ("a/m-Q8_0.gguf", ["b/mmproj-Q8_0.gguf", "mmproj-F32.gguf"], "mmproj-F32.gguf"),
    ],
)
def test_the_nearest_folder_wins_and_then_the_nearest_quant(hub, client, model, offered, chosen):
    commit = hub.publish("o/r", {model: gguf()} | dict.fromkeys(offered, PROJECTOR))
    assert client("see", "o/r").endswith(f"{commit}/{chosen}")


def test_a_model_without_a_projector_needs_no_network(hub, client):
    hub.publish("o/r", {"m-Q8_0.gguf": gguf(), "other/mmproj-F16.gguf": PROJECTOR})
    assert client("pull-all", "o/r") == ""
    hub.requests.clear()
    assert (client("see", "o/r"), client.log, hub.requests) == ("", "", [])


def test_an_earlier_download_gets_the_projector_of_its_own_commit(hub, client):
    hub.publish("o/r", FILES)
    model = Path(client("find", "o/r"))
    assert client("see", "o/r", HF_HUB_OFFLINE=1) == ""
    assert "o/r runs without pictures, because its projector could not be downloaded. Offline" in client.log
    hub.publish("o/r", FILES | {"mmproj-F16.gguf": gguf(10, "clip")})
    projector = Path(client("see", "o/r"))
    assert (projector.parent, projector.read_bytes()) == (model.parent, PROJECTOR)
    assert client.states() == {"o/r:Q4_K_M": "ready"}


def test_a_projector_that_fails_stops_a_pull_but_not_the_model(hub, client):
    hub.publish("o/r", FILES | {"mmproj-F16.gguf": b"no GGUF file at all"})
    assert client("see", "o/r") == ""
    assert "runs without pictures" in client.log and "mmproj-F16.gguf" in client.log
    assert "mmproj-F16.gguf" in client.error("pull-all", "o/r")


def test_pull_repairs_a_projector(hub, client):
    hub.publish("o/r", FILES)
    projector = Path(client("see", "o/r"))
    projector.write_bytes(gguf(10, "clip"))
    assert Path(client("pull-all", "o/r")).read_bytes() == PROJECTOR


def test_a_projector_counts_towards_each_quant_and_goes_with_the_last(hub, client):
    hub.publish("o/r", FILES)
    projector = Path(client("see", "o/r"))
    client("see", "o/r:Q8_0")
    both = len(gguf()) + len(PROJECTOR)
    assert [int(line.split("\t")[2]) for line in client("list").splitlines()] == [both, both]
    assert int(client("rm", "o/r:Q8_0")) == len(gguf()) and projector.exists()
    assert int(client("rm", "o/r:Q4_K_M")) >= both
    assert not (client.cache / "models--o--r").exists()


@pytest.mark.parametrize("download_elsewhere", [as_llama_cpp, as_flat_llama_cpp, as_lm_studio])
def test_the_projector_of_another_program(hub, client, download_elsewhere):
    model, _, projector = download_elsewhere(client, FILES)
    manifest = {"ggufFile": {"rfilename": "m-Q4_K_M.gguf"}, "mmprojFile": {"rfilename": "mmproj-F16.gguf"}}
    write(client.home / ".cache/llama.cpp/manifest=o=r=latest.json", json.dumps(manifest).encode())
    assert client("see", "o/r") == client("projector", model) == str(projector)
    assert hub.requests == []

    projector.unlink()
    hub.publish("o/r", FILES)
    assert client("see", "o/r") == ""
    own = client("pull-all", "o/r")
    assert Path(own).is_relative_to(client.cache) and hub.bytes_sent() == len(PROJECTOR)
    assert client("see", "o/r", HF_HUB_OFFLINE=1) == own


def test_a_projector_in_any_other_folder_is_taken_only_on_request(client):
    model, _, projector = (write(client.home / "models" / name, content) for name, content in FILES.items())
    write(model.with_name("._mmproj-Q4_K_M.gguf"), b"from a Mac")
    assert client("projector", model) == ""
    assert client("beside", model) == str(projector)


def test_safetensors_come_with_the_settings_of_their_processor(hub, client):
    wanted = folder() | SETTINGS | {"chat_template.json": b"{}"}
    hub.publish("o/r", wanted | {"mmproj-F16.gguf": PROJECTOR})
    snapshot = Path(client("find", "o/r"))
    assert files_in(snapshot) == wanted

    for name in SETTINGS:
        (snapshot / name).resolve().unlink()
        (snapshot / name).unlink()
    assert client("find", "o/r", HF_HUB_OFFLINE=1) == str(snapshot)
    assert client.states() == {"o/r": "ready"}
    assert client("see", "o/r") == ""
    assert files_in(snapshot) == wanted
