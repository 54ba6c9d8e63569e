#!/usr/bin/env python3
"""Times the first token after a picture: from the start of a program, and on a server with each of its caches."""

import argparse
import base64
import json
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

from compare import existing, positive, print_row
from programs import run, serving

QUESTION = "What is in this picture?"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def seconds_to_run(command: list[object]) -> float:
    start = time.monotonic()
    run(command)
    return time.monotonic() - start


def post(url: str, body: dict[str, Any]) -> Any:
    return OPENER.open(urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"}))


def ask(address: str, picture: bytes, question: str, system: str = "") -> list[str]:
    """The seconds to the first token, and how many of the prompt's tokens were computed."""
    url = "data:image/jpeg;base64," + base64.b64encode(picture).decode()
    parts = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": question}]
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": parts}]
    start = time.monotonic()
    usage = json.load(post(f"{address}/v1/chat/completions", {"messages": messages, "max_tokens": 1}))["usage"]
    computed = usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
    return [f"{time.monotonic() - start:.2f}", f"{computed} of {usage['prompt_tokens']}"]


def stream(address: str) -> str:
    """The speed of a reply, and its longest pause."""
    body = {"prompt": "Once", "n_predict": 300, "ignore_eos": True, "stream": True}
    times = [time.monotonic() for line in post(f"{address}/completion", body) if line.startswith(b"data:")]
    pause = max(later - earlier for earlier, later in pairwise(times))
    return (
        f"{(len(times) - 1) / (times[-1] - times[0]):.0f} tokens a second, with pauses of {pause * 1000:.0f} ms at most"
    )


def compare_caches(serve: list[object], picture: bytes) -> None:
    print_row(["Request", "Seconds", "Tokens computed"])
    print_row(["---"] * 3)
    with serving(serve) as address:
        print_row(["A new picture", *ask(address, picture, QUESTION)])
        print_row(["A second question", *ask(address, picture, "Describe it in one word.")])
        print_row(["In another conversation", *ask(address, picture, QUESTION, "Be brief.")])
    with serving(serve) as address, ThreadPoolExecutor() as pool:
        print_row(["A third question, after a restart", *ask(address, picture, "Is it a photo?")])
        print_row(["In a third conversation, after it", *ask(address, picture, QUESTION, "Use long words.")])
        print(f"\nAlone, a reply streams at {stream(address)}.")
        encoding = pool.submit(ask, address, picture + b"\0", QUESTION)  # one more byte makes it a new picture
        time.sleep(0.5)
        print(f"While a picture is encoded, it streams at {stream(address)}.")
        print(f"That picture then takes {encoding.result()[0]} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "mmproj", "picture"):
        parser.add_argument(name, type=existing)
    parser.add_argument("--samovar", type=existing, default=str(Path(__file__).parent.parent / "build/samovar"))
    parser.add_argument("--llama-mtmd-cli", type=existing)
    parser.add_argument("--threads", type=positive, default=2)
    parser.add_argument("--rounds", type=positive, default=3)
    arguments = parser.parse_args()
    model = ["-m", arguments.model, "--mmproj", arguments.mmproj, "-t", arguments.threads, "-c", 4096]
    if arguments.llama_mtmd_cli:
        task = [*model, "--image", arguments.picture, "-p", QUESTION, "-n", 1]
        commands = [[arguments.samovar, "chat", *task], [arguments.llama_mtmd_cli, "--no-warmup", *task]]
        rounds = [[seconds_to_run(command) for command in commands] for _ in range(arguments.rounds)]
        own, peer = (min(times) for times in zip(*rounds, strict=True))
        print(f"samovar takes {own:.1f} s and llama-mtmd-cli {peer:.1f} s, a ratio of {own / peer:.2f}.\n")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "key").write_text("a key for one benchmark, of 32 bytes or more")
        cache = ["--cache-dir", Path(folder, "cache"), "--cache-key-file", Path(folder, "key")]
        compare_caches(
            [arguments.samovar, "serve", *model, *cache, "--spec-type", "none"], arguments.picture.read_bytes()
        )


if __name__ == "__main__":
    main()
