import subprocess

import pytest


@pytest.fixture(scope="session")
def driver(build_folder):
    """driver(*words, stdin=bytes) gives what formats_driver prints."""

    def run(*words, stdin=b""):
        process = subprocess.run([build_folder / "formats_driver", *map(str, words)], input=stdin, capture_output=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run
