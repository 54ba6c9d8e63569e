import itertools

import pytest


@pytest.fixture
def convert(samovar, tmp_path):
    """convert(source, type, *flags) gives the path of a new file. `convert.log` is what the last call logged."""
    numbers = itertools.count()

    def run(source, file_type="f32", *flags):
        path = tmp_path / f"converted{next(numbers)}.gguf"
        run.log = samovar("convert", "-m", source, "-o", path, "--type", file_type, *flags).stderr
        return path

    return run


@pytest.fixture
def refusal(samovar, tmp_path):
    """refusal(source, type, *flags) gives the error's line, having checked that no file is left."""

    def run(source, file_type="f16", *flags):
        folder = tmp_path / "refused"
        folder.mkdir(exist_ok=True)
        result = samovar("convert", "-m", source, "-o", folder / "m.gguf", "--type", file_type, *flags, check=False)
        assert result.returncode == 1, result.stderr
        assert list(folder.iterdir()) == []
        return result.stderr.splitlines()[-1]

    return run
