"""The self-check, on a device whose shaders have the faults of planted_faults.h."""

import enum
import json
import os
import signal
import subprocess

import pytest
from support.gpu import ON_DEVICE, verdicts_in

CHECKING = "Checking that Vulkan0"
Fault = enum.IntEnum("Fault", "dequantization gemm rope mask top_logits float_tiles integer_tiles crash")


@pytest.fixture
def own_verdicts(gpu, home):
    """An empty folder of verdicts, in place of the shared one. A software device's kernels compile fastest."""
    folder = verdicts_in(home / "cache")
    folder.unlink()
    gpu.set(software=1)
    return folder


@pytest.fixture
def all_but_top_logits(own_verdicts, verdicts, check):
    """Copies the shared verdicts, and leaves out that of one quick case. Returns its file."""
    check("top-logits")
    [file] = own_verdicts.glob("*/*")
    for shared in (verdicts / file.parent.name).iterdir():
        (file.parent / shared.name).write_bytes(shared.read_bytes())
    file.unlink()
    return file


@pytest.fixture
def check(own_verdicts, samovar):
    """check(only) returns the exit status, and the device's part of the JSON."""

    def run(only):
        result = samovar("check", *ON_DEVICE, "--only", only, "--json", check=False)
        [device] = json.loads(result.stdout)["devices"]
        return result.returncode, device

    return run


@pytest.fixture
def run(samovar, tiny):
    return lambda *flags: samovar("run", "-m", tiny, "-p", "a", "-n", 4, "--temp", 0, *flags, check=False)


@pytest.mark.parametrize(
    ("fault", "name", "reason"),
    [
        (Fault.dequantization, "weights/q5_0/ragged", "its results for q5_0 weights differ from the CPU's"),
        (Fault.gemm, "weights/f32/ragged", "its results for f32 weights depend on the batch"),
        (Fault.rope, "layers/f32", "differ from the CPU's"),
        (Fault.mask, "layers/f32", "its results for layers of f32 weights"),
        (Fault.top_logits, "top-logits", "are not the largest of their rows"),
    ],
)
def test_a_planted_fault_fails_its_case(fault, name, reason, gpu, check):
    gpu.set(fault=int(fault))
    status, device = check(name)
    [case] = device["cases"]
    assert (status, device["passed"], case["name"], case["verdict"]) == (1, False, name, "failed")
    assert reason in case["reason"]
    assert any(one["error"] is None or one["error"] > one["limit"] for one in case["measurements"])


def test_a_sound_device_passes_with_each_error_beside_its_limit(own_verdicts, gpu, samovar):
    gpu.set(software=None)
    lines = samovar("check", "--only", "POSITIONS").stdout.splitlines()
    assert lines[0].startswith("Vulkan0: llvmpipe") and "Integer tiles: no" in lines[1]
    assert lines[2].split()[:3] == ["passed", "positions", "error"] and lines[2].endswith("limit 1.0e-05")


def test_what_cannot_be_checked_is_refused_in_one_line(lavapipe, samovar):
    for flags, cause in [
        ([], "There is no GPU to check"),
        (["--device", "Vulkan0,Vulkan7"], "no device 'Vulkan7'"),
        ([*ON_DEVICE, "--only", "nonsense"], "No case has 'nonsense'"),
    ]:
        result = samovar("check", *flags, check=False)
        [line] = result.stderr.splitlines()
        assert result.returncode == 1 and cause in line


def test_a_faulty_gpu_is_passed_over_or_refused_until_it_is_checked_again(all_but_top_logits, gpu, run, check):
    reason = "its results for the top logits are not the largest"
    gpu.set(fault=int(Fault.top_logits), software=None)
    first = run()
    assert CHECKING in first.stderr and "is not used" in first.stderr and reason in first.stderr
    assert (first.returncode, first.stdout) == (0, run("--device", "none").stdout)

    gpu.set(fault=None, software=1)
    gpu.take_calls()
    named = run(*ON_DEVICE)
    assert named.returncode == 1 and reason in named.stderr and CHECKING not in named.stderr
    assert gpu.take_calls() == "", "the verdict is remembered"

    assert check("top-logits")[0] == 0
    mended = run(*ON_DEVICE)
    assert mended.returncode == 0 and CHECKING not in mended.stderr


def test_a_new_driver_is_checked_anew(gpu, all_but_top_logits, run):
    gpu.set(driver=12345, fault=int(Fault.gemm))
    result = run(*ON_DEVICE)
    assert result.returncode == 1 and CHECKING in result.stderr and "depend on the batch" in result.stderr


@pytest.mark.parametrize(("trouble", "cause"), [("full", "it has run out of memory"), ("lost", "it was lost")])
def test_a_failure_that_is_not_of_arithmetic_is_not_remembered(trouble, cause, all_but_top_logits, gpu, run):
    gpu.set(**{trouble: 1})
    result = run(*ON_DEVICE)
    assert result.returncode == 1 and cause in result.stderr
    gpu.set(**{trouble: None})
    result = run(*ON_DEVICE)
    assert result.returncode == 0 and CHECKING in result.stderr and "used without" not in result.stderr


def test_a_verdict_that_is_damaged_or_cannot_be_written_is_found_again(all_but_top_logits, run):
    for content in (b"", b"\xff" * 9000):
        all_but_top_logits.write_bytes(content)
        result = run(*ON_DEVICE)
        assert result.returncode == 0 and CHECKING in result.stderr
    all_but_top_logits.unlink()
    all_but_top_logits.mkdir()
    result = run(*ON_DEVICE)
    assert result.returncode == 0 and result.stderr.count("cannot be kept") == 1


def test_processes_that_check_at_once_do_not_take_each_other_for_crashed(all_but_top_logits, build_folder, tiny):
    command = [build_folder / "samovar", "run", "-m", tiny, "-p", "a", "-n", "1", *ON_DEVICE]
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for _ in range(3)]
    for process in processes:
        assert b"did not end" not in process.communicate()[1] and process.returncode == 0
    assert not [name for name in os.listdir(all_but_top_logits.parent) if "." in name]


def test_a_driver_that_crashes_is_named_and_then_avoided(all_but_top_logits, gpu, run, check):
    gpu.set(fault=int(Fault.crash))
    *crashes, last = (run(*ON_DEVICE) for _ in range(4))  # the third is without packed dot products
    assert [result.returncode for result in crashes] == [-signal.SIGKILL] * 3
    assert ["did not end" in result.stderr for result in crashes] == [False, True, True]
    assert last.returncode == 1 and "repeatedly crashed" in last.stderr

    gpu.set(fault=None)
    assert check("top-logits")[0] == 0 and run(*ON_DEVICE).returncode == 0


def test_a_device_whose_float_tiles_are_faulty_serves_without_them(own_verdicts, tiles, gpu, run):
    gpu.set(fault=int(Fault.float_tiles))
    result = run(*ON_DEVICE)
    assert result.returncode == 0 and "Device: Vulkan0" in result.stderr
    assert "is used without float cooperative matrices, since otherwise its results for attention" in result.stderr
    assert result.stdout == run("--device", "none").stdout


def test_the_check_names_the_tiles_that_a_fault_is_in(check, tiles, gpu):
    gpu.set(fault=int(Fault.integer_tiles))
    status, device = check("weights/q8_0/ragged")
    assert device["integer_tiles"] == {"m": 8, "n": 8, "k": 8, "subgroup_size": 8}
    assert status == 1 and device["cases"][0]["passes_without"] == "cooperative matrices"
