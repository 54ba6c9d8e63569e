#!/usr/bin/env python3
"""Compares samovar's prefill speed, decode speed and memory with llama.cpp's and ik_llama.cpp's.

Run nothing else meanwhile. The programs alternate for several rounds, so that noise affects them equally, and each
one's best figure counts. Every round is printed to standard error, and a Markdown table to standard output.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import chart
import programs
from programs import Result, Test

MEGABYTE = 10**6


def existing(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"{text} is not a file")
    return Path(text).absolute()


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is below 1")
    return int(text)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=existing, help="GGUF files")
    parser.add_argument("--samovar", type=existing, default=str(Path(__file__).parent.parent / "build/samovar"))
    parser.add_argument("--llama-cpp", type=existing, metavar="LLAMA_BENCH")
    parser.add_argument("--ik-llama-cpp", type=existing, metavar="LLAMA_SWEEP_BENCH")
    parser.add_argument("--caches", default="f16", help="cache types, with commas between them")
    parser.add_argument("-d", "--depth", type=int, default=0, help="tokens already in the context")
    parser.add_argument("-p", "--prompt", type=positive, default=512, help="tokens to prefill (llama-bench's pp)")
    parser.add_argument("-n", "--generation", type=positive, default=64, help="tokens to decode (llama-bench's tg)")
    parser.add_argument("-t", "--threads", type=positive, default=2)
    parser.add_argument("-r", "--repetitions", type=positive, default=1, help="within a round")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("-np", "--sequences", type=positive, default=1, help="sequences that run at once")
    parser.add_argument("--bandwidth", action="store_true", help="also give decode's share of the memory bandwidth")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the figures into this file")
    arguments = parser.parse_args()
    if arguments.sequences > 1 and arguments.depth > 0:
        parser.error("the peers cannot run several sequences at a depth")
    return arguments


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def describe(test: Test, results: dict[str, Result], allowed_bytes: float) -> list[str]:
    ours, *peers = results.values()
    cells = [test.model.stem, test.cache] + [f"{each.prompt:.0f} / {each.generation:.1f}" for each in results.values()]
    if peers:
        fastest = programs.best_of(peers)
        cells.append(f"{ours.prompt / fastest.prompt:.2f} / {ours.generation / fastest.generation:.2f}")
    return [*cells, f"{ours.peak_bytes / MEGABYTE:.0f} of {allowed_bytes / MEGABYTE:.0f}"]


def main() -> None:
    arguments = read_arguments()
    runners: dict[str, Callable[[Test], Result]] = {"samovar": partial(programs.samovar, arguments.samovar)}
    if arguments.llama_cpp:
        runners["llama.cpp"] = partial(programs.llama_cpp, arguments.llama_cpp)
    if arguments.ik_llama_cpp:
        runners["ik_llama.cpp"] = partial(programs.ik_llama_cpp, arguments.ik_llama_cpp)
    sizes = (arguments.depth, arguments.prompt, arguments.generation, arguments.threads, arguments.repetitions)
    caches = arguments.caches.split(",")
    tests = [Test(model, cache, *sizes, arguments.sequences) for model, cache in product(arguments.models, caches)]
    ceilings: dict[Test, list[float]] = {test: [] for test in tests}

    rounds: dict[tuple[Test, str], list[Result]] = {key: [] for key in product(tests, runners)}
    for number, (test, name) in product(range(1, arguments.rounds + 1), rounds):
        result = runners[name](test)
        rounds[test, name].append(result)
        if arguments.bandwidth and name == "samovar":
            ceilings[test].append(programs.memory_ceiling(arguments.samovar, test))
        label = f"Round {number}, {test.model.stem}, {test.cache}, {name}"
        print(f"{label}: {result.prompt:.1f} / {result.generation:.1f}", file=sys.stderr)

    print(f"Tokens a second at depth {arguments.depth}, as prefill / decode.")
    print("Memory is samovar's peak, of what it may use: 1.15 times the file, the cache in use, and 100 MB.\n")
    header = ["Model", "Cache", *runners, *(["Times the fastest peer"] if len(runners) > 1 else []), "Memory, MB"]
    header += ["Of the bandwidth"] if arguments.bandwidth else []
    print_row(header)
    print_row(["---"] * len(header))
    best = {test: {name: programs.best_of(rounds[test, name]) for name in runners} for test in tests}
    for test, results in best.items():
        cache_bytes = test.sequences * programs.cache_bytes(arguments.samovar, test)
        cells = describe(test, results, 1.15 * test.model.stat().st_size + cache_bytes + 100 * MEGABYTE)
        if arguments.bandwidth:
            cells.append(f"{results['samovar'].generation / max(ceilings[test]):.0%}")
        print_row(cells)
    if arguments.chart:
        rows = {test.model.stem + (f", {test.cache}" if len(caches) > 1 else ""): best[test] for test in tests}
        arguments.chart.write_text(chart.draw(rows), encoding="utf-8")


if __name__ == "__main__":
    main()
