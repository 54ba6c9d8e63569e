"""Runs one speed test on samovar or on a peer, and reads what it prints."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Test:
    """A prefill of `prompt` tokens and a decode of `generation` tokens, each after `depth` tokens of context."""

    model: Path
    cache: str
    depth: int
    prompt: int
    generation: int
    threads: int
    repetitions: int
    sequences: int = 1

    @property
    def context(self) -> int:
        return self.depth + max(self.prompt, self.generation)

    @property
    def model_flags(self) -> list[object]:
        return ["-m", self.model, "-t", self.threads, "-ctk", self.cache, "-ctv", self.cache]


@dataclass(frozen=True)
class Result:
    prompt: float  # prefill, in tokens a second
    generation: float  # decode, in tokens a second
    peak_bytes: int


def run(command: Sequence[object], with_errors: bool = False) -> tuple[str, int]:
    """Returns the program's standard output and its peak memory. Some peers write logs into their working folder."""
    words = [str(word) for word in command]
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile("w+", errors="replace") as output,
        tempfile.TemporaryFile("w+", errors="replace") as errors,
    ):
        try:
            process = subprocess.Popen(words, stdout=output, stderr=errors, cwd=folder)
        except OSError as error:
            sys.exit(f"Cannot run {words[0]}: {error.strerror}.")
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(words)} failed:\n{errors.read()[-2000:]}")
        text = output.read() + (errors.read() if with_errors else "")
        return text, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextmanager
def serving(command: Sequence[object]) -> Iterator[str]:
    """Runs `samovar serve` on a free port, and gives its address once it is ready."""
    words = [*map(str, command), "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        found = next(filter(None, (re.search(r"Serving .* at (\S+)", line) for line in process.stderr or [])), None)
        if found is None:
            sys.exit(f"{' '.join(words)} failed.")
        try:
            yield found[1]
        finally:
            process.terminate()
            process.communicate()


def bench(command: Sequence[object], test: Test) -> Result:
    """For `samovar bench` and llama-bench, which share their flags and their JSON."""
    sizes = ["-p", test.prompt, "-n", test.generation, "-r", test.repetitions] + ["-d", test.depth] * (test.depth > 0)
    output, peak = run([*command, *test.model_flags, *sizes, "-o", "json"])
    rows = json.loads(output)

    def best(size: str) -> float:
        return float(max(rate for row in rows if row[size] > 0 for rate in row["samples_ts"]))

    return Result(best("n_prompt"), best("n_gen"), peak)


def samovar(program: Path, test: Test) -> Result:
    return bench([program, "bench", "-np", test.sequences], test)


def batched(program: Path, flags: Sequence[object], test: Test) -> Result:
    """For several sequences, both peers have llama-batched-bench beside their other programs.

    It decodes on top of its prompts, so decode is timed in a separate run with prompts of one token.
    """

    def measure(prompt: int, generation: int) -> tuple[dict[str, float], int]:
        sizes = [
            "-c",
            test.sequences * (test.context + 256),
            "-npp",
            prompt,
            "-ntg",
            generation,
            "-npl",
            test.sequences,
        ]
        output, peak = run([program.with_name("llama-batched-bench"), *test.model_flags, *flags, *sizes], True)
        cells = [line.split("|") for line in output.splitlines() if re.match(r"\|\s*\d", line)][-1]
        return {"prompt": float(cells[6]), "generation": float(cells[8])}, peak

    (prompts, peak), (generations, _) = measure(test.prompt, 1), measure(1, test.generation)
    return Result(prompts["prompt"], generations["generation"], peak)


def llama_cpp(program: Path, test: Test) -> Result:
    """A float KV cache is timed with and without flash attention, since either may be faster."""
    if test.sequences > 1:
        return best_of([batched(program, ["-fa", choice], test) for choice in ("on", "off")])
    return bench([program, "-fa", "1" if test.cache.startswith("q") else "0,1"], test)


def ik_llama_cpp(program: Path, test: Test) -> Result:
    """Its llama-bench has no depth. llama-sweep-bench walks through the context, and reports in its log."""
    if test.sequences > 1:
        return batched(program, ["-rtr"], test)
    if test.depth == 0:
        return bench([program.with_name("llama-bench"), "-rtr", 1], test)
    if test.depth % test.prompt != 0 or test.generation > test.prompt:
        sys.exit("For ik_llama.cpp the depth must be a multiple of the prompt, and the generation no longer than it.")
    sizes = ["-c", test.context, "-b", test.prompt, "-ub", test.prompt, "-n", test.generation]
    steps = ["--sweep-stride", test.depth // test.prompt, "--no-warmup", "-wb", "--output-format", "jsonl"]
    output, peak = run([program, *test.model_flags, *sizes, *steps, "-rtr"], with_errors=True)
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return best_of([Result(row["speed_pp"], row["speed_tg"], peak) for row in rows if row["n_kv"] == test.depth])


def python_peer(python: Path, package: str, test: Test) -> Result:
    fields = json.dumps(asdict(test), default=str)
    output, peak = run([python, Path(__file__).absolute().with_name("python_peers.py"), package, fields])
    return best_of([Result(prompt, generation, peak) for prompt, generation in json.loads(output.splitlines()[-1])])


def package_version(python: Path, package: str) -> str:
    return run([python, "-c", "import importlib.metadata as m, sys; print(m.version(sys.argv[1]))", package])[0].strip()


def best_of(results: Sequence[Result]) -> Result:
    """The highest speeds, and the highest peak memory."""
    return Result(
        max(result.prompt for result in results),
        max(result.generation for result in results),
        max(result.peak_bytes for result in results),
    )


def cache_bytes(program: Path, test: Test) -> int:
    output, _ = run([program, "info", *test.model_flags, "-c", test.context, "--json"])
    return int(json.loads(output)["kv_cache_bytes"])


def memory_ceiling(program: Path, test: Test) -> float:
    """The tokens a second that decode would reach if it only read the weights and the KV cache (the roofline)."""
    sizes = ["-p", 0, "-n", test.generation, "-d", test.depth, "-np", test.sequences, "-r", 1]
    output, _ = run([program, "bench", *test.model_flags, *sizes, "--profile", "-o", "json"])
    profile = json.loads(output)[0]["profile"]
    return float(
        test.generation * test.sequences * profile["bytes_per_second"] / sum(op["bytes"] for op in profile["ops"])
    )
