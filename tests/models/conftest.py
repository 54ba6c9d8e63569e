import functools

import pytest


@pytest.fixture(scope="session")
def vision_folder(tmp_path_factory):
    """vision_folder(name) gives a folder with that model of support/vision_models.py. Tests share it."""
    from support.vision_models import save_vision_model

    @functools.cache
    def save(name):
        folder = tmp_path_factory.mktemp("vision")
        save_vision_model(name, folder)
        return folder

    return save
