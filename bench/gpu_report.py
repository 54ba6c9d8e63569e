"""Checks and times a GPU, and prints one report in Markdown.

It builds nothing and needs no network, so the programs of `scripts/build --tests` can be copied from another machine.
Writing the model needs the Python packages numpy and gguf. Each step has a time limit. If one fails, the rest still
run, and the exit status is 1.

steps (by default all):
  devices   the machine, the driver and the shapes of its tiles (cooperative matrices)
  check     samovar check
  tests     the op tests and the bit-for-bit tests of test_vulkan
  rates     how fast the kernels read the output matrix, and multiply by the MLP's matrices
  speed     prompts, replies, deep contexts and many users, beside their ceilings
  profile   the time of each round of kernels
  tiles     speed and bits, with and without tiles
  peer      llama.cpp on the same model

environment (with the defaults):
  SAMOVAR_BUILD        the folder of samovar and test_vulkan (build)
  SAMOVAR_TEST_DEVICE  the device's number (that of the first real GPU, or else 0)
  SHAPE, MIX           the model, as bench/random_model.py names it (llama-3.1-8b, q4_k_m)
  MODEL_FOLDER         where to keep the model for later runs (a temporary folder)
  PROMPT, GENERATION   the tokens of a prompt (512) and of a reply (128)
  DEPTHS, USERS        the depths of the context (0,8192), and the concurrent users (32)
  BANDWIDTH, TOPS      for the ceilings: the GPU's nominal GB/s, and its trillions of dense int8 operations a second
  CHECK_ONLY           a part of the names of the check's cases to run; GTEST_FILTER does that for the tests
  LLAMA_BENCH          the path of llama.cpp's llama-bench
  STEP_SECONDS         the time limit of each step (570)
"""

import argparse
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
STEPS = ["devices", "check", "tests", "rates", "speed", "profile", "tiles", "peer"]
REPETITIONS = 3
TILE_VARIANTS = {"with tiles": {"SAMOVAR_VULKAN_TILES": "1"}, "without": {"SAMOVAR_VULKAN_TILES": "0"}}
DRIVER_FILES = [
    "/dev/dri/renderD*",
    "/dev/nvidia[0-9]*",
    "/usr/lib*/libvulkan.so.1",
    "/usr/lib/*/libvulkan.so.1",
    "/usr/share/vulkan/icd.d/*",
    "/etc/vulkan/icd.d/*",
]

Row = dict[str, Any]  # of `samovar bench -o json`


class StepError(Exception):
    """The rest of a step cannot run."""


def setting(name: str, default: str = "") -> str:
    return os.environ.get(name) or default


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print()
    for cells in (heading, ["---", *["---:"] * (len(heading) - 1)], *rows):
        print("| " + " | ".join(cells) + " |")


def name_of(row: Row) -> str:
    name = f"pp{row['n_prompt']}" if row["n_prompt"] else f"tg{row['n_gen']}"
    depth = f" at depth {row['n_depth']}" if row["n_depth"] else ""
    return name + depth + (f", {row['n_parallel']} users" if row["n_parallel"] > 1 else "")


class Runner:
    """Runs commands within a step's time limit, and prints them with their output."""

    def __init__(self) -> None:
        self.has_failed = False
        self.deadline = 0.0

    def capture(self, command: Sequence[object], share: float, variables: Mapping[str, str]) -> tuple[str, str, str]:
        """Gives the command a share of the time that is left. Returns its output, its log, and why it failed."""
        limit = max(share * (self.deadline - time.monotonic()), 0.001)
        words = [str(word) for word in command]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as log:
            try:
                environment = {**os.environ, **variables}
                status = subprocess.run(words, stdout=output, stderr=log, env=environment, timeout=limit).returncode
                trouble = f"with status {status}" if status else ""
            except subprocess.TimeoutExpired:
                trouble = f"at its time limit of {limit:.0f} seconds"
            except OSError as error:
                trouble = f"since it cannot be started ({error.strerror})"
            output.seek(0)
            log.seek(0)
            return output.read().decode(errors="replace"), log.read().decode(errors="replace"), trouble

    def show(self, command: Sequence[object], variables: Mapping[str, str], text: str, trouble: str) -> None:
        words = [f"{name}={value}" for name, value in variables.items()] + [str(word) for word in command]
        print(f"\n```\n$ {shlex.join(words)}\n{text}```")
        if trouble:
            print(f"It failed, {trouble}.")
            self.has_failed = True

    def run(self, *command: object, share: float = 1) -> bool:
        output, log, trouble = self.capture(command, share, {})
        self.show(command, {}, output + log, trouble)
        return not trouble

    def read_json(self, *command: object, share: float = 1, variables: Mapping[str, str] = {}) -> Any:
        """Returns None if the command fails."""
        output, log, trouble = self.capture(command, share, variables)
        self.show(command, variables, output + log if trouble else log, trouble)
        return None if trouble else json.loads(output)


class Report:
    def __init__(self, folder: Path) -> None:
        self.runner = Runner()
        self.build = Path(setting("SAMOVAR_BUILD", str(ROOT / "build")))
        self.samovar = self.build / "samovar"
        self.folder = folder
        self.prompt = int(setting("PROMPT", "512"))
        self.generation = int(setting("GENERATION", "128"))
        self.sizes = ["-p", self.prompt, "-n", self.generation]
        self.depths = setting("DEPTHS", "0,8192")
        self.bandwidth = float(setting("BANDWIDTH", "0")) * 1e9
        self.operations = float(setting("TOPS", "0")) * 1e12
        self.measured_bandwidth = 0.0

    @cached_property
    def device(self) -> str:
        listing, log, trouble = self.runner.capture([self.samovar, "--list-devices"], 0.1, {})
        devices = re.findall(r"^  (Vulkan\d+): (.*)$", listing, re.MULTILINE)
        if not devices:
            raise StepError(f"There is no Vulkan device. {log.strip() or f'The listing failed, {trouble}.'}")
        if number := setting("SAMOVAR_TEST_DEVICE"):
            return f"Vulkan{number}"
        return str(min(devices, key=lambda device: "free); " in device[1])[0])

    @cached_property
    def model(self) -> Path:
        shape, mix = setting("SHAPE", "llama-3.1-8b"), setting("MIX", "q4_k_m")
        path = self.folder / f"{shape}-{mix}.gguf"
        costs = path.with_suffix(".json")  # written last, so it marks a whole model
        writer = [sys.executable, ROOT / "bench" / "random_model.py", shape, mix, path, "--costs", costs]
        if not (path.exists() and costs.exists()) and not self.runner.run(*writer, share=0.4):
            raise StepError("There is no model. Writing it needs numpy, gguf and room in MODEL_FOLDER.")
        return path

    @property
    def costs(self) -> dict[str, int]:
        return dict(json.loads(self.model.with_suffix(".json").read_text()))

    def on_model(self, *command: object) -> list[object]:
        return [self.samovar, *command, "--device", self.device, "-m", self.model]

    def bench(self, *flags: object, share: float = 1, variables: Mapping[str, str] = {}) -> list[Row]:
        command = self.on_model("bench", *flags, "-r", REPETITIONS, "-o", "json")
        return list(self.runner.read_json(*command, share=share, variables=variables) or [])

    def heading(self) -> None:
        version, _, _ = self.runner.capture([self.samovar, "--version"], 0.05, {})
        commit, _, _ = self.runner.capture(["git", "-C", ROOT, "describe", "--always", "--dirty"], 0.05, {})
        print("# GPU report\n")
        print(f"Version: {version.strip() or 'unknown'}. Commit of the working tree: {commit.strip() or 'unknown'}.")
        print(f"Machine: {platform.platform()}, with {os.cpu_count()} CPU threads. Date: {time.strftime('%F')}.")

    def devices(self) -> None:
        print("\nFiles that Vulkan needs (a device, the loader and a driver):\n")
        for pattern in DRIVER_FILES:
            found = sorted(path.name for path in Path("/").glob(pattern[1:]))
            print(f"- `{pattern}`: {', '.join(found) or 'none'}")
        if shutil.which("nvidia-smi"):
            self.runner.run("nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv", share=0.1)
        self.runner.run(self.samovar, "--list-devices", share=0.2)
        self.runner.run(self.samovar, "check", "--device", self.device, "--only", "positions")

    def check(self) -> None:
        only = ["--only", setting("CHECK_ONLY")] if setting("CHECK_ONLY") else []
        self.runner.run(self.samovar, "check", "--device", self.device, *only)

    def tests(self) -> None:
        """Most of the tests' time goes to compiling kernels, so they are sharded over the cores."""
        command = [self.build / "test_vulkan", "--gtest_brief=1"]
        count = min(os.cpu_count() or 1, 8)
        common = {"SAMOVAR_TEST_DEVICE": self.device.removeprefix("Vulkan"), "GTEST_TOTAL_SHARDS": str(count)}
        shards = [common | {"GTEST_SHARD_INDEX": str(index)} for index in range(count)]
        with ThreadPoolExecutor(count) as pool:
            results = list(pool.map(lambda shard: self.runner.capture(command, 1, shard), shards))
        for shard, (output, log, trouble) in zip(shards, results, strict=True):
            self.runner.show(command, shard, output + log, trouble)

    def rates(self) -> None:
        rows = self.bench(*self.sizes, "--profile")
        print("\nThese are samovar's own kernels. A plain copy and a float product are not measured.\n")
        for row in rows:
            part = "ffn_" if row["n_prompt"] else "logits"
            seconds = sum(op["seconds"] for op in row["profile"]["ops"] if part in op["name"]) / REPETITIONS
            if seconds == 0:
                print(f"- The profile has no times for '{part}'.")
            elif row["n_prompt"]:
                rate = 2 * self.costs["mlp_multiplications"] * self.prompt / seconds
                print(f"- A prompt's MLP matmuls make {rate / 1e12:.3g} trillion operations a second.")
            else:
                self.measured_bandwidth = self.costs["output_bytes"] * self.generation / seconds
                print(f"- A reply reads the output matrix at {self.measured_bandwidth / 1e9:.4g} GB/s.")

    def ceiling_of(self, row: Row) -> float:
        """In tokens a second, or 0 if it is not known. Several users' experts may or may not be the same."""
        costs, users = self.costs, row["n_parallel"]
        slots = row["n_depth"] + (row["n_prompt"] + row["n_gen"]) / 2
        if row["n_prompt"]:
            return float(self.operations / 2 / (costs["multiplications"] + slots * costs["slot_multiplications"]))
        if users > 1 and costs["experts"]:
            return 0
        step_bytes = costs["weight_bytes"] + users * slots * costs["slot_bytes"]
        return float(users * (self.bandwidth or self.measured_bandwidth) / step_bytes)

    def speed(self) -> None:
        rows = self.bench(*self.sizes, "-d", self.depths, share=0.6)
        rows += self.bench(*self.sizes, "-np", setting("USERS", "32"))
        table = []
        for row in rows:
            ceiling = self.ceiling_of(row)
            beside = [f"{ceiling:.0f}", f"{row['avg_ts'] / ceiling:.0%}"] if ceiling else ["", ""]
            rate = f"{row['avg_ts']:.1f} ± {row['stddev_ts']:.1f}"
            table.append([name_of(row), str(row["n_gpu_layers"]), rate, *beside])
        print_table(["Test", "GPU layers", "Tokens a second", "Ceiling", "Share"], table)
        print("\nThe ceilings are TOPS over the operations of a prompt's token, and BANDWIDTH over a step's bytes.")
        if self.measured_bandwidth and not self.bandwidth:
            print("BANDWIDTH is not set. The rate for the output matrix stands in for it, and a step can exceed that.")

    def profile(self) -> None:
        self.runner.run(*self.on_model("bench", *self.sizes, "-d", self.depths, "-r", REPETITIONS, "--profile"))

    def tiles(self) -> None:
        probe = [self.samovar, "check", "--device", self.device, "--only", "positions", "--json"]
        found = self.runner.read_json(*probe, share=0.1, variables=TILE_VARIANTS["with tiles"])
        if found and not (found["devices"][0]["integer_tiles"] or found["devices"][0]["float_tiles"]):
            print("\nThere is nothing to compare: the device, or this build, has no tiles.")
            return
        self.compare_speeds()
        self.compare_bits()

    def compare_speeds(self) -> None:
        """Each length of a prompt gets a GEMM tile of another size."""
        lengths = [length for length in (8, 16, 32, 64, 128) if length < self.prompt] + [self.prompt]
        flags = ["-p", ",".join(map(str, lengths)), "-n", self.generation, "-d", self.depths]
        tiled, plain = (self.bench(*flags, share=0.4, variables=variables) for variables in TILE_VARIANTS.values())
        table = [
            [name_of(one), f"{one['avg_ts']:.1f}", f"{other['avg_ts']:.1f}", f"{one['avg_ts'] / other['avg_ts']:.2f}"]
            for one, other in zip(tiled, plain, strict=False)
        ]
        print_table(["Test", "With tiles", "Without", "Ratio"], table)

    def compare_bits(self) -> None:
        """An f32 cache uses no float tiles, so there a perplexity must not change at all."""
        text = self.folder / "text.txt"
        text.write_text(" ".join(str(number**2) for number in range(self.prompt + 64)))
        table = []
        for cache in ("f32", "f16"):
            flags = ["-f", text, "-c", max(self.prompt, 16), "--chunks", 1, "-ctk", cache, "-ctv", cache, "--json"]
            command = self.on_model("eval", "perplexity", *flags)
            results = [self.runner.read_json(*command, share=0.4, variables=one) for one in TILE_VARIANTS.values()]
            if None in results:
                continue
            tiled, plain = (result["perplexity"] for result in results)
            table.append([cache, repr(tiled), repr(plain), "yes" if tiled == plain else "no"])
        print_table(["Cache", "Perplexity with tiles", "Without", "The same"], table)
        if table and table[0][0] == "f32" and table[0][-1] == "no":
            raise StepError("Integer tiles have changed a result.")

    def peer(self) -> None:
        if not setting("LLAMA_BENCH"):
            print("\nThere is none, since LLAMA_BENCH is not set.")
            return
        flags = ["-m", self.model, "-fa", 1, *self.sizes, "-d", self.depths, "-r", REPETITIONS]
        self.runner.run(setting("LLAMA_BENCH"), *flags)

    def write(self, steps: Sequence[str]) -> bool:
        self.runner.deadline = time.monotonic() + 200
        self.heading()
        failed = []
        for step in steps:
            print(f"\n## {step}")
            start = time.monotonic()
            self.runner.deadline = start + float(setting("STEP_SECONDS", "570"))
            self.runner.has_failed = False
            try:
                getattr(self, step)()
            except (StepError, OSError, ValueError) as error:
                print(f"\nThe step stops here. {error}")
                self.runner.has_failed = True
            print(f"\nThe step took {time.monotonic() - start:.0f} seconds.", flush=True)
            failed += [step] * self.runner.has_failed
        print(f"\n## Summary\n\nSteps that failed: {', '.join(failed) or 'none'}.")
        return not failed


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-report", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("steps", nargs="*", metavar="STEP")
    steps = parser.parse_args().steps or STEPS
    if unknown := set(steps) - set(STEPS):
        parser.error(f"There is no step '{min(unknown)}'. Use {', '.join(STEPS)}.")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(setting("MODEL_FOLDER", temporary))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            report = Report(folder)
        except (OSError, ValueError) as error:
            parser.error(f"A setting in the environment cannot be used: {error}")
        return 0 if report.write(steps) else 1


if __name__ == "__main__":
    sys.exit(main())
