"""The whole program against the mock hub: a model sees through the projector that comes with it."""

import shutil

import pytest
from support.converted import fixture
from support.picture_files import noise
from support.serving import Server
from support.vision_models import mmproj_fixture

PROJECTOR = "mmproj-F16.gguf"


@pytest.fixture
def program(hub, client, build_folder):
    hub.publish("o/r", {"m.gguf": fixture("qwen3vl").read_bytes(), PROJECTOR: mmproj_fixture("qwen3vl").read_bytes()})
    client.program = build_folder / "samovar"
    client.environment |= {"HF_HUB_CACHE": str(client.cache), "HF_HUB_OFFLINE": "0", "VK_ICD_FILENAMES": "none.json"}
    return client


def seeing_models(program, *words):
    server = Server(program.program, [*words, "-t", 1, "-c", 512], program.home / "log", program.environment)
    models = server.ask("/v1/models")["data"]
    server.stop()
    return [model["id"] for model in models if "image" in model["architecture"]["input_modalities"]]


def test_hf_fetches_the_projector_unless_it_is_unwanted_or_named(hub, program):
    assert seeing_models(program, "-hf", "o/r", "--no-mmproj") == []
    assert seeing_models(program, "-hf", "o/r", "--mmproj", mmproj_fixture("qwen3vl")) == ["o/r"]
    program("info", "-hf", "o/r")
    assert hub.bytes_sent(PROJECTOR) == 0
    assert seeing_models(program, "-hf", "o/r") == ["o/r"]


def test_pull_may_leave_it_out_and_run_fetches_it_only_for_a_picture(hub, program):
    program("pull", "o/r", "--no-mmproj")
    words = ["run", "-hf", "o/r", "-p", "a", "-n", "1"]
    program(*words)
    assert hub.bytes_sent(PROJECTOR) == 0
    noise().save(program.home / "a.png")
    program(*words, "--image", program.home / "a.png", "--image-max-tokens", "16")
    assert hub.bytes_sent(PROJECTOR) == mmproj_fixture("qwen3vl").stat().st_size


def test_a_pulled_model_sees_by_any_of_its_names(hub, program):
    path = program("pull", "o/r")
    hub.requests.clear()
    for words in (["-hf", "o/r", "--offline"], ["-m", path], ["--models-dir", program.cache], []):
        assert len(seeing_models(program, *words)) == 1, words
    assert hub.requests == []


def test_in_a_folder_of_models_only_one_with_its_own_subfolder_gets_a_projector(program):
    models = program.home / "models"
    for name in ("loose.gguf", "own/m.gguf", "shared/a.gguf", "shared/b.gguf"):
        (models / name).parent.mkdir(exist_ok=True)
        shutil.copy(fixture("qwen3vl"), models / name)
        shutil.copy(mmproj_fixture("qwen3vl"), (models / name).with_name(PROJECTOR))
    assert seeing_models(program, "--models-dir", models) == ["own"]
    assert seeing_models(program, "--models-dir", models, "--no-mmproj") == []
