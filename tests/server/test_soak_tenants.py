"""Several tenants stress one server at once. Each reply must equal its solo run, and memory must stay in budget.

`scripts/soak` runs these with many more requests.
"""

import contextlib
import http.client
import itertools
import os
import random
import re
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import soak_traffic as traffic
from support.scripted_model import write_scripted_model
from support.serving import PATIENCE, bearing, eventually

REQUESTS = int(os.environ.get("SAMOVAR_SOAK_REQUESTS", "1000")) // 10  # in each test
CLIENTS = 24
REPLIES_FOR_EACH_FAULT = 16
IS_SANITIZED = "TSAN_OPTIONS" in os.environ  # the sanitizer's own memory exceeds any budget or cap
BUDGET_MIB = 1024 if IS_SANITIZED else 256  # includes start-up memory, and the sanitizer's
MODELS = ["main", "other"]


def mib_of(server, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The models and API keys. The KV caches take 4 KiB a token, so that a short run fills the budget."""
    folder = tmp_path_factory.mktemp("soak")
    for seed, name in enumerate(MODELS):
        write_scripted_model(folder / f"{name}.gguf", {}, noise_seed=seed, layers=2, heads=8)
    (folder / "keys").write_text("".join(f"{name} {name}\n" for name in [*traffic.TENANTS, "greedy"]))
    return folder


def flags_for(folder, models):
    flags = ["-c", traffic.CONTEXT, "--context-shift", "-ctk", "f32", "-ctv", "f32", "--memory", BUDGET_MIB]
    for name in models:
        flags += ["-m", folder / f"{name}.gguf"]
    return [*flags, "--models-max", 1, "--api-key-file", folder / "keys"]


@pytest.fixture(scope="module")
def solo_runs(serve_for_module, folder):
    """Requests, each with the digest of its reply from a server that does nothing else and reuses nothing."""
    server = serve_for_module(*flags_for(folder, MODELS), "-t", 1, "--no-cache-prompt")
    requests = traffic.make_requests(REQUESTS // 2, MODELS)
    return [(request, traffic.digest_of_reply(server, request)) for request in requests]


class Crowd:
    """Clients that compare each reply with its solo run. They try again after a 503, as real ones do."""

    def __init__(self, server, runs):
        self.server, self.runs = server, runs
        self.refusals = Counter()

    def answer(self, request, pause, tolerated):
        deadline = time.monotonic() + 3 * PATIENCE
        while True:
            try:
                return traffic.digest_of_reply(self.server, request, pause)
            except (traffic.Refused, ConnectionError, http.client.HTTPException) as error:
                cause = error.status if isinstance(error, traffic.Refused) else "closed"
                assert self.server.process.poll() is None, self.server.log[-3000:]
                assert cause in tolerated and time.monotonic() < deadline, (request.kind, error)
                self.refusals[cause] += 1
                time.sleep(0.2)

    def send_one(self, number, tolerated):
        choose = random.Random(number)
        request, solo = self.runs[number % len(self.runs)]
        if choose.random() < 0.1:
            with contextlib.suppress(ConnectionError, http.client.HTTPException):
                traffic.leave_midway(self.server, request)
                traffic.check_views(self.server, request.tenant)
        pause = choose.choice([0, 2]) if request.kind in ("many logprobs", "large text") else 0
        assert self.answer(request, pause, tolerated) == solo, f"{request.kind}, seed {request.body['seed']}"

    def send_all(self, tolerated=(503,), fault=lambda: None):
        """Sends all requests. `fault` is called by reply count, not by time, so that even a slow machine progresses."""
        one_at_a_time = threading.Lock()

        def send(number):
            self.send_one(number, tolerated)
            if number % REPLIES_FOR_EACH_FAULT == 0:
                with one_at_a_time:
                    fault()

        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(send, range(REQUESTS)))


@pytest.fixture
def crowd_on(serve, folder, solo_runs, cache_dir):
    """crowd_on(models) gives a Crowd on a server with more threads than cores. The server is checked afterwards."""
    crowds = []

    def start(models, has_disk=True):
        threads = 2 * len(os.sched_getaffinity(0))
        disk = ["--cache-dir", cache_dir, "--cache-disk", 32] if has_disk else []
        server = serve(*flags_for(folder, models), "-t", threads, *disk)
        crowds.append(Crowd(server, [run for run in solo_runs if run[0].body["model"] in models]))
        return crowds[-1]

    yield start
    for crowd in crowds:
        server = crowd.server
        peak = mib_of(server, "VmHWM")
        print(f"{REQUESTS} replies; tried again after {dict(crowd.refusals)}; peak {peak:.0f} of {BUDGET_MIB} MiB")
        assert peak <= 1.1 * BUDGET_MIB or IS_SANITIZED
        crowd.answer(crowd.runs[0][0], 0, tolerated=(503,))
        assert server.ask("/health")["status"] == "ok"
        for tenant in traffic.TENANTS:
            traffic.check_views(server, tenant)
            assert traffic.secret_of(tenant) not in server.log
        assert "discarded" not in server.log, "nothing on the disk was damaged"


def test_tenants_are_served_beside_one_that_asks_for_all_places_without_end(crowd_on):
    crowd = crowd_on(MODELS[:1], has_disk=False)  # the disk cache's write queue would leave part of the budget unused
    body = {"prompt": "x", "n": 16, "max_tokens": -1, "ignore_eos": True, "stream": True}

    has_begun, may_end = threading.Event(), threading.Event()

    def ask_without_end():  # such a reply ends only when it has outgrown its memory
        while not may_end.is_set():
            with crowd.server.open(traffic.COMPLETIONS, body, bearing("greedy")) as response:
                assert response.status == 200
                while response.read1(2**16) and not may_end.is_set():
                    has_begun.set()

    with ThreadPoolExecutor(1) as thread:
        greedy = thread.submit(ask_without_end)
        try:
            assert has_begun.wait(PATIENCE)
            crowd.send_all()
        finally:
            may_end.set()
        greedy.result()
    eventually(lambda: crowd.server.metric("requests_processing", bearing("greedy")) == 0)


@pytest.mark.skipif(IS_SANITIZED, reason="the sanitizer's budget is too large to fill")
def test_the_budget_holds_with_a_full_cache_and_requests_that_wait_for_memory(crowd_on):
    crowd = crowd_on(MODELS[:1], has_disk=False)
    server, greedy = crowd.server, bearing("greedy")
    for salt in itertools.count():
        server.ask("/completion", {"prompt": "a" * 255, "n_predict": 0, "cache_salt": str(salt)}, greedy)
        if server.metric("cache_pages_idle", greedy) + 4 >= server.metric("cache_pages", greedy):
            break

    may_end = threading.Event()

    def hoard():
        while not may_end.is_set():
            server.ask("/tokenize", {"content": "a" * 2**19, "with_pieces": True}, greedy)

    with ThreadPoolExecutor(6) as threads, contextlib.ExitStack() as idle:
        idle.callback(may_end.set)
        for _ in range(120):
            idle.enter_context(server.connect(b"GET /health HTTP/1.1\r\nA: " + b"a" * 60_000 + b"\r\n\r\n"))
        hoarders = [threads.submit(hoard) for _ in range(6)]
        eventually(lambda: server.metric("requests_awaiting_memory", greedy) > 0)
        crowd.send_all()
    assert [hoarder.result() for hoarder in hoarders] == [None] * 6
    assert mib_of(server, "VmHWM") > 0.8 * BUDGET_MIB, "the test no longer fills the budget"


def test_models_take_turns_beside_slow_readers(crowd_on):
    crowd_on(MODELS).send_all()


def test_a_model_file_that_is_cut_or_overwritten_changes_no_reply(crowd_on, folder):
    crowd = crowd_on(MODELS[:1])
    right, wrong = ((folder / f"{name}.gguf").read_bytes() for name in MODELS)
    choose = random.Random(1)

    def damage_and_repair():
        # The first byte stays invalid until all others are restored, so the server can never load the wrong weights.
        with open(folder / "main.gguf", choose.choice(["wb", "r+b"]), buffering=0) as file:
            file.write(b"?" + wrong[1 : choose.choice([1000, len(wrong)])])
            time.sleep(0.2)
            file.seek(0)
            file.write(b"?" + right[1:])
            file.seek(0)
            file.write(right[:1])

    crowd.send_all(tolerated=(500, 503), fault=damage_and_repair)


def test_allocations_that_fail_change_no_reply_and_end_no_process(crowd_on):
    crowd = crowd_on(MODELS[:1])
    # Under `ulimit -v` the heap can still grow into addresses that it has reserved. Under `ulimit -d` it cannot.
    caps = itertools.cycle([(resource.RLIMIT_DATA, "VmData"), (resource.RLIMIT_AS, "VmSize")])

    def starve():
        if IS_SANITIZED:
            return
        cap, field = next(caps)
        pid = crowd.server.process.pid
        usual = resource.prlimit(pid, cap)
        resource.prlimit(pid, cap, (int(mib_of(crowd.server, field) * 2**19), usual[1]))  # half of its current size
        time.sleep(1)
        resource.prlimit(pid, cap, usual)

    crowd.send_all(tolerated=(503, "closed"), fault=starve)  # even sending a 503 may run out of memory
