"""The sizes that pictures are given and the text around their rows, and what a tower's files are refused for."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from models.test_published_forms import edit_config, edit_weights
from PIL import Image
from support.converted import edited, fixture
from support.vision_models import VISION_MODELS, mmproj_fixture, processor_of

TOWERS = ["smolvlm", "gemma3", "gemma4 e2b", "gemma4 12b", "qwen3vl", "mistral3"]
# Some sides are halfway between two multiples of Qwen's unit.
SIZES = [(1, 1), (20, 28), (36, 12), (48, 48), (49, 16), *np.random.default_rng(1).integers(8, 130, (25, 2)).tolist()]
EXTREME_SIZES = [(1, 1), (1, 5000), (5000, 1), (2, 399), (399, 2)]


@pytest.fixture(scope="module")
def describe(build_folder):
    """describe(model, **job) gives the answer of layout_driver.cpp, or its error as text."""

    def run(model, **job):
        job = {"model": model, "sizes": [], "row_token": "@"} | job
        command = [build_folder / "layout_driver"]
        result = subprocess.run(command, input=json.dumps(job, default=str), capture_output=True, text=True)
        assert result.returncode in (0, 1), result.stderr
        return result.stderr if result.returncode else json.loads(result.stdout)

    return run


@pytest.mark.parametrize(
    ("name", "limits", "preprocessing"),
    [
        *((name, {}, {}) for name in TOWERS),
        ("smolvlm", {"max_rows": 4}, {"do_image_splitting": False}),
        ("gemma4 e2b", {"max_rows": 279}, {"max_soft_tokens": 140}),
        ("gemma4 e2b", {"min_rows": 71}, {"max_soft_tokens": 140}),
        ("qwen3vl", {"min_rows": 20, "max_rows": 90}, {"size": {"shortest_edge": 20 * 64, "longest_edge": 90 * 64}}),
    ],
)
def test_a_picture_becomes_the_text_of_transformers_processor(name, limits, preprocessing, vision_folder, describe):
    folder, tower = vision_folder(name), VISION_MODELS[name].tower
    processor = processor_of(name, folder, **preprocessing)
    ours = describe(folder, sizes=SIZES, row_token=tower.tokens["image_token"], **limits)
    assert ours["marker"] == tower.marker
    for size, layout in zip(SIZES, ours["layouts"], strict=True):
        tokens = processor(text=[tower.marker], images=[[Image.new("RGB", size)]])["input_ids"][0]
        assert tower.marker.replace(ours["placeholder"], layout["text"]) == processor.tokenizer.decode(tokens), size


@pytest.mark.parametrize("name", TOWERS)
@pytest.mark.parametrize("limits", [{}, {"min_rows": 4, "max_rows": 70}])
def test_a_picture_of_an_extreme_shape_fits_the_tower_or_is_refused(name, limits, vision_folder, describe):
    ours = describe(vision_folder(name), sizes=EXTREME_SIZES, **limits)
    patches_in_row = ours["max_patches"] // ours["max_tile_rows"]
    for size, layout in zip(EXTREME_SIZES, ours["layouts"], strict=True):
        if name == "qwen3vl" and 5000 in size:
            assert "over 200 times as long as wide" in layout["error"]
        else:
            assert 0 < max(layout["tile_patches"]) <= ours["max_patches"]
            assert sum(layout["tile_patches"]) == layout["text"].count("@") * patches_in_row


@pytest.mark.parametrize(
    ("name", "least", "most"), [("smolvlm", 4, 20), ("qwen3vl", 12, 12), ("mistral3", 1, 10), ("mistral3", 60, 200)]
)
def test_the_users_limits_bound_the_rows(name, least, most, vision_folder, describe):
    ours = describe(vision_folder(name), sizes=SIZES, min_rows=least, max_rows=most)
    rows = [layout["text"].count("@") for layout in ours["layouts"]]
    assert most // 3 < max(rows) <= most
    assert least == most or min(rows) >= least  # not every shape has a grid of an exact size


@pytest.mark.parametrize(
    ("name", "limits", "message"),
    [
        ("smolvlm", {"max_rows": 3}, "--image-max-tokens is 3, but SmolVLM needs 4 tokens"),
        ("smolvlm", {"min_rows": 5}, "--image-min-tokens is 5, but SmolVLM"),
        ("gemma3", {"max_rows": 63}, "--image-max-tokens is 63, but Gemma 3 gives every picture 64"),
        ("gemma3", {"min_rows": 65}, "--image-min-tokens is 65, but Gemma 3"),
        ("gemma4 12b", {"max_rows": 69}, "--image-max-tokens is 69, but Gemma 4's budgets"),
        ("gemma4 12b", {"min_rows": 1121}, "--image-min-tokens is 1121, but Gemma 4's budgets"),
        ("gemma4 12b", {"min_rows": 80, "max_rows": 90}, "--image-min-tokens is 80, but Gemma 4's budgets"),
        ("qwen3vl", {"min_rows": 9, "max_rows": 8}, "--image-min-tokens is 9, but the maximum is 8"),
        ("qwen3vl", {"max_rows": 2**40}, "at most 65536 tokens"),
        ("mistral3", {"max_rows": 0}, "--image-max-tokens is 0"),
    ],
)
def test_a_limit_that_the_model_cannot_keep_is_refused(name, limits, message, vision_folder, describe):
    assert message in describe(vision_folder(name), **limits)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("gemma3", {}, "is a qwen3vl_merger projector, for the family qwen3vl or"),
        ("qwen35", {}, "gives rows of 96 numbers, and this model takes 32"),
        ("qwen3vl", {"clip.vision.projection_dim": 64}, "is for a model of width 64, and this one's is 32"),
        ("qwen3vl", {"clip.projector_type": "resampler"}, "of the type 'resampler', which samovar cannot run"),
        ("qwen3vl", {"clip.has_vision_encoder": False}, "holds no vision tower"),
        ("qwen3vl", {"clip.vision.n_wa_pattern": 8}, "has the setting clip.vision.n_wa_pattern"),
        ("qwen3vl", {"clip.vision.block_count": 2}, "has the tensors v.blk.2."),
        ("qwen3vl", {"clip.vision.block_count": 0}, "leaves the tower no layer"),
        ("qwen3vl", {"clip.vision.patch_size": 2}, "tensor v.position_embd.weight has the shape"),
        ("qwen3vl", {"clip.vision.spatial_merge_size": 8192}, "is 8192, over the limit of 32"),
        ("qwen3vl", {"clip.vision.attention.head_count": 8}, "leaves 2-D RoPE no whole pairs"),
        ("qwen3vl", {"clip.vision.image_std": [0.0, 1.0, 1.0]}, "image_std should be above 0"),
    ],
)
def test_an_mmproj_file_that_does_not_fit_is_refused(text, keys, message, describe, tmp_path):
    mmproj = edited(mmproj_fixture("qwen3vl"), tmp_path / "mmproj.gguf", keys)
    assert message in describe(fixture(text), projector=mmproj)


def test_a_folder_whose_tower_has_something_unknown_is_refused(vision_folder, describe, samovar, tmp_path):
    folder = shutil.copytree(vision_folder("mistral3"), tmp_path / "edited")
    edit_config(folder, {"vision_feature_layer": -2})
    assert "vision_feature_layer must be -1" in describe(folder)

    edit_config(folder, {"vision_feature_layer": -1})
    gain = "vision_tower.ln_pre.weight"
    edit_weights(folder, lambda weights: weights.update({"vision_tower.ln_post.weight": weights[gain].clone()}))
    words = ["convert", "-m", folder, "-o", tmp_path / "m.gguf", "--type", "f16"]
    refusal = samovar(*words, check=False).stderr
    assert "has the tensor vision_tower.ln_post.weight" in refusal and "--no-mmproj converts" in refusal
    assert "Only the text model is loaded" in samovar(*words, "--no-mmproj").stderr
    assert [path.name for path in tmp_path.glob("*.gguf*")] == ["m.gguf"]


def test_an_mmproj_file_in_place_of_the_model_is_refused(samovar):
    refusal = samovar("info", "-m", mmproj_fixture("qwen3vl"), check=False).stderr
    assert "is a projector, and no model by itself. Name it with --mmproj" in refusal


def test_a_model_that_lacks_the_towers_tokens_gets_a_warning(vision_folder, samovar):
    warning = "The model has no token <|image_pad|>"
    chat = ["chat", "-p", "Hi", "-n", 1, "--chat-template", "chatml"]
    assert warning in samovar(*chat, "-m", fixture("qwen35"), "--mmproj", mmproj_fixture("qwen35")).stderr
    assert warning not in samovar(*chat, "-m", vision_folder("qwen3vl")).stderr
