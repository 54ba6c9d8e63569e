#!/usr/bin/env python3
"""Takes the real Claude Code, Codex and aider through a day of edits against samovar and a scripted model.

It runs on Linux, and moves itself into a network namespace that has only loopback. docs/clients.md has the method.
"""

import argparse
import os
import shlex
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent_bench.aider import Aider
from agent_bench.claude_code import ClaudeCode
from agent_bench.client import Client, ClientError
from agent_bench.codex import Codex
from agent_bench.day import work_a_day
from agent_bench.stall import sit_out_a_stall
from compare import existing, positive

CLIENTS: dict[str, type[Client]] = {"claude": ClaudeCode, "codex": Codex, "aider": Aider}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag, kind in CLIENTS.items():
        parser.add_argument(f"--{flag}", type=existing, help=f"the program of {kind.name}")
    parser.add_argument("--template", type=existing, required=True, help="of Qwen3.5, Qwen3-Coder or gpt-oss")
    parser.add_argument("--tokenizer", type=existing, required=True, help="a tokenizer.json of byte-level BPE")
    parser.add_argument("--samovar", type=existing, default=str(Path(__file__).parent.parent / "build/samovar"))
    parser.add_argument("--server-flags", type=shlex.split, default=[], help="as in --server-flags=--no-pre-encode")
    parser.add_argument("--client-flags", type=shlex.split, default=[], help="as in --client-flags=--auto-commits")
    parser.add_argument("--context", type=positive, default=65536)
    parser.add_argument("--turns", type=positive, default=30, help="the minimum number of turns")
    parser.add_argument("--functions", type=positive, default=6, help="functions in each file, of eight lines each")
    parser.add_argument("--stall", type=positive, metavar="SECONDS", help="instead of a day, one turn that starts late")
    parser.add_argument("--keep", type=Path, help="a new folder in which logs and requests are kept")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not any(getattr(arguments, flag) for flag in CLIENTS):
        parser.error("Name at least one client: --claude, --codex or --aider.")
    if arguments.keep and arguments.keep.exists():
        parser.error(f"{arguments.keep} exists. Give --keep a new folder.")
    return arguments


def isolate() -> None:
    """Starts this program again where the clients can reach nothing but the server."""
    script = 'PATH="$PATH:/usr/sbin" ip link set lo up && exec "$@"'
    again = [sys.executable, *sys.argv, "--isolated"]
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", *again])


def report(client: Client, arguments: argparse.Namespace) -> bool:
    measure = sit_out_a_stall if arguments.stall else work_a_day
    try:
        print(f"{client.version()}: {measure(client, arguments)}", flush=True)
    except ClientError as error:
        print(f"{client.name} failed: {error}", flush=True)
        return False
    return True


def main() -> None:
    arguments = parse_arguments()
    if not arguments.isolated:
        isolate()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).resolve()
        programs = {flag: program for flag in CLIENTS if (program := getattr(arguments, flag))}
        clients = [
            CLIENTS[flag](program, folder / flag, arguments.context, arguments.client_flags)
            for flag, program in programs.items()
        ]
        # A stall uses no CPU time, so all clients can wait in parallel.
        with ThreadPoolExecutor(len(clients) if arguments.stall else 1) as pool:
            results = list(pool.map(lambda client: report(client, arguments), clients))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
