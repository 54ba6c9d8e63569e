#!/usr/bin/env python3
"""Measures speculative decoding on a code edit, where most drafts are accepted, and on prose, where fewer are.

It prints the decode speed, its ratio to the speed without drafts, and how many draft tokens were accepted. Each way of
drafting has a server of its own, and they take turns with the same requests, so that a busy machine slows all alike.
Each round has another seed. It needs a real chat model.
"""

import argparse
import json
import re
import subprocess
import sys
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare import positive, print_row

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
CODE_EDIT = f"Rename read_orders to load_orders, and give the whole file back.\n```python\n{CODE}```"
PROSE = [
    "Tell me a long story about a lighthouse keeper.",
    "Explain in a few paragraphs why the seasons change.",
    "Write a long letter to a friend about your first week in a new city.",
    "Write an essay on what makes a good teacher.",
]


@dataclass(frozen=True)
class Task:
    batches: list[list[str]]  # the questions of a batch are asked at once
    temperature: float
    reply_start: str = ""


TASKS = {
    "Code edit": Task([[CODE_EDIT]], 0, "```python\n"),
    "Prose": Task([[question] for question in PROSE], 0.8),
    "Prose, 2 at once": Task([PROSE[:2], PROSE[2:]], 0.8),
    "Prose, 4 at once": Task([PROSE], 0.8),
}


@dataclass
class Totals:
    tokens: int = 0
    seconds: float = 0
    drafted: int = 0
    accepted: int = 0

    def add(self, batch: Sequence[dict[str, Any]]) -> None:
        timings = [reply["timings"] for reply in batch]
        self.tokens += sum(each["predicted_n"] for each in timings)
        self.seconds += max(each["predicted_ms"] for each in timings) / 1000
        self.drafted += sum(each.get("draft_n", 0) for each in timings)
        self.accepted += sum(each.get("draft_n_accepted", 0) for each in timings)

    def describe(self, plain: "Totals") -> str:
        speed = f"{self.tokens / self.seconds:.1f}"
        if self is plain:
            return speed
        return f"{speed} ({plain.seconds / self.seconds:.2f}x; {self.accepted} of {self.drafted} accepted)"


@contextmanager
def serving(words: Sequence[object]) -> Iterator[str]:
    """Starts a server, and gives its address."""
    with (
        subprocess.Popen([str(word) for word in words], stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(1) as reader,
    ):
        assert server.stderr is not None
        try:
            log = ""
            while not (address := re.search(r"http://\S+:\d+", log)):
                line = server.stderr.readline()
                if not line:
                    sys.exit(f"The server did not start:\n{log}")
                log += line
            reader.submit(server.stderr.read)  # or its log would fill the pipe
            yield address.group()
        finally:
            server.terminate()


def ask(address: str, requests: Sequence[dict[str, object]]) -> list[dict[str, Any]]:
    def post(body: dict[str, object]) -> Any:
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{address}/completion", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            return json.load(response)

    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(post, requests))


def measure(name: str, servers: dict[str, str], rounds: int, length: int) -> dict[str, Totals]:
    task = TASKS[name]
    totals = {way: Totals() for way in servers}
    for turn, questions in enumerate(task.batches * rounds):
        requests: list[dict[str, object]] = [
            {
                "prompt": f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n{task.reply_start}",
                "n_predict": length,
                "temperature": task.temperature,
                "seed": 1 + turn * len(questions) + index,
                "cache_salt": f"{name} {turn}",  # so that a draft model prefills each prompt
            }
            for index, question in enumerate(questions)
        ]
        replies = set()
        for way in list(servers)[:: -1 if turn % 2 else 1]:
            batch = ask(servers[way], requests)
            totals[way].add(batch)
            replies.add(tuple(reply["content"] for reply in batch))
        if len(replies) > 1:
            sys.exit("The replies differ.")
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model whose template is ChatML")
    parser.add_argument("--draft", help="a smaller model of its family")
    parser.add_argument("--quant", default="q8_0")
    parser.add_argument("--samovar", default=Path(__file__).parent.parent / "build/samovar")
    parser.add_argument("--rounds", type=positive, default=2)
    parser.add_argument("--tokens", type=positive, default=200, help="the length of each reply")
    parser.add_argument("--task", action="append", choices=TASKS, help="only this one; may be repeated")
    arguments = parser.parse_args()
    ways: dict[str, list[object]] = {"Plain": ["--no-lookup"], "Look-up": []}
    if arguments.draft:
        ways["Draft model alone"] = ["--no-lookup", "-md", arguments.draft]
        ways["Both"] = ["-md", arguments.draft]

    command = [arguments.samovar, "serve", "-m", arguments.model, "--quant", arguments.quant, "-c", 2048, "--port", 0]
    with ExitStack() as stack:
        servers = {way: stack.enter_context(serving([*command, *flags])) for way, flags in ways.items()}
        for address in servers.values():
            ask(address, [{"prompt": "Hello", "n_predict": 1}])  # waits for the weights
        print_row(["Tokens a second", *ways])
        print_row(["---"] * (1 + len(ways)))
        for name in arguments.task or TASKS:
            totals = measure(name, servers, arguments.rounds, arguments.tokens)
            print_row([name, *(each.describe(totals["Plain"]) for each in totals.values())])


if __name__ == "__main__":
    main()
