import io
import subprocess

import numpy as np
import pytest
from PIL import Image


class Media:
    """What media_driver makes of a picture's file."""

    def __init__(self, program):
        self.program = program

    def run(self, file, *words, status=0):
        process = subprocess.run([self.program, *map(str, words)], input=file, capture_output=True, timeout=20)
        assert (process.returncode, process.stderr) == (status, b""), process.stdout[:200]
        return process.stdout

    def size(self, file):
        return tuple(map(int, self.run(file, "size").split()))

    def decode(self, file):
        self.run(file, "check")
        return np.array(Image.open(io.BytesIO(self.run(file, "decode"))))

    def resize(self, file, size, name):
        return np.array(Image.open(io.BytesIO(self.run(file, "resize", *size, name))))

    def refusal(self, file, command="decode"):
        message = self.run(file, command, status=1)
        assert self.run(file, "check", status=1) == message
        return message.decode().strip()


@pytest.fixture(scope="session")
def media(build_folder):
    return Media(build_folder / "media_driver")
