"""Resizing gives Pillow's bytes."""

import numpy as np
import pytest
from PIL import Image
from support.picture_files import noise, saved

FILTERS = ["bilinear", "bicubic", "lanczos"]


def check(media, picture, size, name):
    resized = media.resize(saved(picture, "PNG", compress_level=0), size, name)
    expected = picture.resize(size, Image.Resampling[name.upper()])
    np.testing.assert_array_equal(resized, np.array(expected), f"from {picture.size} to {size}")


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((320, 244), (1024, 781)),
        ((1000, 750), (224, 224)),
        ((50, 40), (50, 40)),
        ((50, 40), (50, 90)),
        ((50, 40), (20, 40)),
        ((1, 1), (33, 17)),
        ((333, 177), (1, 1)),
        ((2, 5000), (64, 64)),
        ((5000, 2), (64, 64)),
        ((50, 60), (40, 40)),  # the width is resized first
        ((50, 61), (40, 40)),  # the height is
    ],
    ids=str,
)
def test_sizes(media, old, new, name):
    check(media, noise(size=old), new, name)


@pytest.mark.parametrize("name", FILTERS)
def test_random_sizes_with_hard_edges(media, name):
    """Black next to white makes the filters overshoot."""
    for seed, sides in enumerate(np.random.default_rng(0).integers(1, 200, (40, 4)).tolist()):
        check(media, noise(size=sides[:2], seed=seed).point(lambda value: 255 * (value > 127)), tuple(sides[2:]), name)
