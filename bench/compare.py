#!/usr/bin/env python3
"""Compares samovar's prefill speed, decode speed and memory with those of llama.cpp, ik_llama.cpp and OpenVINO.

Run nothing else meanwhile. The programs alternate for several rounds, so that noise affects them equally. Prefill is
each program's best round. Decode varies with the memory's speed, so it is the median, and its ratio is the median of
the rounds' ratios. Every round is printed to standard error, and a Markdown table to standard output.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import chart
import programs
from programs import Result, Test

MEGABYTE = 10**6
Rounds = dict[str, list[Result]]  # for each program, samovar first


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
    parser.add_argument("models", nargs="+", help="GGUF files, or OWNER/REPO:TYPE to download and convert real weights")
    parser.add_argument("--samovar", type=existing, default=str(Path(__file__).parent.parent / "build/samovar"))
    llama_cpp = parser.add_mutually_exclusive_group()
    llama_cpp.add_argument("--llama-cpp", type=existing, metavar="LLAMA_BENCH")
    llama_cpp.add_argument("--llama-cpp-python", type=existing, metavar="PYTHON", help="one that has this package")
    parser.add_argument("--openvino", type=existing, metavar="PYTHON", help="one that has openvino-genai")
    parser.add_argument("--ik-llama-cpp", type=existing, metavar="LLAMA_SWEEP_BENCH")
    parser.add_argument("--caches", default="f16", help="cache types, with commas between them")
    parser.add_argument("-d", "--depth", type=int, default=0, help="tokens already in the context")
    parser.add_argument("-p", "--prompt", type=positive, default=512, help="tokens to prefill (llama-bench's pp)")
    parser.add_argument("-n", "--generation", type=positive, default=64, help="tokens to decode (llama-bench's tg)")
    parser.add_argument("-t", "--threads", type=positive, default=2)
    parser.add_argument("-r", "--repetitions", type=positive, default=1, help="within a round")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("-np", "--sequences", type=positive, default=1, help="sequences that run at once")
    parser.add_argument("--bandwidth", action="store_true", help="also give decode's share of the memory bandwidth")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the figures into this file")
    arguments = parser.parse_args()
    if arguments.sequences > 1 and arguments.depth > 0:
        parser.error("the peers cannot run several sequences at a depth")
    if arguments.sequences > 1 and arguments.llama_cpp_python:
        parser.error("llama-cpp-python runs one sequence; use --llama-cpp")
    if arguments.openvino and (arguments.sequences > 1 or arguments.depth > 0):
        parser.error("OpenVINO is timed only on one sequence, with an empty context")
    for model in arguments.models:
        if not Path(model).is_file() and not re.fullmatch(r"[^/:]+/[^/:]+:\w+", model):
            parser.error(f"{model} is neither a file nor OWNER/REPO:TYPE")
    return arguments


def print_row(cells: list[str]) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def gguf_file(model: str, samovar: Path, folder: Path) -> Path:
    if Path(model).is_file():
        return Path(model).absolute()
    repository, weight_type = model.split(":")
    file = folder / f"{repository.split('/')[1]}-{weight_type.upper()}.gguf"
    programs.run([samovar, "convert", "-hf", repository, "--type", weight_type.lower(), "-o", file])
    return file


def choose_runners(arguments: argparse.Namespace) -> dict[str, Callable[[Test], Result]]:
    runners: dict[str, Callable[[Test], Result]] = {"samovar": partial(programs.samovar, arguments.samovar)}

    def add_package(name: str, python: Path, package: str) -> None:
        print(f"{name} is the package {package} {programs.package_version(python, package)}.")
        runners[name] = partial(programs.python_peer, python, package)

    if arguments.llama_cpp:
        runners["llama.cpp"] = partial(programs.llama_cpp, arguments.llama_cpp)
    if arguments.llama_cpp_python:
        add_package("llama.cpp", arguments.llama_cpp_python, "llama-cpp-python")
    if arguments.ik_llama_cpp:
        runners["ik_llama.cpp"] = partial(programs.ik_llama_cpp, arguments.ik_llama_cpp)
    if arguments.openvino:
        add_package("OpenVINO", arguments.openvino, "openvino-genai")
    return runners


def summary(results: list[Result]) -> Result:
    best = programs.best_of(results)
    return Result(best.prompt, median(result.generation for result in results), best.peak_bytes)


def lead(rounds: Rounds) -> tuple[float, float]:
    """How many times as fast samovar is as the fastest peer, in prefill and in decode."""
    ours, *peers = rounds.values()
    fastest = max(peers, key=lambda results: summary(results).generation)
    return (
        summary(ours).prompt / max(summary(results).prompt for results in peers),
        median(our.generation / their.generation for our, their in zip(ours, fastest, strict=True)),
    )


def describe(test: Test, rounds: Rounds, samovar: Path) -> list[str]:
    results = [summary(each) for each in rounds.values()]
    cells = [test.model.stem, test.cache] + [f"{each.prompt:.0f} / {each.generation:.1f}" for each in results]
    if len(rounds) > 1:
        cells.append("{:.2f} / {:.2f}".format(*lead(rounds)))
    allowed = 1.15 * test.model.stat().st_size + test.sequences * programs.cache_bytes(samovar, test) + 100 * MEGABYTE
    return [*cells, f"{results[0].peak_bytes / MEGABYTE:.0f} of {allowed / MEGABYTE:.0f}"]


def compare(arguments: argparse.Namespace, models: list[Path]) -> None:
    runners = choose_runners(arguments)
    sizes = (arguments.depth, arguments.prompt, arguments.generation, arguments.threads, arguments.repetitions)
    caches = arguments.caches.split(",")
    tests = [Test(model, cache, *sizes, arguments.sequences) for model, cache in product(models, caches)]
    rounds: dict[Test, Rounds] = {test: {name: [] for name in runners} for test in tests}
    bandwidth_shares: dict[Test, list[float]] = {test: [] for test in tests}
    for number, test, name in product(range(1, arguments.rounds + 1), tests, runners):
        result = runners[name](test)
        rounds[test][name].append(result)
        if arguments.bandwidth and name == "samovar":
            bandwidth_shares[test].append(result.generation / programs.memory_ceiling(arguments.samovar, test))
        label = f"Round {number}, {test.model.stem}, {test.cache}, {name}"
        print(f"{label}: {result.prompt:.1f} / {result.generation:.1f}", file=sys.stderr)

    print(f"Tokens a second at depth {arguments.depth}, as prefill / decode.")
    print("Memory is samovar's peak, of what it may use: 1.15 times the file, the cache in use, and 100 MB.\n")
    header = ["Model", "Cache", *runners, *(["Times the fastest peer"] if len(runners) > 1 else []), "Memory, MB"]
    header += ["Of the bandwidth"] if arguments.bandwidth else []
    print_row(header)
    print_row(["---"] * len(header))
    for test in tests:
        share = [f"{median(bandwidth_shares[test]):.0%}"] if arguments.bandwidth else []
        print_row(describe(test, rounds[test], arguments.samovar) + share)
    if arguments.chart:
        rows = {
            test.model.stem + (f", {test.cache}" if len(caches) > 1 else ""): {
                name: summary(results) for name, results in rounds[test].items()
            }
            for test in tests
        }
        arguments.chart.write_text(chart.draw(rows), encoding="utf-8")


def main() -> None:
    arguments = read_arguments()
    with tempfile.TemporaryDirectory() as folder:
        compare(arguments, [gguf_file(model, arguments.samovar, Path(folder)) for model in arguments.models])


if __name__ == "__main__":
    main()
