"""What real drivers need and do: hangs, pipeline caches, portability, and the heaps of an integrated GPU."""

import json
import os
from pathlib import Path

import pytest


@pytest.fixture
def run(samovar, tiny):
    return lambda **options: samovar("run", "-m", tiny, "-p", "a", "-n", 4, "--temp", 0, **options)


def test_a_program_ends_while_its_device_hangs(gpu, run):
    run()
    gpu.set(hung=1)
    result = run(check=False)
    assert result.returncode == 1 and "hangs" in result.stderr.splitlines()[-1]


def test_the_driver_gets_its_pipeline_cache_back_unless_that_is_damaged(gpu, run):
    text = run().stdout
    gpu.take_calls()
    run()
    assert "c" in gpu.take_calls()
    [file] = Path(os.environ["XDG_CACHE_HOME"]).glob("samovar/gpu/*.pipelines")
    for damaged in (file.read_bytes()[:-1], b""):
        file.write_bytes(damaged)
        assert run().stdout == text
        assert "c" not in gpu.take_calls()


def test_the_portability_subset_is_enabled_where_it_is_offered(gpu, run):
    run()
    assert "p" not in gpu.take_calls()
    gpu.set(portable=1)
    run()
    assert "p" in gpu.take_calls()


def test_a_driver_that_is_marked_as_portable_is_found(lavapipe, samovar, tmp_path, monkeypatch):
    manifest = json.loads(Path(os.environ["VK_ICD_FILENAMES"].split(":")[0]).read_text())
    manifest["file_format_version"] = "1.0.1"
    manifest["ICD"]["is_portability_driver"] = True
    (tmp_path / "portable.json").write_text(json.dumps(manifest))
    monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "portable.json"))
    assert "Vulkan0" in samovar("--list-devices").stdout


def test_only_an_integrated_gpu_counts_and_uses_the_hosts_heap(gpu, samovar, run):
    text = run().stdout
    gpu.set(memory=100 << 20, host_heap=900 << 20)
    assert "(100 MiB," in samovar("--list-devices").stdout
    gpu.set(full=1)
    assert "has run out of memory" in run(check=False).stderr
    gpu.set(integrated=1)
    assert "(1000 MiB," in samovar("--list-devices").stdout
    gpu.take_calls()
    result = run()
    assert result.stdout == text and "Device: Vulkan0" in result.stderr and "H" in gpu.take_calls()
