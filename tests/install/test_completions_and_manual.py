"""The shell completions and manual page that the program generates, read by the real shells and by groff."""

import os
import re
import shlex

import pexpect
import pytest
from install.help_text import flag_entries
from support.serving import PATIENCE

COMPLETIONS = [
    ("samovar se", "serve"),
    ("samovar eval ne", "needle"),
    ("samovar serve --max-conn", "--max-connections"),
    ("samovar eval kl --cache-f1", "--cache-f16-layers"),
    ("samovar serve --reasoning au", "auto"),
    ("samovar chat -c 512 -m mo", "model.gguf"),
    ("samovar cache ve", "verify"),
    ("samovar run --cache-key-file mo", "model.gguf"),
]


def flags_in_help(samovar, command):
    return [flag for entry in flag_entries(samovar(*command.split(), "--help").stdout) for flag in entry]


def commands_below(samovar, command=""):
    listing = samovar(*command.split(), "--help").stdout.partition("\nSubcommands:\n")[2]
    for name in re.findall(r"^  ([a-z]+) ", listing, re.M):
        yield (path := f"{command} {name}".strip())
        yield from commands_below(samovar, path)


@pytest.fixture
def home(tmp_path):
    (tmp_path / "model.gguf").touch()
    return tmp_path


def test_the_help_has_each_spelling_once(samovar):
    flags = flags_in_help(samovar, "serve")
    assert {"-fit", "--fit", "-ctk", "--cache-type-k"} <= set(flags)
    assert len(flags) == len(set(flags)) and "--ctk" not in flags


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_tab_completes_in_a_terminal(run, prefix, home, shell):
    run(shell, "--version")
    words, setup = {
        "bash": (["--norc"], f"source {prefix}/share/bash-completion/completions/samovar"),
        "zsh": (["-f"], f"fpath+={prefix}/share/zsh/site-functions; autoload compinit; compinit -u -D"),
    }[shell]
    env = {"TERM": "dumb", "PATH": os.environ["PATH"], "HOME": str(home), "PS1": "ready> "}
    terminal = pexpect.spawn(shell, words, cwd=home, env=env, encoding="utf-8", timeout=PATIENCE, dimensions=(24, 999))
    terminal.delaybeforesend = None
    terminal.sendline(f'{setup}; samovar() {{ echo "got $*."; }}; samovar ready')
    terminal.expect(r"got ready\.\r\n.*ready> ")
    for typed, word in COMPLETIONS:
        terminal.sendline(typed + "\t")
        terminal.expect(r"got (.*)\.\r\n.*ready> ")
        assert terminal.match[1].split() == [*typed.split()[1:-1], word]
    terminal.close(force=True)


def test_fish_completes(run, prefix, home, samovar):
    def offers(typed):
        script = f"source {prefix}/share/fish/vendor_completions.d/samovar.fish; complete -C {shlex.quote(typed)}"
        output = run("fish", "--no-config", "-c", script, cwd=home, env={"HOME": str(home)})
        return [line.split("\t")[0] for line in output.splitlines()]

    for typed, word in COMPLETIONS:
        assert offers(typed) == [word]
    assert {flag.rstrip("=") for flag in offers("samovar serve -")} == set(flags_in_help(samovar, "serve"))


def test_the_manual_page_has_every_flag_and_no_fault(run, prefix, samovar):
    page = prefix / "share/man/man1/samovar.1"
    assert run("groff", "-man", "-Tascii", "-ww", "-z", page) == ""
    text = run("groff", "-man", "-Tascii", "-P-cbou", page)
    words = set(re.split(r"[\s,]+", text))
    commands = list(commands_below(samovar))
    assert {"serve", "eval kl", "cache clear"} < set(commands)
    for command in commands:
        assert f"\nSAMOVAR {command.upper()}\n" in text
        assert {"--help"} <= set(flags_in_help(samovar, command)) <= words


def test_an_unknown_format_is_refused(samovar):
    result = samovar("--describe-for", "tcsh", check=False)
    assert result.returncode == 1 and "man, bash, zsh or fish" in result.stderr
