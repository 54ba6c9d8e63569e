#!/usr/bin/env python3
"""Measures speculative decoding on a code edit, where most drafts are accepted, and on a story, where few are.

It prints the decode speed, and how many draft tokens were accepted. It needs a real chat model.
"""

import argparse
import re
import sys
from itertools import product
from pathlib import Path

from compare import positive, print_row
from programs import run

CODE = """import csv
from collections import defaultdict


def read_orders(path):
    with open(path, newline="") as file:
        return [row for row in csv.DictReader(file) if row["status"] != "cancelled"]


def totals_by_customer(orders):
    totals = defaultdict(float)
    for order in orders:
        totals[order["customer"]] += float(order["price"]) * int(order["quantity"])
    return totals


def print_report(path, count=10):
    totals = totals_by_customer(read_orders(path))
    ranked = sorted(totals.items(), key=lambda item: item[1], reverse=True)
    for place, (customer, total) in enumerate(ranked[:count], start=1):
        print(f"{place:2}. {customer:30} {total:10.2f}")
"""
TASKS = {
    "Code edit": (
        f"Rename read_orders to load_orders, and give the whole file back.\n```python\n{CODE}```",
        "```python\n",
        0,
    ),
    "Story": ("Tell me a long story about a lighthouse keeper.", "", 0.8),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model whose template is ChatML")
    parser.add_argument("--draft", help="a smaller model of its family")
    parser.add_argument("--quant", default="q8_0")
    parser.add_argument("--samovar", default=Path(__file__).parent.parent / "build/samovar")
    parser.add_argument("--rounds", type=positive, default=3)
    arguments = parser.parse_args()
    ways: dict[str, list[object]] = {"Plain": ["--no-lookup"], "Look-up": []}
    if arguments.draft:
        ways["Draft model alone"] = ["--no-lookup", "-md", Path(arguments.draft).absolute()]

    print_row(["Tokens a second", *ways])
    print_row(["---"] * (1 + len(ways)))
    for task, (question, reply_start, temperature) in TASKS.items():
        prompt = f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{reply_start}"
        command = [Path(arguments.samovar).absolute(), "run", "-m", Path(arguments.model).absolute()]
        command += ["--quant", arguments.quant, "-p", prompt, "--no-escape", "-n", 200, "--temp", temperature, "-s", 1]
        speeds = dict.fromkeys(ways, 0.0)
        accepted = dict.fromkeys(ways, "")
        replies = set()
        for _, way in product(range(arguments.rounds), ways):
            output = run([*command, "-v", *ways[way]], with_errors=True)[0]
            [(speed, accepted[way])] = re.findall(r"generated at (\S+) a second( \(\d+ of \d+)?", output)
            speeds[way] = max(speeds[way], float(speed))
            replies.add(output.split("info: ")[0])
        if len(replies) > 1:
            sys.exit("The replies differ.")
        print_row(
            [task, *(f"{speeds[way]:.1f}" + (f"{accepted[way]} accepted)" if accepted[way] else "") for way in ways)]
        )


if __name__ == "__main__":
    main()
