"""Tests that a client survives a long wait with only heartbeats, as in a slow prefill, without spending CPU time.

The server's engine thread is stopped with ptrace, while the threads that talk to clients keep running. To them, a job
that the engine has not started looks the same as one in prefill: neither has any output.
"""

import argparse
import ctypes
import http.client
import json
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from pathlib import Path

from agent_bench.client import Client, ClientError
from agent_bench.proxy import Kind
from agent_bench.session import Session, open_session

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000  # __WALL


def nanoseconds_by_thread(process: int) -> dict[int, int]:
    threads = Path(f"/proc/{process}/task").iterdir()
    return {int(thread.name): int((thread / "schedstat").read_text().split()[0]) for thread in threads}


def find_engine_thread(session: Session) -> int:
    """The engine thread is the one that uses the most CPU time during a long reply."""
    before = nanoseconds_by_thread(session.server.pid)
    with closing(http.client.HTTPConnection("127.0.0.1", session.proxy.upstream_port)) as link:
        link.request("POST", "/completion", json.dumps({"prompt": [100], "n_predict": 300, "ignore_eos": True}))
        link.getresponse().read()
        after = nanoseconds_by_thread(session.server.pid)
    time.sleep(1)  # It must be asleep when it is stopped, so that it holds no lock.
    return max(after, key=lambda thread: after[thread] - before.get(thread, 0))


def ptrace(request: int, thread: int) -> None:
    if ctypes.CDLL(None, use_errno=True).ptrace(request, thread, None, None) != 0:
        raise SystemExit(f"Cannot stop the server's engine with ptrace: {os.strerror(ctypes.get_errno())}.")


@contextmanager
def stopped(thread: int) -> Iterator[None]:
    ptrace(PTRACE_SEIZE, thread)
    ptrace(PTRACE_INTERRUPT, thread)
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread)


def sit_out_a_stall(client: Client, arguments: argparse.Namespace) -> str:
    """A client that hangs up and asks again fails, since its turn then takes more requests than the script has."""
    with open_session(client, arguments, 1) as session, ThreadPoolExecutor(1) as pool:
        with stopped(find_engine_thread(session)):
            turn = pool.submit(session.play, 0)
            while not turn.done() and not any(request.kind is Kind.TURN for request in session.proxy.requests):
                time.sleep(0.1)
            wait([turn], arguments.stall)
        first = turn.result()[0]
    if first.seconds < arguments.stall:
        raise ClientError(f"the first request ended after {first.seconds:.0f} s")
    return f"waited {first.seconds:.0f} s for its first reply, on one connection, and then made the edit"
