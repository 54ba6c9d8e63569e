#!/usr/bin/env python3
"""Measures what the disk cache saves and costs.

It times a prompt after a restart, the overhead of writing, the pause that a restore causes in another request's stream,
and start-up with many entries.
"""

import argparse
import json
import os
import random
import statistics
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

from compare import existing, positive
from programs import serving

Json = dict[str, Any]
GREEDY = {"temperature": 0, "ignore_eos": True}


class Client:
    def __init__(self, url: str) -> None:
        self.url = url
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def complete(self, prompt: list[int], count: int) -> Json:
        body = {"prompt": prompt, "n_predict": count, "n_probs": 20 if count == 1 else 0} | GREEDY
        return dict(json.load(self.opener.open(f"{self.url}/completion", json.dumps(body).encode())))

    def arrivals(self, prompt: list[int]) -> Iterator[float]:
        body = {"prompt": prompt, "stream": True} | GREEDY
        with self.opener.open(f"{self.url}/completion", json.dumps(body).encode()) as response:
            yield from (time.monotonic() for line in response if line.startswith(b"data:"))


class Bench:
    def __init__(self, arguments: argparse.Namespace, scratch: Path) -> None:
        self.arguments, self.scratch = arguments, scratch
        self.prompt = tokens(arguments.length, 0)
        (scratch / "key").write_text(os.urandom(32).hex())
        (scratch / "key").chmod(0o600)

    @contextmanager
    def server(self, folder: str | None) -> Iterator[Client]:
        words = [self.arguments.samovar, "serve", "-m", self.arguments.model, "--no-lookup"]
        words += ["-c", self.arguments.length + 2048]
        if folder:
            words += ["--cache-dir", self.scratch / folder, "--cache-key-file", self.scratch / "key"]
        with serving(words) as address:
            yield Client(address)

    def restart(self) -> None:
        with self.server("small") as client:
            cold = client.complete(self.prompt, 1)
        with self.server("small") as client:
            warm = client.complete(self.prompt, 1)
        same = cold["completion_probabilities"] == warm["completion_probabilities"]
        size = sum(path.stat().st_size for path in entries_in(self.scratch / "small"))
        print(
            f"Restart: {cold['timings']['prompt_ms']:.0f} ms cold, {warm['timings']['prompt_ms']:.0f} ms from "
            f"{size >> 20} MiB on disk, {warm['timings']['prompt_n']} computed, the same scores: {same}"
        )

    def writing(self) -> None:
        """Alternates a server with a disk cache and one without, so that noise affects both equally."""
        ratios: dict[str, list[float]] = {"prompt": [], "predicted": []}
        with self.server(None) as plain, self.server("written") as writer:
            for turn in range(self.arguments.rounds):
                order = [plain, writer][:: 1 if turn % 2 == 0 else -1]
                timings = {client: client.complete(tokens(256, turn + 1), 128)["timings"] for client in order}
                for name, values in ratios.items():
                    values.append(timings[writer][f"{name}_ms"] / timings[plain][f"{name}_ms"] - 1)
        for name, values in ratios.items():
            low, middle, high = statistics.quantiles(values)
            print(f"Writing: {name} time {middle:+.1%}, with quartiles of {low:+.1%} and {high:+.1%}")

    def restoring(self) -> None:
        with self.server("small") as client, ThreadPoolExecutor(1) as pool:
            stream = client.arrivals(tokens(8, -1))
            before = [next(stream) for _ in range(32)]
            restore = pool.submit(client.complete, self.prompt, 1)
            during = before[-1:]
            while not restore.done():
                during.append(next(stream))
        usual, longest = statistics.median(gaps(before)), max(gaps(during))
        print(f"Restoring: a stream has a token every {usual:.0f} ms, and pauses for {longest:.0f} ms at most")

    def starting(self) -> None:
        """Pads the cache with fake entries: hard links to a small file, named like real entries."""
        entries = entries_in(self.scratch / "small")
        for count in (2_000, 20_000):
            for _ in range(count - len(entries_in(self.scratch / "small"))):
                folder = entries[0].parent.with_name(os.urandom(1).hex())
                folder.mkdir(exist_ok=True)
                (folder / os.urandom(len(entries[0].name) // 2).hex()).hardlink_to(self.scratch / "key")
            times = []
            for _ in range(5):
                start = time.monotonic()
                with self.server("small") as client:
                    ready = time.monotonic()
                    client.complete(self.prompt, 1)
                    times.append((ready - start, time.monotonic() - start))
            ready, answered = (1000 * min(column) for column in zip(*times, strict=True))
            print(f"Starting with {count} entries: ready after {ready:.0f} ms, a warm reply after {answered:.0f} ms")


def tokens(count: int, seed: int) -> list[int]:
    return random.Random(f"{seed}").choices(range(32, 127), k=count)


def gaps(times: list[float]) -> list[float]:
    return [1000 * (later - earlier) for earlier, later in pairwise(times)]


def entries_in(folder: Path) -> list[Path]:
    return list(folder.glob("*/*/??/*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=existing)
    parser.add_argument("--samovar", type=existing, default=str(Path(__file__).parent.parent / "build/samovar"))
    parser.add_argument("--length", type=positive, default=4096, help="tokens in the prompt that is restored")
    parser.add_argument("--rounds", type=positive, default=20, help="rounds in which writing is timed")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(parser.parse_args(), Path(scratch))
        for measure in (bench.restart, bench.writing, bench.restoring, bench.starting):
            measure()


if __name__ == "__main__":
    main()
