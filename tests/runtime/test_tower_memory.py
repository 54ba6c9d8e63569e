"""A vision tower's part of the memory budget, and what gives way where the memory is short."""

import json
import shutil

import pytest
from support.converted import fixture
from support.vision_models import mmproj_fixture


@pytest.fixture(scope="module")
def folder(vision_folder, tmp_path_factory):
    """A tiny Qwen3-VL that takes pictures as large as the published one does."""
    copy = shutil.copytree(vision_folder("qwen3vl"), tmp_path_factory.mktemp("large_pictures") / "model")
    settings = json.loads((copy / "preprocessor_config.json").read_text())
    settings["size"]["longest_edge"] = 4096 * 4096
    (copy / "preprocessor_config.json").write_text(json.dumps(settings))
    return copy


@pytest.fixture(scope="module")
def info(samovar, folder):
    def ask(*flags):
        result = samovar("info", "-m", folder, "--json", *flags)
        return json.loads(result.stdout) | {"log": result.stderr}

    return ask


def between(larger, smaller):
    return "--memory", (larger["total_bytes"] + smaller["total_bytes"]) // 2 >> 20


def test_pictures_get_smaller_before_the_tower_is_left_out(info):
    whole, half, quarter = info(), info("--image-max-tokens", 2048), info("--image-max-tokens", 1024)
    assert not whole["log"]
    assert "a picture gets at most 2048 tokens" in info(*between(whole, half))["log"]
    assert "a picture gets at most 1024 tokens" in info(*between(half, quarter))["log"]
    blind = info(*between(quarter, info("--no-mmproj")))
    assert blind["tower"] is None and "The memory has no room for it" in blind["log"]


def test_a_limit_that_the_user_has_set_is_not_lowered(info):
    memory = between(info(), info("--image-max-tokens", 2048))
    assert info(*memory, "--image-max-tokens", 4096)["tower"] is None


def test_a_projector_that_was_asked_for_and_does_not_fit_is_refused(samovar):
    model = ["-m", fixture("qwen3vl"), "--mmproj", mmproj_fixture("qwen3vl")]
    assert "but the memory budget is 100.0 MiB" in samovar("serve", *model, "--memory", 100, check=False).stderr
