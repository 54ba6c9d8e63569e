#!/usr/bin/env python3
"""Measures tensor and pipeline parallelism: two ranks of one thread each, against one process of two threads.

With --links it measures the two ranks over a simulated link with added delay instead, and must be run under
`unshare --map-root-user --net`. Both modes need Open MPI.
"""

import argparse
import dataclasses
import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compare import existing, positive, print_row
from programs import Result, Test, bench, best_of, run
from two_machines import far_machine

MODES = ["tensor", "layer"]
LOCAL_MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--bind-to",
    "none",
    "-np",
    "2",
    "--mca",
    "pml",
    "ob1",
]


def bench_on_ranks(
    launcher: Sequence[object], program: Path, mode: str, sizes: Sequence[object]
) -> tuple[list[float], str]:
    """Runs `samovar bench` on two ranks. Returns the best speed of each test, and the log."""
    text, _ = run([*launcher, program, "bench", *sizes, "-t", 1, "-sm", mode, "-v", "-o", "json"], with_errors=True)
    rows, _ = json.JSONDecoder().raw_decode(text)
    return [max(row["samples_ts"]) for row in rows], text


def traffic(program: Path, model: Path, mode: str, flag: str) -> list[float]:
    """The bytes and the messages that one more token costs, summed over both ranks."""

    def totals(count: int) -> list[int]:
        sizes = ["-m", model, "-c", 2048, "-p", 0, "-n", 0, flag, count, "-r", 1]
        sent = re.findall(r"sent (\d+) bytes in (\d+) messages", bench_on_ranks(LOCAL_MPIRUN, program, mode, sizes)[1])
        return [sum(map(int, column)) for column in zip(*sent, strict=True)]

    few, many = (256, 512) if flag == "-p" else (8, 40)
    return [(more - less) / (many - few) for less, more in zip(totals(few), totals(many), strict=True)]


def on_one_machine(program: Path, test: Test, rounds: int) -> None:
    sizes = ["-m", test.model, "-p", test.prompt, "-n", test.generation, "-r", test.repetitions]
    results: dict[str, list[Result]] = {name: [] for name in ["one process", *MODES]}
    for _ in range(rounds):
        results["one process"].append(bench([program, "bench"], test))
        for mode in MODES:
            (prompt, generation), log = bench_on_ranks(LOCAL_MPIRUN, program, mode, sizes)
            peaks = [
                float(size) * 2 ** (30 if unit == "G" else 20) for size, unit in re.findall(r"most (\S+) (\w)iB", log)
            ]
            results[mode].append(Result(prompt, generation, int(max(peaks))))
    print_row(["Split", "Prefill", "Decode", "Peak of a process, MiB"])
    for name, each in results.items():
        best = best_of(each)
        print_row([name, f"{best.prompt:.1f}", f"{best.generation:.2f}", f"{best.peak_bytes / 2**20:.0f}"])
    print_row(["Split", "Bytes a prompt token", "Messages", "Bytes a generated token", "Messages"])
    for mode in MODES:
        figures = [figure for flag in ("-p", "-n") for figure in traffic(program, test.model, mode, flag)]
        print_row([mode, *(f"{figure:.2f}" for figure in figures)])


def over_a_link(program: Path, test: Test, links: Sequence[str], rounds: int) -> None:
    sizes = ["-m", test.model, "-p", test.prompt, "-n", test.generation, "-r", test.repetitions]
    print_row(
        [
            "Delay, ms",
            "Rate",
            "Round trip, ms",
            *(f"{mode} {kind}" for mode in MODES for kind in ("prefill", "decode")),
        ]
    )
    speeds: dict[str, list[list[float]]] = {link: [] for link in links}
    for round_number in range(1, rounds + 1):
        for link in links:
            delay, _, rate = link.partition("@")
            with (
                tempfile.TemporaryDirectory() as folder,
                far_machine(Path(folder), delay=float(delay) / 1000 or None, rate=rate or None) as far,
            ):
                speeds[link].append(
                    [speed for mode in MODES for speed in bench_on_ranks(far.mpirun(), program, mode, sizes)[0]]
                )
                if round_number == rounds:
                    best = (f"{max(each):.1f}" for each in zip(*speeds[link], strict=True))
                    print_row([delay, rate, f"{1000 * far.round_trip():.2f}", *best])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=existing)
    parser.add_argument("--samovar", type=existing, default=str(Path(__file__).parent.parent / "build/samovar"))
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--links", nargs="+", metavar="MS[@RATE]", help="one-way delays, as in 0 1 0.25@1gbit")
    arguments = parser.parse_args()
    test = Test(arguments.model, "f16", depth=0, prompt=512, generation=64, threads=2, repetitions=2)
    if arguments.links:
        over_a_link(
            arguments.samovar,
            dataclasses.replace(test, generation=32, repetitions=1),
            arguments.links,
            arguments.rounds,
        )
    else:
        on_one_machine(arguments.samovar, test, arguments.rounds)


if __name__ == "__main__":
    main()
