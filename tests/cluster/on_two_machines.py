"""Ranks in separate namespaces, over TCP, with the model on the first only. test_commands.py runs this file."""

import os
import re
from pathlib import Path

import pytest
from support.disk_cache import SCORED, ask, contents_of
from support.serving import CHAT, HELLO, PATIENCE, eventually
from two_machines import far_machine

MODEL = Path(os.environ["MODEL"])


@pytest.fixture
def far(tmp_path):
    with far_machine(tmp_path, hidden=MODEL) as machine:
        yield machine


@pytest.fixture
def start(far, serve_spread, tmp_path):
    return lambda *flags: serve_spread(far.mpirun(), "-m", MODEL, "--weights-dir", tmp_path / "store", *flags)


def bytes_sent():
    return int(re.search(r"near:(?:\s+\d+){8}\s+(\d+)", Path("/proc/self/net/dev").read_text())[1])


def test_weights_are_sent_once_and_nothing_else_is_stored(start, tmp_path):
    def start_and_count():
        before = bytes_sent()
        server = start("-sm", "tensor")
        return server, bytes_sent() - before

    server, first_traffic = start_and_count()
    assert "Rank 1 on far" in server.log
    stored = contents_of(tmp_path / "store")
    size = sum(map(len, stored.values()))
    expected = ask(server, 0, 100)["choices"]
    for seed in range(1000):
        ask(server, seed, 10, max_tokens=1, logprobs=False, top_logprobs=None)
    assert contents_of(tmp_path / "store") == stored
    server.stop()

    server, second_traffic = start_and_count()
    assert "Sending 0 B of weights" in server.log
    assert first_traffic - second_traffic > 0.95 * size > 5 * second_traffic
    assert ask(server, 0, 100)["choices"] == expected
    server.stop()

    damaged = max(stored, key=lambda path: len(stored[path]))
    damaged.write_bytes(bytes([stored[damaged][0] ^ 1]) + stored[damaged][1:])
    server, third_traffic = start_and_count()
    assert f"{damaged} is damaged" in server.log and len(stored[damaged]) < third_traffic < size
    assert contents_of(tmp_path / "store") == stored
    assert ask(server, 0, 100)["choices"] == expected


def cut_during_a_reply(far, server):
    stream = server.open(CHAT, SCORED | {"messages": HELLO, "max_tokens": 4000, "stream": True})
    far.run("ip link set far down")
    assert b"[DONE]" not in b"".join(iter(lambda: stream.fp.read1(), b""))
    eventually(lambda: "samovar" not in far.processes().values())


def test_a_cut_link_ends_the_ranks_whatever_the_launcher_does(far, start):
    server = start("--rank-timeout", 3)
    cut_during_a_reply(far, server)
    eventually(lambda: "has not heard from rank 1 on far" in server.log)
    server.kill()


def test_with_keepalives_it_ends_mpirun_too(far, start, monkeypatch):
    """These are the settings of docs/cluster.md."""
    for name, value in {"time": "2", "intvl": "1", "probes": "3"}.items():
        monkeypatch.setenv(f"OMPI_MCA_oob_tcp_keepalive_{name}", value)
    server = start()
    cut_during_a_reply(far, server)
    assert server.process.wait(PATIENCE) != 0
