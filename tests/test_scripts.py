"""The project's own scripts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parent.parent / "scripts"


@pytest.mark.parametrize(
    ("folder", "include", "passes"),
    [
        ("plan", '"base/ids.h"', True),
        ("base", '"plan/plan.h"', False),
        ("cli", "<backends/x.h>", False),
        ("runtime/ranks", '"cluster/link.h"', True),
        ("engine/drafts", '"models/pooling.h"', False),
        ("engine", '"cluster/link.h"', False),
        ("service", '"api/http_error.h"', False),
        ("service", '"text/chat/prompter.h"', True),
        ("library", '"text/chat/prompter.h"', False),
        ("cli/flags", '"cli/args/command.h"', True),
        ("cli/args", '"runtime/model.h"', False),
        ("plan", '"plan/../cli/output.h"', False),
    ],
)
def test_the_include_check(folder, include, passes, tmp_path):
    (tmp_path / folder).mkdir(parents=True)
    (tmp_path / folder / "a.h").write_text(f"#include <vector>\n#include {include}\n")
    result = subprocess.run([sys.executable, SCRIPTS / "check_includes.py", tmp_path], capture_output=True, text=True)
    assert (result.returncode == 0) == passes
    assert ("a.h:2" in result.stderr) != passes


@pytest.mark.parametrize(
    ("source", "ci", "passes"),
    [
        ("def test_a(): pytest.skip('no model')", "", True),
        ("def test_a(): pytest.skip('no model')", "true", False),
        ("pytest.importorskip('no_such_package')", "true", False),
        ("def test_a(): pytest.skip('this system allows no namespaces')", "true", True),
    ],
)
def test_in_ci_a_skip_for_want_of_a_package_or_a_model_fails(source, ci, passes, tmp_path):
    (tmp_path / "test_a.py").write_text(f"import pytest\n{source}\n")
    environment = os.environ | {"CI": ci, "PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-m", "pytest", "-p", "conftest"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (result.returncode == 0) == passes
    assert ("no test may skip itself" in result.stdout) != passes


@pytest.fixture
def packages(tmp_path):
    """Runs scripts/packages with nothing on the PATH but a few tools and the given stand-ins."""

    def run(**programs):
        for tool in ("bash", "env", "tr", "dirname"):
            (tmp_path / tool).symlink_to(shutil.which(tool))
        for name, body in programs.items():
            path = tmp_path / name.replace("_", "-")
            path.write_text(f"#!/bin/sh\n{body}\n")
            path.chmod(0o755)
        environment = os.environ | {"PATH": str(tmp_path), "SAMOVAR_NO_INSTALL": ""}
        return subprocess.run([SCRIPTS / "packages"], input="", capture_output=True, text=True, env=environment)

    return run


ALL_BUT_FMT = '[ "$4" = libfmt-dev ] || echo "install ok installed"'


def test_apt_installs_only_what_is_missing(packages, tmp_path):
    result = packages(id="echo 0", dpkg_query=ALL_BUT_FMT, apt_get=f'echo "$@" >{tmp_path}/asked')
    assert result.returncode == 0
    assert (tmp_path / "asked").read_text().split()[-2:] == ["--no-install-recommends", "libfmt-dev"]


def test_without_rights_it_prints_the_command(packages):
    result = packages(id="echo 1000", dpkg_query=ALL_BUT_FMT, apt_get="exit 1", sudo="exit 1")
    assert result.returncode == 1
    assert result.stderr.endswith("sudo apt-get install libfmt-dev\n")


def test_homebrew_installs_only_what_is_missing(packages, tmp_path):
    (tmp_path / "opt/cmake").mkdir(parents=True)
    result = packages(brew=f'[ "$1" = install ] && echo "$@" >{tmp_path}/asked || echo {tmp_path}')
    assert result.returncode == 0
    assert (tmp_path / "asked").read_text().startswith("install boost cli11 fmt hwloc")
