import pytest
from support.disk_cache import FAMILIES, audit_events
from support.serving import words


@pytest.mark.parametrize("command", ["run", "chat"])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_second_start_reads_the_prompt_from_the_disk(command, family, samovar, small_model, cache_dir, tmp_path):
    flags = ["-m", small_model(family), "-c", 1024, "-t", 1, "-p", words(500, 1), "-n", 20, "--ignore-eos"]
    kept = ["--seed", 1, "--cache-dir", cache_dir, "--audit-log", tmp_path / "audit"]
    assert samovar(command, *flags, *kept).stdout == samovar(command, *flags, *kept).stdout != ""
    cold, warm = audit_events(tmp_path / "audit", "request")
    assert cold["disk_tokens"] == 0 and warm["disk_tokens"] >= warm["prompt_tokens"] - 32


def test_what_cannot_work_is_refused(samovar, small_model, cache_dir, tmp_path):
    (tmp_path / "short").write_text("hunter2")
    run = ["run", "-m", small_model(), "-c", 512, "-p", "a"]
    for flags, cause in [
        (["--cache-ttl", "1h"], "--cache-dir"),
        (["--cache-dir", ""], "takes a path"),
        (["--cache-dir", tmp_path / "short"], "is a file"),
        (["--cache-dir", cache_dir, "--cache-ttl", "soon"], "as in 90s"),
        (["--cache-dir", cache_dir, "--cache-disk", "0"], "above 0"),
        (["--cache-dir", cache_dir, "--cache-key-file", tmp_path / "short"], "no cache key"),
        (["--cache-dir", cache_dir, "--cache-key-file", tmp_path / "missing"], "missing"),
        (["--cache-dir", tmp_path], "folder that it protects"),
        (["--audit-log", tmp_path / "no/folder"], "no/folder"),
        (["--model-sha256", "abc"], "64 hexadecimal"),
    ]:
        result = samovar(*run, *flags, check=False)
        assert result.returncode == 1 and cause in result.stderr and not result.stdout
    assert "--cache-dir" in samovar("cache", "clear", check=False).stderr
    assert "no folder" in samovar("cache", "list", "--cache-dir", cache_dir, check=False).stderr
