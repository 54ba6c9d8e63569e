#!/usr/bin/env python3
"""Times a server from its start to its first generated token, with the model's file in the page cache."""

import argparse
import json
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from compare import existing, positive, print_row

REQUEST = json.dumps({"prompt": "Hello", "n_predict": 1}).encode()


def seconds_to_first_token(command: list[object]) -> float:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/completion", REQUEST, {"Content-Type": "application/json"}
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    words = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    start = time.monotonic()
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                try:
                    opener.open(request).read()
                    return time.monotonic() - start
                except OSError:  # it does not listen yet, or is loading
                    time.sleep(0.01)
            sys.exit(f"{' '.join(words)} failed.")
        finally:
            server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=existing)
    parser.add_argument("--samovar", type=existing, default=str(Path(__file__).parent.parent / "build/samovar"))
    parser.add_argument("--llama-server", type=existing, required=True)
    parser.add_argument("--rounds", type=positive, default=5)
    arguments = parser.parse_args()
    commands: list[list[object]] = [
        [arguments.samovar, "serve"],
        [arguments.llama_server, "--no-warmup", "-fit", "off"],
    ]
    print_row(["Model", "samovar, s", "llama-server, s"])
    print_row(["---"] * 3)
    for model in arguments.models:
        rounds = [
            [seconds_to_first_token([*command, "-m", model, "-t", 2, "-c", 4096]) for command in commands]
            for _ in range(arguments.rounds)
        ]
        print_row([model.stem, *(f"{min(times):.2f}" for times in zip(*rounds, strict=True))])


if __name__ == "__main__":
    main()
