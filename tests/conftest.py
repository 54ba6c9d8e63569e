"""Fixtures for the tests that drive the built programs and compare them with independent oracles."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def build_folder():
    """Holds `samovar` and the drivers. SAMOVAR_BUILD names another one."""
    return Path(os.environ.get("SAMOVAR_BUILD", ROOT / "build"))


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{folder} is missing")
    return folder


@pytest.fixture(scope="session")
def download():
    """download(repository, *patterns) gives a folder of the Hugging Face cache, or skips the test."""
    import huggingface_hub

    def fetch(repository, *patterns):
        try:
            return Path(huggingface_hub.snapshot_download(repository, allow_patterns=list(patterns)))
        except Exception as error:  # the client raises its HTTP library's errors as well as its own
            pytest.skip(f"{repository} cannot be downloaded: {error}")

    return fetch


@pytest.fixture(scope="session")
def smollm2(download):
    return download("HuggingFaceTB/SmolLM2-135M-Instruct", "*.json", "model.safetensors")
