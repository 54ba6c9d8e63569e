import os
import subprocess

import pytest
from hub.mock_hub import MockHub


class Client:
    """Runs a program against the mock hub, with a home folder of its own and none of the user's settings."""

    def __init__(self, program, endpoint, home):
        self.program, self.home = program, home
        self.cache = home / ".cache/huggingface/hub"
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "HF_ENDPOINT": endpoint}

    def start(self, *words, stderr=subprocess.PIPE, **variables):
        environment = {**self.environment, **{name: str(value) for name, value in variables.items()}}
        return subprocess.Popen(
            [self.program, *words], env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True
        )

    def run(self, status, *words, **variables):
        with self.start(*words, **variables) as process:
            try:
                output, self.log = process.communicate(timeout=300)
            finally:
                process.kill()
        assert process.returncode == status, self.log
        return output.rstrip("\n")

    def __call__(self, *words, **variables):
        return self.run(0, *words, **variables)

    def error(self, *words, **variables):
        assert self.run(1, *words, **variables) == ""
        assert self.log.count("error: ") == 1
        return self.log.splitlines()[-1]

    def states(self):
        return dict(line.split("\t")[:2] for line in self("list").splitlines())

    def blobs(self):
        return {path.name for path in self.cache.glob("models--*/blobs/*")}


@pytest.fixture
def hub():
    mock = MockHub()
    yield mock
    mock.close()


@pytest.fixture
def client(build_folder, hub, tmp_path):
    return Client(build_folder / "hub_driver", hub.url, tmp_path)
