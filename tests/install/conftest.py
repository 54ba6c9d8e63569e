import os
import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def run():
    """run(*words, env={}) gives the output of a command that must succeed. Without its program, the test is skipped."""

    def output_of(program, *words, env=None, cwd=None):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
        command = [program, *map(str, words)]
        result = subprocess.run(
            command, input="", capture_output=True, text=True, env=os.environ | (env or {}), cwd=cwd
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    return output_of


@pytest.fixture(scope="session")
def prefix(run, build_folder, tmp_path_factory):
    """The prefix of an installed samovar. It is moved after installing, to show that it is relocatable."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build_folder, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")
