"""Fixtures that talk to tokenizer_driver."""

import subprocess

import pytest


@pytest.fixture(scope="module")
def ask(build_folder):
    def run(path, lines):
        driver = [build_folder / "tokenizer_driver", path]
        result = subprocess.run(driver, input="\n".join(lines) + "\n", capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return [line.split() for line in result.stdout.splitlines()]

    return run


@pytest.fixture(scope="module")
def encode(ask):
    def run(path, mode, texts):
        return [list(map(int, ids)) for ids in ask(path, [f"{mode} x{text.encode().hex()}" for text in texts])]

    return run


@pytest.fixture(scope="module")
def encode_pair(ask):
    """encode_pair(path, first, second) gives the ids and their token types."""

    def run(path, first, second):
        [answer] = ask(path, [f"pair x{first.encode().hex()} x{second.encode().hex()}"])
        second_segment, *ids = map(int, answer)
        return ids, [int(index >= second_segment) for index in range(len(ids))]

    return run


@pytest.fixture(scope="module")
def pieces(ask):
    return lambda path: [bytes.fromhex(piece[1:]) for piece in ask(path, ["pieces"])[0]]
