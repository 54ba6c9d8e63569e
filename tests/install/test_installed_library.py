"""Programs that are built outside the checkout, against the installed library."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest

QUESTION = "What is the capital of France?"


@pytest.fixture(scope="module")
def example(run, prefix, tmp_path_factory):
    folder = shutil.copytree(prefix / "share/doc/samovar/examples/chat", tmp_path_factory.mktemp("outside") / "chat")
    strict = "-DCMAKE_C_FLAGS=-std=c99 -Wall -Wextra -Wpedantic -Werror"
    run("cmake", "-S", folder, "-B", folder / "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", strict)
    run("cmake", "--build", folder / "build")
    return folder / "build/chat"


def test_the_example_answers_as_the_program_does(example, samovar, smollm2):
    answer = subprocess.run([example, smollm2, QUESTION], capture_output=True, text=True, check=True)
    expected = samovar("chat", "-m", smollm2, "-sys", "Be brief.", "--temp", 0, "-n", 200, stdin=QUESTION).stdout
    assert "Paris" in answer.stdout
    assert (answer.stdout.strip(), answer.stderr) == (expected.strip(), "")


def test_the_example_reports_a_missing_model(example, tmp_path):
    result = subprocess.run([example, tmp_path / "missing.gguf", QUESTION], capture_output=True, text=True)
    assert result.returncode == 1 and "missing.gguf" in result.stderr


def test_pkg_config_gives_what_a_compiler_needs(run, prefix, samovar, tmp_path):
    [description] = prefix.rglob("samovar.pc")
    env = {"PKG_CONFIG_PATH": str(description.parent)}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "samovar", env=env))
    source = tmp_path / "version.c"
    source.write_text(
        "#include <samovar.h>\n#include <stdio.h>\nint main(void) { return puts(samovar_version()) < 0; }\n"
    )
    strict = ["-std=c89", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, source, "-o", tmp_path / "version", *flags, f"-Wl,-rpath,{description.parent.parent}")
    version = run(tmp_path / "version")
    assert version == run("pkg-config", "--modversion", "samovar", env=env)
    assert f"samovar {version}" == samovar("--version").stdout == run(prefix / "bin/samovar", "--version")


@pytest.mark.skipif(sys.platform != "linux", reason="reads ELF")
def test_the_library_exports_the_header_and_needs_no_network_or_terminal(run, prefix):
    [library] = prefix.rglob("libsamovar.so.1")
    declared = re.findall(r"^\w[\w *]* (samovar_\w+)\(", (prefix / "include/samovar.h").read_text(), re.M)
    exported = [line.split()[-1] for line in run("nm", "--dynamic", "--defined-only", library).splitlines()]
    assert sorted(exported) == sorted(declared)
    assert not re.search(r"lib(curl|edit|ssl)|R(UN)?PATH", run("readelf", "--dynamic", library))
