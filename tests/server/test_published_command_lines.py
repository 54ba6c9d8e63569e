"""Command lines that others have published for llama-server, and each flag of its own help."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from install.help_text import flag_entries
from support.llama_cpp import find_program
from support.scripted_model import CHATML
from support.serving import bearing
from support.vision_models import mmproj_fixture

TEXT = Path(__file__).with_name("published_command_lines.txt").read_text("utf-8")
LINES = [line for line in TEXT.splitlines() if line and not line.startswith("#")]


@pytest.fixture
def localized(scripted, vision_folder, tmp_path):
    """Adapts a published command line's arguments to use a tiny model, this test's paths, and loopback."""
    (tmp_path / "models").mkdir()
    shutil.copy(scripted.path, tmp_path / "models")
    (tmp_path / "template.jinja").write_text(CHATML)
    replaced = dict.fromkeys(["-m", "--model", "-hf"], ("-m", scripted.path))
    replaced |= dict.fromkeys(["-md", "--model-draft"], ("-md", scripted.path))
    replaced |= {"--host": ("--host", "127.0.0.1"), "--port": ("--port", 0)}
    replaced |= {"--models-dir": ("--models-dir", tmp_path / "models")}
    replaced |= {"--chat-template-file": ("--chat-template-file", tmp_path / "template.jinja")}

    def words_of(line):
        words = shlex.split(line)
        chosen = replaced
        if "--mmproj" in words:
            chosen = chosen | dict.fromkeys(["-m", "--model"], ("-m", vision_folder("gemma3")))
            chosen |= {"--mmproj": ("--mmproj", mmproj_fixture("gemma3"))}
        for at, word in enumerate(shlex.split(line)):
            if word in chosen:
                words[at : at + 2] = chosen[word]
        return words

    return words_of


@pytest.mark.parametrize("line", [line for line in LINES if line.startswith("-")], ids=LINES.index)
def test_a_published_line_starts_and_answers(serve, localized, line, request):
    if re.search(r"--device\S* CUDA", line):
        request.getfixturevalue("cuda")(devices=4)
    assert serve(*localized(line)).chat(headers=bearing("key"), temperature=None)["usage"]["completion_tokens"] > 0


@pytest.mark.parametrize("line", [line for line in LINES if not line.startswith("-")], ids=LINES.index)
def test_a_line_for_adapters_is_refused_as_that(samovar, localized, line):
    cause, flags = line.split(": ", 1)
    result = samovar("serve", *localized(flags), check=False)
    [error] = result.stderr.splitlines()
    assert result.returncode == 1 and cause in error


@pytest.fixture(scope="module")
def their_help():
    return subprocess.check_output([find_program("llama-server"), "--help"], text=True, stderr=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def ours(samovar):
    return {flag for entry in flag_entries(samovar("serve", "--help").stdout) for flag in entry}


def test_each_flag_of_llama_server_is_taken_or_refused_with_a_remedy(samovar, their_help, ours):
    names = re.findall(r"^((?:-[-\w.]+,? *)+)", their_help, re.M)
    theirs = set(re.findall(r"-[-\w.]*\w", " ".join(names)))
    assert len(theirs) > 200
    # --version is not in the help, and takes no value.
    assert samovar("serve", "--version").stdout.startswith("samovar ")
    unlisted = sorted(theirs - ours - {"--version"})
    assert [flag for flag in unlisted if "See '" in samovar("serve", flag, 1, check=False).stderr] == []


def test_each_variable_of_llama_server_is_taken_or_refused_with_a_remedy(samovar, their_help, ours):
    variables = re.findall(r"\(env: (LLAMA_\w+)\)", their_help)
    assert len(variables) > 80
    irregular = [name for name in variables if name.replace("LLAMA_ARG", "-").lower().replace("_", "-") not in ours]
    words = ["serve", "-m", "missing.gguf", "--port", 0, "--offline", "--log-file", "/"]
    assert [name for name in irregular if "Unset it" in samovar(*words, env={name: "1"}, check=False).stderr] == []
